// What members tell the monitor. All of it is plain data, as it crosses threads.
import type { CommitReport } from '../../sink/options.ts'

export interface HoldState {
  code: string
  isParked: boolean
}

export interface PartitionState {
  topic: string
  partition: number
  /** In the fair queue, from 0, the best. */
  level: number
  /** Absent while the broker, or the table's offset, is out of reach. */
  lag?: { offsets: number; seconds: number }
  hold?: HoldState
  isStalled: boolean
}

export interface TableState {
  name: string
  partitions: PartitionState[]
  hold?: HoldState
}

/** A stalled partition that is another member's, or nobody's, and that no stored failure explains. */
export interface UnreadPartition {
  dataset: string
  topic: string
  partition: number
  lag: { offsets: number; seconds: number }
}

/** What is wrong with the datasets beyond the member's own partitions. */
export interface Elsewhere {
  unread: UnreadPartition[]
  /** Topics of the config that do not exist. For a pattern that matches none, `topic` is absent. */
  missingTopics: { dataset: string; topic?: string }[]
  /** Topics that no member reads, since the patterns of two datasets match them. */
  contestedTopics: string[]
}

export interface MemberState {
  isInGroup: boolean
  tables: TableState[]
  /** Only a process's first member looks there. */
  elsewhere?: Elsewhere
  memory: { stage: string; used: number; limit: number }[]
}

export interface Observer {
  committed(table: string, commit: CommitReport): void
  rolledBack(table: string, code: string): void
  /** The member has started, and can be asked for its state. None is given if it does not answer. */
  started(look: () => Promise<MemberState | undefined>): void
}

/** The observers of a process's members, which are numbered from 1. */
export interface Monitor {
  observer(worker: number): Observer
  died(worker: number): void
}
