import { isDropped, JSON_TEXT, OTHER_KEYS } from '../engine/dropped.ts'
import { followRenames, freeName, type NamedField, takenNames } from '../engine/field-names.ts'
import { LIMITS, MAX_COLUMN_DEPTH, PartCounter, tooManyColumns } from '../engine/limits.ts'
import {
  BRANCH,
  commentNote,
  EMPTY_RECORD,
  FIELD_NUMBER,
  GUESSED,
  MEANING,
  meaningOf,
  SOURCE_NAME,
  sourceOf,
  withAliases,
} from '../engine/meanings.ts'
import { withNanosInMaps } from '../engine/nanos.ts'
import type { ColumnNode } from '../engine/tree.ts'
import {
  arrayOf,
  type ColumnType,
  describeType,
  type Field,
  field,
  innerType,
  isStruct,
  mapOf,
  type ScalarType,
  type StructType,
  structOf,
  withInnerType,
} from '../engine/types.ts'
import {
  isUnionStruct,
  mixesLongAndReal,
  type Retyping,
  retypedField,
  SAME_KIND,
  SPLIT_NUMBERS,
  widerScalar,
} from '../engine/widening.ts'

/** What a type asks of a table, whatever its encoding. A recursive type is a cycle of objects. */
export type Shape = ScalarShape | StructShape | CollectionShape

export interface ScalarShape {
  kind: 'scalar'
  type: ScalarType
  meaning?: string
  /** Whether only nulls have been seen, so that any column will do. */
  isGuess?: boolean
}

interface CollectionShape {
  kind: 'array' | 'map'
  items: Shape
  /** A map's keys, if they are not strings. */
  keys?: ScalarType
}

export interface StructShape {
  kind: 'struct'
  members: Member[]
  /** Whether it needs a column for the members that get none of their own. */
  keepsOthers?: boolean
  /** Whether the members are kinds of value for one column, beside those that it has. */
  isUnion?: boolean
}

export interface Member extends NamedField {
  shape: Shape
  /** Where a format numbers its fields. It goes before the name. */
  number?: number
  doc?: string
}

export const scalar = (type: ScalarType, meaning?: string): ScalarShape => ({ kind: 'scalar', type, meaning })

interface Target {
  part: 'value' | 'key'
  reserved: readonly string[]
  retyping: Retyping
}

/** `EventType.widen` for a type of this shape. A value that is no struct becomes the column `value`. */
export const widenFor = (shape: Shape, schema: StructType, target: Target): StructType =>
  withNanosInMaps(schema, fit(shape, schema, target))

function fit(shape: Shape, schema: StructType, { part, reserved, retyping }: Target): StructType {
  const fitter = new ShapeFitter(retyping)
  if (part === 'key') return fitter.struct([{ name: '_key', shape }], schema, 0, notKey(schema))
  if (shape.kind !== 'struct') return fitter.struct([{ name: 'value', shape }], schema, 0, reserved)
  fitter.ancestors.add(shape)
  return withOthers(shape, fitter.struct(shape.members, schema, 0, reserved), reserved)
}

function withOthers({ keepsOthers }: StructShape, struct: StructType, reserved: readonly string[] = []): StructType {
  const { fields } = struct
  if (!keepsOthers || fields.some((field) => meaningOf(field) === OTHER_KEYS)) return struct
  const name = freeName('_rest', takenNames([...reserved, ...fields.map(({ name }) => name)]))
  return structOf([...fields, field(name, 'string', { [MEANING]: OTHER_KEYS })])
}

/** As Avro names a union's branches. */
export const branchName = (sort: string) => (sort === 'struct' ? 'record' : sort.replace(/\(.*/, ''))

function branchOf(type: ColumnType): Field {
  const name = branchName(typeof type === 'string' ? type : type.type)
  return field(name, type, { [BRANCH]: name })
}

/** The fields that a column has as a union's struct. */
export const branchesOf = (type: ColumnType) => (isUnionStruct(type) ? type.fields : [branchOf(type)])

/** Protobuf, whose columns are numbered, cannot fill a union's struct. */
export const mayBecomeUnion = (column: Field | undefined) =>
  !!column &&
  !isDropped(column.type) &&
  !meaningOf(column) &&
  !(GUESSED in column.metadata) &&
  numberOf(column) === undefined

const notKey = ({ fields }: StructType) => fields.map(({ name }) => name).filter((name) => name !== '_key')

/** For each member, the node that `widenFor` has given it among those of a struct. */
export function nodesFor(members: readonly Member[], nodes: readonly ColumnNode[]): (ColumnNode | undefined)[] {
  const byColumn = new Map(nodes.map((node) => [node.field, node]))
  return pair(members, [...byColumn.keys()], () => false).map(({ column }) => column && byColumn.get(column))
}

export const numberOf = ({ metadata }: Field) => metadata[FIELD_NUMBER] as number | undefined

/** By number; and by name where the member or the column has none. */
function pair(members: readonly Member[], columns: Field[], suits: (member: Member, column: Field) => boolean) {
  if (members.every(({ number }) => number === undefined)) return followRenames(members, columns, suits)
  const byNumber = new Map(columns.map((column) => [numberOf(column), column]))
  byNumber.delete(undefined)
  const rest = members.filter(({ number }) => !byNumber.has(number))
  const unnumbered = columns.filter((column) => numberOf(column) === undefined)
  const byName = followRenames(rest, unnumbered, suits).reverse()
  const sources = new Set(columns.map(sourceOf))
  return members.map(({ name, number }) => {
    const column = byNumber.get(number)
    return column ? { column, aliases: sources.has(name) ? [] : [name] } : (byName.pop() as (typeof byName)[number])
  })
}

/** Columns that exist change only as far as `retyping` allows; whether a value fits is for the plan to see. */
class ShapeFitter {
  readonly ancestors = new Set<Shape>()
  private columns = 0
  private readonly parts = new PartCounter()
  /** What the leaf that was made last has to say in its field's metadata. */
  private notes: Field['metadata'] = {}

  constructor(private readonly retyping: Retyping) {}

  /** Returns `known` itself if it needs no change. */
  struct(members: Member[], known: StructType, depth: number, reserved: readonly string[] = []): StructType {
    const fields = [...known.fields]
    const places = new Map(fields.map((field, index) => [field, index]))
    const barred = new Set(reserved)
    const columns = fields.filter(({ name }) => !barred.has(name))
    const pairs = pair(members, columns, ({ shape }, column) => isAlike(shape, column))
    const taken = takenNames([...reserved, ...fields.map(({ name }) => name)])
    for (const [at, { name, shape, number, doc }] of members.entries()) {
      const { column, aliases } = pairs[at]
      this.notes = {}
      if (column) {
        fields[places.get(column) as number] = withAliases(this.refit(column, shape, depth + 1), aliases)
        continue
      }
      const type = this.type(shape, undefined, depth + 1)
      const free = freeName(name, taken)
      const metadata = {
        ...(free !== name && { [SOURCE_NAME]: name }),
        ...(number !== undefined && { [FIELD_NUMBER]: number }),
        ...this.notes,
        ...commentNote(doc),
      }
      fields.push(withAliases(field(free, type, metadata), aliases))
    }
    this.notes = {}
    return fields.some((field, index) => field !== known.fields[index]) ? structOf(fields) : known
  }

  private refit(column: Field, shape: Shape, depth: number): Field {
    if (isDropped(column.type)) return column
    if (GUESSED in column.metadata) {
      const type = this.type(shape, undefined, depth)
      // An empty array says more than a null.
      const saysMore = !(GUESSED in this.notes) || describeType(type).length > describeType(column.type).length
      const isSame = describeType(type) === describeType(column.type) && !(MEANING in this.notes)
      return saysMore && (isSame || this.retyping >= SAME_KIND) ? retypedField(column, type, this.notes) : column
    }
    const type = this.type(shape, column.type, depth, column)
    return type === column.type ? column : { ...column, type }
  }

  /** @param holder the field that has the `known` type, or whose array or map has it */
  private type(shape: Shape, known: ColumnType | undefined, depth: number, holder?: Field): ColumnType {
    this.parts.add()
    if (shape.kind === 'scalar') {
      if (!known) return this.leaf(shape)
      const isPlain = typeof known === 'string' && !shape.isGuess && !shape.meaning && !(holder && meaningOf(holder))
      if (!isPlain) return known
      const splits = this.retyping >= SPLIT_NUMBERS && mixesLongAndReal(known, shape.type) && mayBecomeUnion(holder)
      return splits ? structOf([known, shape.type].map(branchOf)) : widerScalar(known, shape.type, this.retyping)
    }
    if (known && shape.kind === 'struct' && shape.isUnion) return this.union(shape, known, depth)
    if (known && (typeof known === 'string' || isUnionStruct(known))) return known
    if (!known && (depth > MAX_COLUMN_DEPTH || this.ancestors.has(shape))) return this.leaf(scalar('string', JSON_TEXT))
    if (shape.kind === 'struct') return this.nested(shape, known, depth)
    // Arrow nests a map's values two levels down. Arrays of arrays count double too: each doubles DuckDB's time.
    const inner = depth + (shape.kind === 'map' || shape.items.kind === 'array' ? 2 : 1)
    if (!known) {
      const items = this.type(shape.items, undefined, inner)
      return shape.kind === 'array' ? arrayOf(items) : { ...mapOf(items), keyType: shape.keys ?? 'string' }
    }
    if (known.type !== shape.kind) return known
    return withInnerType(known, this.type(shape.items, innerType(known), inner, holder))
  }

  private union({ members }: StructShape, known: ColumnType, depth: number): ColumnType {
    const before = isUnionStruct(known) ? known : structOf(branchesOf(known))
    const { fields } = this.struct(members, before, depth)
    if (fields === before.fields) return known
    const marked = (each: Field) => ({ ...each, metadata: { [BRANCH]: sourceOf(each), ...each.metadata } })
    return structOf(fields.map((each, at) => (at < before.fields.length ? each : marked(each))))
  }

  private nested(shape: StructShape, known: ColumnType | undefined, depth: number): ColumnType {
    if (known && !isStruct(known)) return known
    if (!known && shape.members.length === 0 && !shape.keepsOthers) return this.leaf(scalar('boolean', EMPTY_RECORD))
    const isOutermost = !this.ancestors.has(shape)
    this.ancestors.add(shape)
    const struct = this.struct(shape.members, known ?? structOf([]), depth)
    if (isOutermost) this.ancestors.delete(shape)
    return withOthers(shape, struct)
  }

  private leaf({ type, meaning, isGuess }: ScalarShape): ScalarType {
    if (++this.columns > LIMITS.columns) throw tooManyColumns()
    this.notes = { ...(meaning && { [MEANING]: meaning }), ...(isGuess && { [GUESSED]: true }) }
    return type
  }
}

/** Whether a new column for the shape would be of the same sort as this one. */
const isAlike = (shape: Shape, column: Field) =>
  shape.kind === 'scalar'
    ? shape.type === column.type && shape.meaning === meaningOf(column)
    : typeof column.type === 'object' && column.type.type === shape.kind
