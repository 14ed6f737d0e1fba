import { NeedsAttentionError } from './errors.ts'
import type { Slice } from './slice.ts'

export interface OffsetRange {
  /** The first offset that the log still holds. */
  start: number
  /** The offset after the last one that can be read: for Kafka, the last stable offset. */
  end: number
}

export interface PartitionName {
  topic: string
  partition: number
}

export const byPartition = (a: PartitionName, b: PartitionName) =>
  a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1

/** One ordered log of events. A source keeps no position of its own: the table says where to read. */
export interface SourcePartition extends Readonly<PartitionName> {
  /** Tells a topic from an earlier or later one of the same name. */
  readonly topicId: string
  /** Rejects when the source is out of reach; the caller retries. */
  range(): Promise<OffsetRange>
  /** The end of the log, open transactions included. A source without transactions has no need of it. */
  writtenEnd?(): Promise<number>
  /** While a transaction is open: the timestamp of the oldest one's first event. */
  openSince?(): Promise<number | undefined>
  /** The first offset with a timestamp at or after `time`, else the end. */
  offsetAt(time: number): Promise<number>
  /** @param leaderEpoch that of the offset before `from`, if known. The reader rejects if the log has diverged since */
  read(from: number, leaderEpoch?: number): PartitionReader
  /**
   * Where the log was cut, if that is below `next`: from there on it holds other events than it did when the offset
   * before `next` was read under this leader epoch. Undefined if it was not cut, or if the source cannot tell.
   */
  divergence?(next: number, leaderEpoch: number): Promise<number | undefined>
  /** The leader epoch of the offset before `next`. Undefined if the source cannot tell. */
  leaderEpochBefore?(next: number): Promise<number | undefined>
  /** Tells lag monitors, as best it can, that the table holds everything below `next`. Never throws. */
  landed?(next: number): void
}

/** The partition, with these methods in place of its own. */
export function withOverrides(source: SourcePartition, overrides: Partial<SourcePartition>): SourcePartition {
  return {
    ...{ topic: source.topic, partition: source.partition, topicId: source.topicId },
    range: () => source.range(),
    writtenEnd: source.writtenEnd?.bind(source),
    openSince: source.openSince?.bind(source),
    offsetAt: (time) => source.offsetAt(time),
    read: (from, leaderEpoch) => source.read(from, leaderEpoch),
    divergence: source.divergence?.bind(source),
    leaderEpochBefore: source.leaderEpochBefore?.bind(source),
    landed: (next) => source.landed?.(next),
    ...overrides,
  }
}

export interface PartitionReader {
  /**
   * Gives the last slice back, and waits until `next` has no more to wait for. Should that have changed again by the
   * time of the call, `next` gives an empty slice. Never rejects.
   */
  ready?(): Promise<void>
  /**
   * Waits until reading can move past the last slice, through any outage of the source. One call at a time; a slice's
   * memory may be reused once `next` is called again. Resolves to null once the reader is closed. Rejects with a
   * `PositionLostError` when the position is no longer in this log, and with another error when the next events cannot
   * be read (a failed checksum, say), after handing out those before them. A reader that rejected is finished.
   */
  next(): Promise<Slice | null>
  close(): void
}

/** Who shares the partitions, by member id. */
export interface Membership {
  self: string
  leader: string
  members: string[]
  /** By topic, in order of name: who reads its partition 0. */
  firstReaders: Map<string, string>
}

export interface Source {
  /** Undefined while this member is out of its group, or out of touch with it. A source without the key has no group. */
  readonly membership?: Membership | undefined
  /** Rejects if the member is turned out after `start` has resolved. It then has no partitions, and must be stopped. */
  readonly failure?: Promise<never>
  /**
   * Resolves once the source has first called `assigned`, which it calls again whenever this member's partitions
   * change, always with all of them. A partition that stays is the same object each time.
   * @param formerId a member that died, whose place this one takes, so that nobody waits for its session to end
   */
  start(assigned: (partitions: SourcePartition[]) => void, formerId?: string): Promise<void>
  /** Every partition of the subscribed topics, whichever member reads it. Rejects when the source is out of reach. */
  partitions(): Promise<SourcePartition[]>
  /** The topics that are subscribed to by name and that the last `partitions` lacked, and if any, all that exist. */
  missingTopics?(): Promise<{ missing: string[]; existing: string[] }>
  /** Safe to call at any time, also while `start` still waits, which then resolves. */
  stop(): Promise<void>
}

export type PositionLoss =
  /** `isExact` if leader epochs show that a truncated log has not grown since its cut. */
  | { kind: 'expired' | 'truncated'; expected: number; range: OffsetRange; isExact?: boolean }
  | { kind: 'recreated'; expected: number }
  /** The log was cut at `at`, and may have grown since. */
  | { kind: 'diverged'; expected: number; at: number }

/** Going on would skip or repeat events, which only a person may accept. */
export class PositionLostError extends NeedsAttentionError {
  override readonly name = 'PositionLostError'

  constructor(
    topic: string,
    partition: number,
    readonly loss: PositionLoss,
    remedy?: string,
  ) {
    super(`${topic}/${partition}: ${describe(loss)}`, { code: 'POSITION_LOST', remedy })
  }
}

function describe(loss: PositionLoss): string {
  switch (loss.kind) {
    case 'expired':
      return `offsets ${loss.expected}-${loss.range.start - 1} were deleted from the topic before they were read`
    case 'truncated':
      return `the table expects offset ${loss.expected}, but the log now ends at ${loss.range.end}`
    case 'diverged':
      return `the log was cut at offset ${loss.at}, and no longer holds the events that the table has from there up to ${loss.expected - 1}`
    case 'recreated':
      return `the topic was recreated under the same name${loss.expected > 0 ? `; the table holds the earlier one up to offset ${loss.expected}` : ''}`
  }
}

/** An ingested file is a topic of one partition. Its name ends in a short hash, after a sign that Kafka does not allow. */
export const fileTopic = (name: string, sha256: string) => `${name}#${sha256.slice(0, 12)}`

export const isFileTopic = (topic: string) => topic.includes('#')

/** The id of a topic whose broker gives none. It is Kafka's own, sixteen zero bytes, as its tools print it. */
export const NO_TOPIC_ID = 'A'.repeat(22)

/**
 * Whether two ids of one topic name may stand for the same topic. A cluster gains ids when it is upgraded, and loses
 * them behind an older proxy, so only two real ids can show that the topic was recreated.
 */
export const isSameTopic = (a: string, b: string) => a === b || a === NO_TOPIC_ID || b === NO_TOPIC_ID
