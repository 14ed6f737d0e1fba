import type { Bound } from '../../engine/stats.ts'
import type { LeafValues } from '../rows/leaf-values.ts'
import type { FileGroup } from '../rows/stored-rows.ts'
import type { Partition, Partitions } from './partitions.ts'
import type { ChangeColumns } from './shape.ts'

// Reads what each of some rows does to its key, and where it stands in the order. events.ts has the rules.

export const DELETE = 1
/** It has no place by position, and so ends what Kafka has before it: a tombstone, a snapshot's row, or any plain upsert. */
export const BARRIER = 2
/** The key's earlier changes have no part in its row. */
export const CREATE = 4
export const TRUNCATE = 8
/** It changes no row. */
export const IGNORED = 16
/** It cannot be applied. Ingest makes letters of these, so only a log's history has them. */
export const UNPLACED = 32
export const UNORDERED = 64
export const NO_CHANGE = 128
export const FAULTY = UNPLACED | UNORDERED | NO_CHANGE

/** A part of a position. JavaScript compares numbers with bigints exactly. */
export type Rank = number | bigint | string
/** For a null. As the first part it means that there is no position. */
export const NO_RANK = -Infinity

export interface Changes {
  kinds: Uint8Array
  /** The ids of `Partitions`. */
  partitions: Int32Array
  sequences: Float64Array
  /** Among the rows of one event. */
  indexes: Float64Array | undefined
  /** Kafka's, in microseconds. */
  times: Float64Array
  /** The database's. */
  sourceTimes: Float64Array | undefined
  /** An array for each part. */
  positions: Rank[][]
}

const OPS: Record<string, number> = { c: CREATE, r: CREATE | BARRIER, u: 0, d: DELETE, t: TRUNCATE, m: IGNORED }

/** @param kept the rows to read, if not all */
export async function readChanges(
  group: FileGroup,
  columns: ChangeColumns,
  partitions: Partitions,
  kept?: Uint32Array,
): Promise<Changes> {
  const rows = kept?.length ?? group.rows
  const named = Object.entries({ ...columns.added, ...columns.envelope }).filter(([, leaf]) => leaf !== undefined)
  const read = await group.values([...named.map(([, leaf]) => leaf as number), ...columns.position], kept)
  const values: Partial<Record<keyof ChangeColumns['added'] | 'op' | 'sourceTime' | 'after', LeafValues>> =
    Object.fromEntries(named.map(([name], at) => [name, read[at]]))
  const changes: Changes = {
    kinds: new Uint8Array(rows),
    partitions: new Int32Array(rows),
    sequences: numbersOf(values.offset, rows),
    indexes: values.rowIndex?.numbers(),
    times: numbersOf(values.timestamp, rows),
    sourceTimes: values.sourceTime?.numbers(),
    positions: read.slice(named.length).map((part, at) => ranksOf(part, columns, at)),
  }
  const { kinds, times, positions } = changes
  const tombstones = values.tombstone?.numbers()
  const unpositioned = columns.order === 'fields' ? UNORDERED : BARRIER
  if (columns.envelope) readOps(values, kinds)
  for (let row = 0; row < rows; row++) {
    if (Number.isNaN(times[row])) times[row] = -Infinity
    if (tombstones?.[row] === 1) kinds[row] = columns.envelope ? IGNORED : DELETE | BARRIER
    else if (!(kinds[row] & IGNORED) && (positions.length === 0 || positions[0][row] === NO_RANK))
      kinds[row] |= unpositioned
  }
  place(changes, values, partitions)
  return changes
}

const numbersOf = (values: LeafValues | undefined, rows: number) =>
  values?.numbers() ?? new Float64Array(rows).fill(Number.NaN)

function readOps({ op, after }: { op?: LeafValues; after?: LeafValues }, kinds: Uint8Array): void {
  for (let row = 0; row < kinds.length; row++) {
    const isLetter = op && op.starts[row] >= 0 && op.lengthAt(row) === 1
    const kind = (isLetter ? OPS[String.fromCharCode(op.bytes[op.starts[row]])] : undefined) ?? NO_CHANGE
    const lacksRow = !(kind & (DELETE | TRUNCATE | IGNORED)) && after?.defs[row] === 0
    kinds[row] = lacksRow ? NO_CHANGE : kind
  }
}

/** Turns offsets into sequences. */
function place(
  { kinds, partitions: ids, sequences }: Changes,
  { topic, partition, epoch }: Partial<Record<'topic' | 'partition' | 'epoch', LeafValues>>,
  partitions: Partitions,
): void {
  const [numbers, epochs] = [partition, epoch].map((values) => numbersOf(values, kinds.length))
  // Equal topics share their place, unless a file has a great many.
  const byPlace = new Map<number, Partition[]>()
  let known: Partition[] = []
  for (let row = 0, last = -1; row < kinds.length; row++) {
    const start = topic ? topic.starts[row] : -1
    if (start < 0 || Number.isNaN(numbers[row] + sequences[row])) {
      kinds[row] |= UNPLACED
      continue
    }
    if (start !== last) {
      known = byPlace.get(start) ?? []
      byPlace.set(start, known)
      last = start
    }
    const number = numbers[row] | 0
    known[number] ??= partitions.of({ topic: String(topic?.bytesAt(row)), partition: number })
    ids[row] = known[number].id
    sequences[row] = known[number].sequenceOf(epochs[row], sequences[row])
  }
}

function ranksOf(values: LeafValues, columns: ChangeColumns, part: number): Rank[] {
  const { starts, width, leaf } = values
  const isWhole = width > 0 && width <= 8 && leaf.type !== 'float' && leaf.type !== 'double'
  const numbers = isWhole ? values.numbers() : undefined
  const ranks: Rank[] = []
  for (let row = 0; row < starts.length; row++) {
    if (row > 0 && starts[row] === starts[row - 1]) ranks.push(ranks[row - 1])
    else if (numbers && Number.isSafeInteger(numbers[row])) ranks.push(rankOf(numbers[row], columns, part))
    else ranks.push(rankOf(values.valueAt(row), columns, part))
  }
  return ranks
}

/** Of a value, or of a bound from statistics. */
export function rankOf(value: Bound | null, { order }: ChangeColumns, part: number): Rank {
  // Protobuf may have no null, and no change has the number 0.
  if (value === null || Number.isNaN(value) || (order === 'lsn' && Number(value) === 0)) return NO_RANK
  if (!(value instanceof Uint8Array)) return typeof value === 'boolean' ? Number(value) : value
  const text = Buffer.from(value.buffer, value.byteOffset, value.length).toString('latin1')
  if (order !== 'binlog' || part > 0) return text
  // A binary log's number outgrows the digits that it is padded to.
  return Number(/\d+$/.exec(text)?.[0] ?? NO_RANK)
}

export const compareRanks = (a: Rank, b: Rank) =>
  a < b ? -1 : Number(a > b) || Number(b === NO_RANK) - Number(a === NO_RANK)
