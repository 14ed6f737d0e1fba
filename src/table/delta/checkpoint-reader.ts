import { setImmediate as pause } from 'node:timers/promises'
import type { Bound } from '../../engine/stats.ts'
import type { ScalarType } from '../../engine/types.ts'
import { ColumnCursor, decimalsOf, holdsDates, holdsStrings, timestampsOf } from '../../parquet/read/entries.ts'
import {
  type ChunkMetadata,
  columnsOf,
  type Footer,
  readFooter,
  type StoredColumn,
  type StoredElement,
} from '../../parquet/read/footer.ts'
import { loadCodecs } from '../../parquet/read/pages.ts'
import type { Store } from '../../store/store.ts'
import { DamagedLogError } from '../table-format.ts'
import { type Action, type AddFile, checkAction, MissingLogFile, V2CheckpointError } from './actions.ts'
import {
  CHECKPOINT_LAYOUT,
  CHECKPOINT_WRITER,
  CHECKSUM_KEY,
  hasRightChecksum,
  type Layout,
} from './checkpoint-schema.ts'
import { encodeStats, type KnownStats } from './statistics.ts'

type Struct = Record<string, unknown>

const LAYOUT: Layout = { ...CHECKPOINT_LAYOUT, checkpointMetadata: { version: 'long' } }

/** For each kind of action, a field that it always has. Where that is null, its other columns are not decoded. */
const KEY_FIELDS = {
  checkpointMetadata: 'version',
  protocol: 'minReaderVersion',
  metaData: 'id',
  txn: 'appId',
  add: 'path',
  remove: 'path',
}
type Kind = keyof typeof KEY_FIELDS

const ROWS_AT_ONCE = 4096
const text = new TextDecoder('utf-8', { ignoreBOM: true })

/** Opens a classic checkpoint, or one of its parts. */
export async function openCheckpoint(store: Store, path: string) {
  const bytes = await store.get(path)
  if (!bytes) throw new MissingLogFile(store.url, path)
  function guarded<T>(decode: () => T): T {
    try {
      return decode()
    } catch (error) {
      throw new DamagedLogError(store.url, path, error)
    }
  }
  const footer = guarded(() => checkedFooter(bytes))
  const columns = guarded(() => columnsOf(footer.elements))
  await loadCodecs(footer.groups.flatMap(({ chunks }) => chunks))
  return {
    rows: footer.rows,
    /** Whether Sluice wrote it. */
    isOwn: footer.writer === CHECKPOINT_WRITER,
    /** The actions of these kinds, a few at a time. */
    async *read(kinds: Kind[]): AsyncGenerator<Action[]> {
      for (const { rows, chunks } of footer.groups) {
        const read = guarded(() => groupReader(bytes, columns, chunks, ['checkpointMetadata', ...kinds]))
        for (let start = 0; start < rows; start += ROWS_AT_ONCE) {
          const actions = guarded(() => read(start, Math.min(start + ROWS_AT_ONCE, rows)))
          // A V2 checkpoint may have a classic name.
          if (actions.some((action) => 'checkpointMetadata' in action)) throw new V2CheckpointError(store.url, path)
          yield actions
          if (footer.rows > ROWS_AT_ONCE) await pause()
        }
      }
    },
  }
}

function checkedFooter(file: Buffer): Footer {
  const footer = readFooter(file)
  // Another engine that rewrites the file may keep the key.
  const isSigned = footer.writer === CHECKPOINT_WRITER && footer.properties.has(CHECKSUM_KEY)
  if (isSigned && !hasRightChecksum(file)) throw new Error('its checksum is wrong')
  // Damage may have hidden the key itself.
  if (!footer.isWhole) throw new Error('its footer is damaged')
  return footer
}

/** Returns a function that reads the actions in a range of the group's rows. The ranges must ascend. */
function groupReader(file: Buffer, stored: StoredColumn[], chunks: ChunkMetadata[], kinds: Kind[]) {
  const readers = kinds.map((kind) => {
    const columns = stored
      .filter(({ path }) => path[0] === kind)
      .map((column) => ({ ...column, cursor: new ColumnCursor(file, chunks[column.index], column.leaf) }))
    const key = columns.find(({ path }) => path[1] === KEY_FIELDS[kind])
    return { key, others: columns.filter((column) => column !== key) }
  })
  return (start: number, end: number): Action[] =>
    readers.flatMap(({ key, others }) => {
      const slice: Slice = { start, end, rows: new Map(), keys: [] }
      if (key) readColumn(key, slice)
      if (slice.rows.size === 0) return []
      for (const column of others) readColumn(column, slice)
      fillInStats(others, slice.rows, start, end)
      for (const action of slice.rows.values()) checkAction(action)
      return [...slice.rows.values()]
    })
}

interface Slice {
  start: number
  end: number
  rows: Map<number, Struct>
  /** A map's keys wait here for its values, which are the next column. */
  keys: string[]
}

/** Sets one field of each row that has it. */
function readColumn({ path, nodes, leaf, cursor }: Column, { start, end, rows, keys }: Slice): void {
  let kind: Layout[string] = LAYOUT
  let depth = 0
  for (; typeof kind === 'object'; depth++) {
    if (!Object.hasOwn(kind, path[depth])) return
    kind = kind[path[depth]]
  }
  const parents = path.slice(0, depth - 1)
  const name = path[depth - 1]
  const structAt = (row: number) => {
    if (!rows.has(row)) rows.set(row, {})
    let struct = rows.get(row) as Struct
    for (const parent of parents) {
      struct[parent] ??= {}
      struct = struct[parent] as Struct
    }
    return struct
  }
  const present = nodes[depth - 1].def

  if (kind === 'strings') {
    cursor.read(start, end, present, (row, level, value) => {
      const struct = structAt(row)
      struct[name] ??= []
      if (level > present) (struct[name] as unknown[]).push(plainValue(value))
    })
  } else if (kind !== 'map') {
    cursor.read(start, end, present, (row, _level, value) => {
      structAt(row)[name] = plainValue(value)
    })
  } else if (nodes[nodes.length - 2].nodes[0] === leaf) {
    keys.length = 0
    cursor.read(start, end, present + 1, (_row, _level, key) => keys.push(plainValue(key) as string))
  } else {
    let next = 0
    cursor.read(start, end, present, (row, level, value) => {
      const struct = structAt(row)
      struct[name] ??= {}
      // An assignment would lose a key named __proto__.
      const property = { value: plainValue(value), enumerable: true, writable: true, configurable: true }
      if (level > present) Object.defineProperty(struct[name], keys[next++], property)
    })
  }
}

function plainValue(value: unknown): unknown {
  if (value instanceof Uint8Array) return text.decode(value)
  return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value
}

interface Found {
  add: AddFile
  rows?: number
  /** By the column's path, as JSON. */
  columns: Map<string, KnownStats>
}

interface Column extends StoredColumn {
  cursor: ColumnCursor
}

/**
 * Gives `stats` to the added files of these rows that lack it, from a checkpoint's `add.stats_parsed`: statistics as typed
 * columns, which some tables keep in place of the JSON.
 */
function fillInStats(columns: Column[], rows: Map<number, Action>, start: number, end: number): void {
  const parsed = columns.filter(({ path, leaf }) => path[1] === 'stats_parsed' && leaf.rep === 0)
  if (parsed.length === 0) return
  const lacking = new Map<number, Found>()
  for (const [row, { add }] of rows) if (add && add.stats === undefined) lacking.set(row, { add, columns: new Map() })
  if (lacking.size === 0) return
  for (const column of parsed) {
    const note = noterOf(column)
    column.cursor.read(start, end, column.leaf.def, (row, _level, value) => {
      const found = lacking.get(row)
      if (found) note(found, value)
    })
  }
  for (const { add, rows, columns } of lacking.values())
    if (rows !== undefined) add.stats = encodeStats(rows, [...columns.values()])
}

function noterOf({ path: [, , part, ...path], leaf }: Column): (found: Found, value: unknown) => void {
  const key = JSON.stringify(path)
  const [type, boundOf] = boundReader(leaf)
  const columnIn = ({ columns }: Found) => {
    if (!columns.has(key)) columns.set(key, { path, type: 'binary' })
    return columns.get(key) as KnownStats
  }
  return (found, value) => {
    if (part === 'numRecords') found.rows = Number(value)
    else if (part === 'nullCount') columnIn(found).nullCount = Number(value)
    else if (part === 'minValues') Object.assign(columnIn(found), { type, min: boundOf(value) })
    else if (part === 'maxValues') Object.assign(columnIn(found), { type, max: boundOf(value) })
  }
}

/** The type of a column of bounds, and what turns its stored values into them. `binary` has no bounds in JSON. */
function boundReader(element: StoredElement): [ScalarType, (value: unknown) => Bound] {
  const decimals = decimalsOf(element)
  if (decimals) return [`decimal(${decimals.precision},${decimals.scale})`, decimals.unscaled]
  const times = timestampsOf(element)
  if (times) return [times.isLocal ? 'timestamp_ntz' : 'timestamp', (value) => times.micros(value as bigint)]
  const type = holdsDates(element) ? 'date' : holdsStrings(element) ? 'string' : PLAIN_TYPES[element.type ?? '']
  return [type ?? 'binary', (value) => value as Bound]
}

const PLAIN_TYPES: Record<string, ScalarType> = {
  BOOLEAN: 'boolean',
  INT32: 'integer',
  INT64: 'long',
  FLOAT: 'float',
  DOUBLE: 'double',
}
