import { isFileTopic, isSameTopic, type PartitionName, type SourcePartition } from '../core/source.ts'
import { INHERITED_ROWS_MARK, SOURCE_MARK, TAKEN_OVER_MARK } from './marks.ts'
import type { MarkChange, Table } from './table.ts'

export const TALLIES = ['events', 'letters', 'discarded', 'skipped'] as const

/** What became of the events of one epoch. Those that are neither letters, discarded nor skipped are rows. */
export type Tallies = Record<(typeof TALLIES)[number], number>

export const noTallies = (): Tallies => ({ events: 0, letters: 0, discarded: 0, skipped: 0 })

/** One unbroken run of reading a partition: the offsets from `start` up to `next`. */
export interface Position extends PartitionName {
  epoch: number
  topicId: string
  /** The id that a topic got after the epoch began without one, as when its brokers were upgraded. */
  gainedTopicId?: string
  start: number
  next: number
  /** Kafka's leader epoch for the offset before `leaderEpochAt`. Read it with `leaderEpochOf`. */
  leaderEpoch?: number
  leaderEpochAt?: number
  tallies: Tallies
}

const LEADER_FIELDS = ['leaderEpoch', 'leaderEpochAt'] as const
const FIELDS = ['start', 'next', ...TALLIES, ...LEADER_FIELDS] as const

const GAINED_ID = 'gained-id='
type Field = (typeof FIELDS)[number]

export const partitionKey = ({ topic, partition }: PartitionName) => `${encodeURIComponent(topic)}/${partition}`

export const epochName = (position: PartitionName & { epoch: number }) => `${partitionKey(position)}/${position.epoch}`

const epochKey = (position: PartitionName) => `${SOURCE_MARK}${partitionKey(position)}/epoch`

const fieldKey = (position: Position, field: Field | 'dropped' | `${typeof GAINED_ID}${string}`) =>
  `${SOURCE_MARK}${epochName(position)}/${encodeURIComponent(position.topicId)}/${field}`

/** Every epoch of every partition that the table has read, by `partitionKey`, oldest first. The last is the current. */
export function readEpochs(table: Table): Map<string, Position[]> {
  const partitions = new Map<string, Position[]>()
  const marks = [...table.marks(SOURCE_MARK)]
  const gainedIds = new Map(
    marks.flatMap(([key]) => (key.includes(GAINED_ID) ? [key.split(GAINED_ID) as [string, string]] : [])),
  )
  for (const [key, next] of marks) {
    const [topic, partition, epoch, topicId, field] = key.slice(SOURCE_MARK.length).split('/').map(decodeURIComponent)
    if (field !== 'next') continue
    const position = { ...startAt({ topic, partition: Number(partition), topicId }, next), epoch: Number(epoch) }
    const read = (field: Field) => table.mark(fieldKey(position, field)) ?? impliedValue(position, field)
    position.start = read('start')
    for (const tally of TALLIES) position.tallies[tally] = read(tally)
    position.gainedTopicId = gainedIds.get(key.slice(0, -field.length))
    for (const field of LEADER_FIELDS) position[field] = table.mark(fieldKey(position, field))
    partitions.set(partitionKey(position), [...(partitions.get(partitionKey(position)) ?? []), position])
  }
  for (const epochs of partitions.values()) epochs.sort((a, b) => a.epoch - b.epoch)
  return partitions
}

/** Where each partition is to be read from, by `partitionKey`. */
export function readPositions(table: Table): Map<string, Position> {
  return new Map([...readEpochs(table)].map(([key, epochs]) => [key, epochs[epochs.length - 1]]))
}

/** Moves a partition on within its epoch, or into the next. It lands only if the table is still at `from`. */
export function positionMarks(from: Position | undefined, to: Position): MarkChange[] {
  const stays = from?.epoch === to.epoch
  const marks: MarkChange[] = [
    { key: epochKey(to), expect: storedEpoch(from), next: stays ? undefined : storedEpoch(to) },
  ]
  if (from && !stays) marks.push({ key: fieldKey(from, 'next'), expect: from.next })
  for (const field of FIELDS) {
    const expect = stays ? storedValue(from, field) : undefined
    const next = storedValue(to, field)
    if (next !== expect || field === 'next')
      marks.push({ key: fieldKey(to, field), expect, next: next === expect ? undefined : next })
  }
  if (stays && to.gainedTopicId !== from.gainedTopicId)
    marks.push({ key: fieldKey(to, `${GAINED_ID}${to.gainedTopicId}`), expect: undefined, next: 1 })
  return marks
}

/** The leader epoch of the last offset read. It counts only at its own offset, as an older daemon moves on without it. */
export const leaderEpochOf = ({ next, leaderEpoch, leaderEpochAt }: Position) =>
  leaderEpochAt === next ? leaderEpoch : undefined

/** That which its topic has gained since the epoch began, or else the one that it began with. */
export const topicIdOf = ({ gainedTopicId, topicId }: Position) => gainedTopicId ?? topicId

/** Whether the position may be one in the topic that now has this id. */
export const isInTopic = (position: Position, { topicId }: { topicId: string }) =>
  isSameTopic(topicIdOf(position), topicId)

/** When a commit last moved the partition, by the clock of the process that made it. */
export const movedAt = (table: Table, position: Position) => table.markTime(fieldKey(position, 'next'))

/**
 * Tells the partitions that were added to a topic after all of its others had a start. Everything in them is owed to the
 * table. Positions that were not read under a leader epoch may be those of a release that gave idle partitions no start.
 */
export function addedLaterTest(positions: Iterable<Position>): (partition: PartitionName) => boolean {
  const last = new Map<string, number>()
  const complete = new Set<string>()
  for (const { topic, partition, start, next, leaderEpoch } of positions) {
    last.set(topic, Math.max(partition, last.get(topic) ?? 0))
    if (leaderEpoch !== undefined && next > start) complete.add(topic)
  }
  return ({ topic, partition }) => complete.has(topic) && partition > (last.get(topic) as number)
}

/** A partition's position before anything of it has been read. */
export function startAt({ topic, partition, topicId }: PartitionName & { topicId: string }, start: number): Position {
  return { topic, partition, topicId, epoch: 0, start, next: start, tallies: noTallies() }
}

/** The same, inside a log. Without its leader epoch, a cut below it would pass unseen once the log has grown again. */
export async function startWithin(source: SourcePartition, start: number): Promise<Position> {
  const leaderEpoch = start > 0 ? await source.leaderEpochBefore?.(start) : undefined
  return { ...startAt(source, start), ...(leaderEpoch !== undefined && { leaderEpoch, leaderEpochAt: start }) }
}

/** Whether nobody has moved the partition since `position`, which is undefined for one never read. */
export function isCurrent(table: Table, partition: PartitionName, position: Position | undefined) {
  return (
    table.mark(epochKey(partition)) === storedEpoch(position) &&
    (!position || table.mark(fieldKey(position, 'next')) === position.next)
  )
}

/** Whether the table has rows from before Sluice's offsets, which reading could repeat. */
export function awaitsTakeover(table: Table): boolean {
  if (table.mark(INHERITED_ROWS_MARK) !== undefined) return table.mark(TAKEN_OVER_MARK) === undefined
  return table.files.size > 0 && [...table.marks(SOURCE_MARK)].length === 0
}

/** How many of the epoch's rows another engine took away, and a person accepted as gone. */
export const droppedRows = (table: Table, position: Position) => table.mark(fieldKey(position, 'dropped')) ?? 0

export function droppedRowsMark(table: Table, position: Position, further: number): MarkChange {
  const key = fieldKey(position, 'dropped')
  return { key, expect: table.mark(key), next: droppedRows(table, position) + further }
}

/** Marks are for ever, so an ingested file stores only what its `next` does not imply. */
const isFile = ({ topic, epoch }: Position) => epoch === 0 && isFileTopic(topic)

const storedEpoch = (position: Position | undefined) => (position && !isFile(position) ? position.epoch : undefined)

/** What a field reads as without a mark. */
const impliedValue = (position: Position, field: Field) => (field === 'events' && isFile(position) ? position.next : 0)

function storedValue(position: Position, field: Field): number | undefined {
  if (field === 'next' || field === 'leaderEpoch' || field === 'leaderEpochAt') return position[field]
  if (field === 'start' && !isFile(position)) return position[field]
  const value = field === 'start' ? position.start : position.tallies[field]
  return value === impliedValue(position, field) ? undefined : value
}
