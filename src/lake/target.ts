import type { Clock } from '../core/clock.ts'
import type { Log } from '../core/log.ts'
import type { PartitionName, SourcePartition } from '../core/source.ts'
import type { RowShape } from '../formats/layout.ts'
import type { Store } from '../store/store.ts'

/** A table that holds offsets, as the jobs on offsets see it. It need not exist yet. */
export interface Target {
  name: string
  store: Store
  /** Where letters are kept, if not inside the table. */
  letterStore?: Store
  /** The topics that the config names for it. A pattern names none. */
  topics: string[]
  /** Whether a pattern gathers topics into it. The table of one topic that a pattern once matched has none. */
  hasPattern: boolean
  reads(topic: string): boolean
  /** Where a topic that it has never read begins. */
  startFrom: 'earliest' | 'latest' | number
  /** The milliseconds after which a daemon commits a batch. */
  maxAge: number
  /** How its events become rows. */
  shape(): Promise<RowShape>
  /** Under `{record}`, the rows are in other tables. */
  records?: {
    list(): Promise<Store[]>
    storeOf(record: string): Store
  }
  clock: Clock
  log: Log
}

/** Kafka from outside the consumer group. */
export interface Broker {
  partitions(): Promise<SourcePartition[]>
  groupOffsets?(group: string): Promise<{ topic: string; partition: number; offset: number }[]>
}

export type PartitionFilter = Partial<PartitionName>

/** Inclusive, as decimal text. */
export interface OffsetSpan {
  first: string
  last: string
}

export const PARALLEL_PARTITIONS = 16

/** From `start` up to `end`; nothing if that is empty. */
export const spanOf = (start: number, end: number): OffsetSpan | undefined =>
  start < end ? { first: String(start), last: String(end - 1) } : undefined

export const isChosen = (filter: PartitionFilter, { topic, partition }: PartitionFilter) =>
  (filter.topic ?? topic) === topic && (filter.partition ?? partition) === partition
