import type { Capacity } from '../core/capacity/capacity.ts'
import type { Clock } from '../core/clock.ts'
import type { Log } from '../core/log.ts'
import type { FailurePolicy, PolicyContext } from '../core/policy.ts'
import type { RetryPlan } from '../core/retry.ts'
import type { SourcePartition } from '../core/source.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'
import type { Reload, RepeatCounts, Replacer } from './repeats.ts'
import type { RowSettings } from './rows/row-writer.ts'

/** A policy's builder with its options already bound. */
export type PolicyBuilder = (context: Omit<PolicyContext, 'options'>) => FailurePolicy | Promise<FailurePolicy>

export interface BatchLimits {
  /** Milliseconds. */
  maxAge: number
  /** Of keys and values. */
  maxBytes: number
  maxEvents?: number
}

/** What a commit has landed. */
export interface CommitReport {
  version: number
  rows: number
  files: number
  letters: number
  discarded: number
  skipped: number
  /** Values that field rules have dropped because they cannot see into them. */
  opaque: number
  /** From the end of the batch. */
  ms: number
  /** Only if it has events that were read before. */
  repeats?: RepeatCounts
  /** The letters, by cause. */
  causes: Record<string, number>
}

export interface SinkOptions {
  /** The dataset's name, as policies and logs know it. */
  name: string
  /** Where the table is kept. */
  store: Pick<Store, 'probe'>
  open(): Promise<Table>
  /** The side state, which is there before the table is. */
  state: Store
  /** Where letters go, if not into the table's folder. */
  letterStore?: Store
  rows: RowSettings
  policy: PolicyBuilder
  /** The modules of the dataset's plugins, for saying which of them hangs. */
  modules?: { parser?: string; policy?: string }
  batch: BatchLimits
  capacity: Capacity
  /** For a topic's failures or, without one, the dataset's. */
  retry(topic?: string): RetryPlan
  /** Where to begin a topic that the table has never read, and all of the table's partitions, whoever reads them. */
  start?: { from: 'earliest' | 'latest' | number; partitions(): Promise<SourcePartition[]> }
  /** The offset at which to stop reading a partition. Without it, the sink reads until it is closed. */
  until?(partition: SourcePartition): number
  /** Without one, an event that lands again does so beside its old row or letter. */
  replacer?: Replacer
  reload?: Reload
  /** Is told of each writer that ends in a failure, with that failure's code. */
  rolledBack?(code: string): void
  /** Must not throw. */
  committed?(report: CommitReport): void
  /** Names this process in failed attempts. */
  node: string
  clock: Clock
  log: Log
}

export const parserName = ({ modules }: SinkOptions) => `the parser plugin ${modules?.parser ?? ''}`.trim()
