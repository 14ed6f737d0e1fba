import { isDeepStrictEqual } from 'node:util'
import type { Columns } from './columns.ts'
import { freeName, takenNames } from './field-names.ts'
import { isNanos, NANOS_OF } from './meanings.ts'
import type { ColumnNode, ColumnTree } from './tree.ts'
import {
  type ColumnType,
  type Field,
  field,
  innerType,
  isStruct,
  type StructType,
  structOf,
  withInnerType,
} from './types.ts'
import { COLUMN_SIZE } from './wasm/codes.ts'

// The siblings of timestamp columns, which hold the nanoseconds below their microseconds. wasm/nanos.ts fills them.

/** The sibling's type: the same arrays and maps, around an integer. Undefined unless they hold times. */
function nanosTypeOf(type: ColumnType): ColumnType | undefined {
  if (typeof type === 'string') return type === 'timestamp' || type === 'timestamp_ntz' ? 'integer' : undefined
  if (type.type !== 'array' && type.type !== 'map') return undefined
  const inner = nanosTypeOf(innerType(type))
  return inner && withInnerType(type, inner)
}

/** Tells the engine which columns are whose siblings. */
export function defineNanos(columns: Columns, nodes: ColumnNode[]): void {
  for (const node of nodes) {
    defineNanos(columns, node.children)
    if (!isNanos(node.field)) continue
    const times = nodes.find(({ field }) => field.name === node.field.metadata[NANOS_OF])
    if (!times || !isDeepStrictEqual(nanosTypeOf(times.type), node.type)) continue
    const [column, sibling] = [times, node].map(({ to }) => columns.addressOf(to - 1))
    columns.engine.wasm.defineNanos(column, sibling, node.to - node.from - 1)
  }
}

/** After a row has failed with `LACKS_NANOS`: the leaves whose siblings it needs. */
export function leavesLackingNanos(columns: Columns): Set<number> {
  columns.engine.wasm.reportLackingNanos()
  const addresses = new Uint32Array(columns.engine.reportedBytes(0).slice().buffer)
  const first = columns.addressOf(0) >>> 0
  return new Set(addresses.map((address) => (address - first) / COLUMN_SIZE))
}

/** The schema of these columns, with a sibling for each of the leaves. `reserved` are taken at the top level. */
export function withNanos(
  { fields }: ColumnTree,
  leaves: ReadonlySet<number>,
  reserved: readonly string[],
): StructType {
  function struct(nodes: ColumnNode[], reserved: readonly string[]): StructType {
    const fields = nodes.map((node) => ({ ...node.field, type: typeOf(node) }))
    return withSiblings(fields, (_, at) => leaves.has(nodes[at].to - 1), reserved)
  }

  function typeOf({ type, children }: ColumnNode): ColumnType {
    if (typeof type === 'string' || children.length === 0) return type
    if (isStruct(type)) return struct(children, [])
    return withInnerType(type, typeOf(children[children.length - 1]))
  }

  return struct(fields, reserved)
}

/**
 * Gives the new times in maps' structs their siblings at once, since delta-rs cannot read a map whose values have gained a
 * field. Returns `wider` itself if there are none.
 */
export function withNanosInMaps(schema: StructType, wider: StructType): StructType {
  function visit(known: ColumnType | undefined, type: ColumnType, isInMap: boolean): ColumnType {
    if (known === type || typeof type === 'string') return type
    if (type.type === 'array' || type.type === 'map') {
      const inner = typeof known === 'object' && known.type === type.type ? innerType(known) : undefined
      return withInnerType(type, visit(inner, innerType(type), isInMap || type.type === 'map'))
    }
    if (!isStruct(type)) return type
    const olds = new Map(isStruct(known) ? known.fields.map(({ name, type }) => [name, type]) : [])
    const fields = type.fields.map((field) => {
      const fitted = visit(olds.get(field.name), field.type, isInMap)
      return fitted === field.type ? field : { ...field, type: fitted }
    })
    const completed = new Set(fields.map(({ metadata }) => metadata[NANOS_OF]))
    const struct = withSiblings(fields, ({ name }) => isInMap && !olds.has(name) && !completed.has(name), [])
    return struct.fields.some((field, at) => field !== type.fields[at]) ? struct : type
  }
  return visit(schema, wider, false) as StructType
}

/** The fields, and then a sibling for each that holds times and `needsOne`. */
function withSiblings(fields: Field[], needsOne: (field: Field, at: number) => boolean, reserved: readonly string[]) {
  const taken = takenNames([...reserved, ...fields.map(({ name }) => name)])
  const siblings = fields.filter(needsOne).flatMap(({ name, type }) => {
    const nanos = nanosTypeOf(type)
    return nanos ? [field(freeName(`${name}_nanos`, taken), nanos, { [NANOS_OF]: name })] : []
  })
  return structOf([...fields, ...siblings])
}
