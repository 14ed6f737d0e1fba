import { type ColumnType, type Field, isStorable, type ScalarType, type StructType } from './types.ts'

/** A place in a table's schema, with the Parquet levels and the leaves that belong to it. */
export interface ColumnNode {
  type: ColumnType
  /** The nearest field: this node's own, or that of the array or map which holds it. */
  field: Field
  /** The definition level at which this node is present. */
  def: number
  /** How many arrays and maps hold this node. */
  rep: number
  /** Its leaves are `from` up to but not including `to`. A type that files cannot hold has none, and no children. */
  from: number
  to: number
  /** A struct's fields; an array's element; a map's key and value. */
  children: ColumnNode[]
}

export interface Leaf {
  /** As in a Parquet file, where `list.element` and `key_value` are part of the path. */
  path: string[]
  type: ScalarType
  def: number
  rep: number
}

export interface ColumnTree {
  fields: ColumnNode[]
  leaves: Leaf[]
}

export const isLeftOut = ({ from, to }: ColumnNode) => from === to

export function columnTree(schema: StructType): ColumnTree {
  const leaves: Leaf[] = []
  const visitFields = ({ fields }: StructType, path: string[], def: number, rep: number) =>
    fields.map((field) => visit(field.type, field, [...path, field.name], def + 1, rep))

  function visit(type: ColumnType, field: Field, path: string[], def: number, rep: number): ColumnNode {
    const from = leaves.length
    let children: ColumnNode[] = []
    if (!isStorable(type)) return { type, field, def, rep, from, to: from, children }
    if (typeof type === 'string') leaves.push({ path, type, def, rep })
    else if (type.type === 'struct') children = visitFields(type, path, def, rep)
    else if (type.type === 'array')
      children = [visit(type.elementType, field, [...path, 'list', 'element'], def + 2, rep + 1)]
    else {
      children = [
        visit(type.keyType, field, [...path, 'key_value', 'key'], def + 1, rep + 1),
        visit(type.valueType, field, [...path, 'key_value', 'value'], def + 2, rep + 1),
      ]
    }
    return { type, field, def, rep, from, to: leaves.length, children }
  }

  return { fields: visitFields(schema, [], 0, 0), leaves }
}
