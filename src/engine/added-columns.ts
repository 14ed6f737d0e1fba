import type { Columns } from './columns.ts'
import type { ColumnTree } from './tree.ts'
import { arrayOf, type Field, field, structOf } from './types.ts'

export type KeyFormat = 'bytes' | 'string' | 'decoded' | 'none'

export const DEFAULT_PREFIX = '_'

/** Reserved in every table, so that turning a column on later cannot clash with a field. */
export const addedNames = (prefix = DEFAULT_PREFIX) => ({
  topic: `${prefix}topic`,
  partition: `${prefix}partition`,
  offset: `${prefix}offset`,
  epoch: `${prefix}epoch`,
  timestamp: `${prefix}timestamp`,
  key: `${prefix}key`,
  schemaId: `${prefix}schema_id`,
  tombstone: `${prefix}tombstone`,
  headers: `${prefix}headers`,
  rowIndex: `${prefix}row_index`,
  rowCount: `${prefix}row_count`,
})

export type AddedNames = ReturnType<typeof addedNames>

export const isAdded = (names: AddedNames, column: string) => Object.values(names).includes(column)

/** The columns of rows, some of which are the added ones. */
export interface RowTree extends ColumnTree {
  added: AddedNames
}

export interface AddedOptions {
  key: KeyFormat
  headers: boolean
  addedPrefix?: string
}

/** A decoded key's column is made when its first schema is seen. */
export function addedFields({ key, headers, addedPrefix }: AddedOptions): Field[] {
  const names = addedNames(addedPrefix)
  return [
    field(names.topic, 'string'),
    field(names.partition, 'integer'),
    field(names.offset, 'long'),
    field(names.epoch, 'integer'),
    field(names.timestamp, 'timestamp'),
    ...(key === 'bytes' || key === 'string' ? [field(names.key, key === 'bytes' ? 'binary' : 'string')] : []),
    field(names.schemaId, 'string'),
    field(names.tombstone, 'boolean'),
    ...(headers ? [field(names.headers, arrayOf(structOf([field('key', 'string'), field('value', 'binary')])))] : []),
  ]
}

/** A table gets these with its first event that makes several rows. */
export const rowNumberFields = ({ rowIndex, rowCount }: AddedNames) => [
  field(rowIndex, 'integer'),
  field(rowCount, 'integer'),
]

/** Tells the engine which columns these are. */
export function defineAdded(columns: Columns, { fields, added }: RowTree, { key, headers }: AddedOptions): void {
  const { address, engine } = columns
  const addressOf = (name: string) => {
    const node = fields.find(({ field }) => field.name === name)
    return node ? columns.addressOf(node.from) : 0
  }
  const { topic, partition, offset, epoch, timestamp, schemaId, tombstone } = added
  engine.wasm.defineAdded(address, ...[topic, partition, offset, epoch, timestamp, schemaId, tombstone].map(addressOf))
  engine.wasm.defineHeaders(address, addressOf(added.headers), Number(headers))
  engine.wasm.defineRowNumbers(address, addressOf(added.rowIndex), addressOf(added.rowCount))
  if (key === 'bytes' || key === 'string')
    engine.wasm.defineKey(address, addressOf(added.key), Number(key === 'string'))
}
