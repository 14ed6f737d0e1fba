import type { CurrentConfig } from '../../config/load.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { type AddedNames, isAdded, type RowTree } from '../../engine/added-columns.ts'
import { widthOf } from '../../engine/column.ts'
import { NANOS_OF } from '../../engine/meanings.ts'
import { findSource } from '../../engine/partitioning.ts'
import { type ColumnNode, isLeftOut } from '../../engine/tree.ts'
import {
  type ColumnType,
  type Field,
  field,
  isStruct,
  type ScalarType,
  type StructType,
  structOf,
} from '../../engine/types.ts'
import { SOURCE_POSITIONS, takesBareKeys } from '../../formats/changes/change-shape.ts'
import { areAlike, isWhole, type KeyConversion, keyConversion } from '../../formats/changes/key-values.ts'

// Which columns a current table has, and where a change's key and order are found: in the log, and in the current table,
// whose rows are read as the changes that they came from.

export type Side = 'log' | 'current'

/** Where a key may be found. Its parts are leaves, and a part without one is null. */
export interface KeySource {
  parts: {
    leaf: number | undefined
    isNanos: boolean
    isOptional: boolean
    isInteger: boolean
    /** For a leaf of another type than the row's field, whose values have this width. */
    conversion?: { convert: KeyConversion; width: number }
  }[]
}

/** Leaves of one table. Those that it lacks are undefined. */
export interface ChangeColumns {
  added: Record<'topic' | 'partition' | 'offset' | 'epoch' | 'timestamp' | 'rowIndex' | 'tombstone', number | undefined>
  /** The first that a row has counts. */
  key: KeySource[]
  /** `lsn` is Postgres's, and `binlog` MySQL's. */
  order: 'kafka' | 'fields' | 'lsn' | 'binlog'
  position: number[]
  /** Which part of the position is Postgres's, by which the halves of a change of key find each other. */
  lsnPart?: number
  /** Only for Debezium. `after` is any leaf of that. */
  envelope?: Record<'op' | 'sourceTime' | 'after', number | undefined>
  /** The columns of the row. */
  row: ColumnNode[]
}

const SOURCE_TIME = 'source.ts_ms'
const [LSN] = SOURCE_POSITIONS.lsn

/** The column of a current table that keeps what it needs of Debezium's envelope. */
const changeName = ({ topic }: AddedNames) => topic.replace(/topic$/, 'change')

const named = (nodes: ColumnNode[], name: string) => nodes.find(({ field }) => field.name === name)
const membersOf = (node: ColumnNode | undefined) => (node && isStruct(node.type) ? node.children : [])

/** A time comes with the column of its nanoseconds, which may not exist yet. */
function withNanos(node: ColumnNode, all: ColumnNode[]): (ColumnNode | undefined)[] {
  if (node.type !== 'timestamp' && node.type !== 'timestamp_ntz') return [node]
  const siblings = (nodes: ColumnNode[]): ColumnNode[] =>
    nodes.includes(node)
      ? nodes
      : siblings(nodes.find(({ from, to }) => from <= node.from && node.from < to)?.children ?? [node])
  return [node, siblings(all).find(({ field }) => field.metadata[NANOS_OF] === node.field.name)]
}

export function changeColumns(config: CurrentConfig, tree: RowTree, side: Side): ChangeColumns {
  const { fields, added } = tree
  const isDebezium = config.changes === 'debezium'
  const event = isDebezium && side === 'current' ? membersOf(named(fields, changeName(added))) : fields
  const inEvent = (path: string) => findSource(tree, path, event)
  const after = isDebezium && side === 'log' ? inEvent('after') : undefined
  const row = isDebezium && side === 'log' ? membersOf(after) : fields
  const leafOf = (name: string) => named(fields, name)?.from
  const { topic, partition, offset, epoch, timestamp, rowIndex, tombstone } = added
  const names = { topic, partition, offset, epoch, timestamp, rowIndex, tombstone }
  const [order, paths] = orderOf(config, inEvent)
  const positions = paths.map((path) => scalarAt(inEvent(path), `current.orderBy: ${path}`))
  const position = positions.every(Boolean)
    ? positions.flatMap((node) => withNanos(node as ColumnNode, fields).flatMap((each) => each?.from ?? []))
    : []
  const envelope = { op: inEvent('op')?.from, sourceTime: wholeLeaf(inEvent(SOURCE_TIME)), after: after?.from }
  return {
    added: Object.fromEntries(
      Object.entries(names).map(([key, name]) => [key, leafOf(name)]),
    ) as ChangeColumns['added'],
    key: keySources(config, tree, row, side === 'log' && isDebezium ? membersOf(inEvent('before')) : []),
    order,
    position,
    lsnPart: isDebezium && paths.at(-1) === LSN && position.length > 0 ? position.length - 1 : undefined,
    envelope: isDebezium ? envelope : undefined,
    row,
  }
}

const wholeLeaf = (node: ColumnNode | undefined) => (node && isWhole(node.type) ? node.from : undefined)

function orderOf(
  { changes, orderBy }: CurrentConfig,
  inEvent: (path: string) => ColumnNode | undefined,
): [ChangeColumns['order'], paths: string[]] {
  if (orderBy) return ['fields', changes === 'debezium' && inEvent(LSN) ? [...orderBy, LSN] : orderBy]
  if (changes === 'upsert') return ['kafka', []]
  for (const [order, paths] of Object.entries(SOURCE_POSITIONS))
    if (paths.every(inEvent)) return [order as keyof typeof SOURCE_POSITIONS, paths]
  return ['kafka', []]
}

function scalarAt(node: ColumnNode | undefined, what: string): ColumnNode | undefined {
  if (node && (typeof node.type !== 'string' || isLeftOut(node)))
    throw new NeedsAttentionError(`${what} must be a single value, such as a number, a time or a text`)
  return node
}

function keySources(config: CurrentConfig, tree: RowTree, row: ColumnNode[], before: ColumnNode[]): KeySource[] {
  const { keyFields } = config
  const key = named(tree.fields, tree.added.key)
  if (!keyFields) return key ? [wholeKey(key)] : []
  const inKey = takesBareKeys(config) && key && !isStruct(key.type) ? () => key : undefined
  const found = [row, membersOf(key), before]
    .map((nodes, at) =>
      keyFields.map((path) =>
        scalarAt((at === 1 && inKey?.()) || findSource(tree, path, nodes), `current.keyFields: ${path}`),
      ),
    )
    .filter((nodes): nodes is ColumnNode[] => nodes.every(Boolean))
  const partsOf = (node: ColumnNode, at: number): KeySource['parts'] | undefined => {
    const wanted = found[0][at].type as ScalarType
    const isInteger = isWhole(wanted)
    if (areAlike(node.type, wanted))
      return withNanos(node, tree.fields).map((each, isNanos) => ({
        leaf: each?.from,
        isNanos: isNanos > 0,
        isOptional: isNanos > 0,
        isInteger,
      }))
    const convert = keyConversion(node.type, wanted)
    const width = widthOf(isInteger ? 'long' : wanted)
    return (
      convert && [{ leaf: node.from, isNanos: false, isOptional: false, isInteger, conversion: { convert, width } }]
    )
  }
  return found.flatMap((nodes) => {
    const parts = nodes.map(partsOf)
    return parts.every((each) => !!each) ? [{ parts: parts.flat() }] : []
  })
}

function wholeKey(key: ColumnNode): KeySource {
  const partsOf = (node: ColumnNode): KeySource['parts'] => {
    if (isLeftOut(node)) return []
    if (isStruct(node.type)) return node.children.flatMap(partsOf)
    scalarAt(node, `without current.keyFields, the key's field ${node.field.name}`)
    return [{ leaf: node.from, isNanos: NANOS_OF in node.field.metadata, isOptional: node !== key, isInteger: false }]
  }
  return { parts: partsOf(key) }
}

/** A current table's columns, and for each of their paths the log's. */
export interface CurrentShape {
  schema: StructType
  pathInLog(path: string[]): string[]
}

export function currentShape(config: CurrentConfig, log: RowTree): CurrentShape {
  const { added, fields } = log
  const kept = fields.filter((node) => !isLeftOut(node) && node.field.name !== added.tombstone)
  const copies = (nodes: ColumnNode[]) => nodes.map(({ field }) => withoutIds(field))
  if (config.changes === 'upsert') return { schema: structOf(copies(kept)), pathInLog: (path) => path }

  const { row, position, envelope } = changeColumns(config, log, 'log')
  const [before, after] = ['before', 'after'].map((name) => findSource(log, name))
  if ([before, after].some((node) => node && position.some((leaf) => node.from <= leaf && leaf < node.to)))
    throw new NeedsAttentionError('current.orderBy must lie outside before and after, as a delete needs it too')
  const change = changeName(added)
  const clash = row.find(({ field }) => field.name === change || isAdded(added, field.name))
  if (clash)
    throw new NeedsAttentionError(
      `the row has a column ${clash.field.name}, and so has every current table: use a new dataset with another addedPrefix`,
    )
  const needed = only(fields, [envelope?.op, envelope?.sourceTime, ...position])
  const columns = [
    ...copies(row.filter((node) => !isLeftOut(node))),
    ...copies(kept.filter(({ field }) => isAdded(added, field.name))),
  ]
  return {
    schema: structOf(needed.length > 0 ? [...columns, field(change, structOf(needed))] : columns),
    pathInLog: (path) =>
      path[0] === change ? path.slice(1) : isAdded(added, path[0]) ? path : [after?.field.name ?? '', ...path],
  }
}

/** The fields that lead to these leaves. */
function only(nodes: ColumnNode[], leaves: (number | undefined)[]): Field[] {
  return nodes
    .filter(({ from, to }) => leaves.some((leaf = -1) => from <= leaf && leaf < to))
    .map(({ field, type, children }) =>
      withoutIds(isStruct(type) ? { ...field, type: structOf(only(children, leaves)) } : field),
    )
}

/** Each table numbers its columns itself. */
function withoutIds({ name, type, metadata }: Field): Field {
  const plain = (type: ColumnType): ColumnType => {
    if (typeof type === 'string') return type
    if (type.type === 'struct') return structOf(type.fields.map(withoutIds))
    if (type.type === 'array') return { type: 'array', elementType: plain(type.elementType), containsNull: true }
    return { type: 'map', keyType: plain(type.keyType), valueType: plain(type.valueType), valueContainsNull: true }
  }
  return field(name, plain(type), metadata)
}
