import { isDeepStrictEqual } from 'node:util'
import type { Columns } from './columns.ts'
import { freeName, takenNames } from './field-names.ts'
import { isNanos, NANOS_OF } from './meanings.ts'
import type { ColumnNode, ColumnTree } from './tree.ts'
import { type ColumnType, type Field, field, isStruct, type StructType, structOf } from './types.ts'
import { COLUMN_SIZE } from './wasm/codes.ts'

// The siblings of timestamp columns, which hold the nanoseconds below their microseconds. wasm/nanos.ts fills them.

/** The sibling's type: the same arrays and maps, around an integer. Undefined unless they hold times. */
function nanosTypeOf(type: ColumnType): ColumnType | undefined {
  if (typeof type === 'string') return type === 'timestamp' || type === 'timestamp_ntz' ? 'integer' : undefined
  if (type.type !== 'array' && type.type !== 'map') return undefined
  const inner = nanosTypeOf(type.type === 'array' ? type.elementType : type.valueType)
  return inner && (type.type === 'array' ? { ...type, elementType: inner } : { ...type, valueType: inner })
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
    const taken = takenNames([...reserved, ...nodes.map(({ field }) => field.name)])
    const siblings = nodes.flatMap(({ field: { name }, type, to }): Field[] => {
      const nanos = leaves.has(to - 1) && nanosTypeOf(type)
      return nanos ? [field(freeName(`${name}_nanos`, taken), nanos, { [NANOS_OF]: name })] : []
    })
    return structOf([...nodes.map((node) => ({ ...node.field, type: typeOf(node) })), ...siblings])
  }

  function typeOf({ type, children }: ColumnNode): ColumnType {
    if (typeof type === 'string' || children.length === 0) return type
    if (isStruct(type)) return struct(children, [])
    if (type.type === 'array') return { ...type, elementType: typeOf(children[0]) }
    return { ...type, valueType: typeOf(children[1]) }
  }

  return struct(fields, reserved)
}
