import type { Columns } from './columns.ts'
import type { ColumnTree } from './tree.ts'
import { arrayOf, type Field, field, structOf } from './types.ts'

export type KeyFormat = 'bytes' | 'string' | 'avro' | 'none'

/** Reserved in every table, so that turning a column on later cannot clash with a field. */
export const ADDED_NAMES = [
  '_topic',
  '_partition',
  '_offset',
  '_epoch',
  '_timestamp',
  '_key',
  '_schema_id',
  '_tombstone',
  '_headers',
]

export interface AddedOptions {
  key: KeyFormat
  headers: boolean
}

/** A decoded key's column is made when its first schema is seen. */
export function addedFields({ key, headers }: AddedOptions): Field[] {
  return [
    field('_topic', 'string'),
    field('_partition', 'integer'),
    field('_offset', 'long'),
    field('_epoch', 'integer'),
    field('_timestamp', 'timestamp'),
    ...(key === 'bytes' || key === 'string' ? [field('_key', key === 'bytes' ? 'binary' : 'string')] : []),
    field('_schema_id', 'string'),
    field('_tombstone', 'boolean'),
    ...(headers ? [field('_headers', arrayOf(structOf([field('key', 'string'), field('value', 'binary')])))] : []),
  ]
}

/** Tells the engine which columns these are. */
export function defineAdded(columns: Columns, { fields }: ColumnTree, { key, headers }: AddedOptions): void {
  const { address, engine } = columns
  const addressOf = (name: string) => {
    const node = fields.find(({ field }) => field.name === name)
    return node ? columns.addressOf(node.from) : 0
  }
  const filled = ['_topic', '_partition', '_offset', '_epoch', '_timestamp', '_schema_id', '_tombstone']
  engine.wasm.defineAdded(address, ...filled.map(addressOf))
  engine.wasm.defineHeaders(address, addressOf('_headers'), Number(headers))
  if (key === 'bytes' || key === 'string') engine.wasm.defineKey(address, addressOf('_key'), Number(key === 'string'))
}
