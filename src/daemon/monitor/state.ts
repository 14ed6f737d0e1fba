import type { PartitionName } from '../../core/source.ts'
import type { CommitReport } from '../../sink/options.ts'
import { partitionKey } from '../../table/positions.ts'

// What members tell the monitor. All of it is plain data, as it crosses threads.

export interface HoldState {
  code: string
  isParked: boolean
}

export interface PartitionState extends PartitionName {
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

/** Of a current table that the member merges. */
export interface CurrentState {
  dataset: string
  /** The age of the log's oldest commit that it lacks. Absent while that is not known. */
  lagSeconds?: number
  isStalled: boolean
  hold?: HoldState
}

/** A stalled partition that is another member's, or nobody's, and that no stored failure explains. */
export interface UnreadPartition extends PartitionName {
  dataset: string
  lag: { offsets: number; seconds: number }
}

/** What is wrong with the datasets beyond the member's own partitions. */
export interface Elsewhere {
  unread: UnreadPartition[]
  /** Topics of the config that do not exist. For a pattern that matches none, `topic` is absent. */
  missingTopics: { dataset: string; topic?: string }[]
  /** Topics that no member reads, since the patterns of two datasets would put them in one folder. */
  contestedTopics: string[]
}

export interface MemberState {
  isInGroup: boolean
  tables: TableState[]
  currents?: CurrentState[]
  /** Only a process's first member looks there. */
  elsewhere?: Elsewhere
  memory: { stage: string; used: number; limit: number }[]
}

export interface Observer {
  committed(table: string, commit: CommitReport): void
  rolledBack(table: string, code: string): void
  merged(dataset: string, ms: number): void
  /** The member has started, and can be asked for its state. None is given if it does not answer. */
  started(look: () => Promise<MemberState | undefined>): void
}

/**
 * Why the process is not ready, if it is not. Anyone who reaches the port reads this, so it gives codes, not errors.
 * @param members by worker; undefined for one that is starting, or does not answer
 */
export function readinessProblems(members: (MemberState | undefined)[]): string[] {
  const problems = members.flatMap((member, index) => {
    if (!member) return `worker ${index + 1} is starting, or does not answer`
    if (!member.isInGroup) return `worker ${index + 1} is not in its Kafka group`
    return [...member.tables.flatMap(tableProblem), ...(member.currents ?? []).flatMap(currentProblem)]
  })
  const { unread, missingTopics, contestedTopics } = elsewhereOf(members)
  return [
    ...new Set([
      ...problems,
      ...unread.map(({ dataset, topic }) => `dataset ${dataset} is stalled: no member lands a partition of ${topic}`),
      ...missingTopics.map(({ dataset }) => `dataset ${dataset} waits: TOPIC_MISSING`),
      ...contestedTopics.map((topic) => `the topic ${topic} is not read, as two datasets would put it in one folder`),
    ]),
  ]
}

/** What is wrong beyond the partitions of all of a process's members. */
export function elsewhereOf(members: (MemberState | undefined)[]): Elsewhere {
  const { unread = [], missingTopics = [], contestedTopics = [] } = members[0]?.elsewhere ?? {}
  const own = new Set(
    members.flatMap((each) => each?.tables ?? []).flatMap((each) => each.partitions.map(partitionKey)),
  )
  return { unread: unread.filter((each) => !own.has(partitionKey(each))), missingTopics, contestedTopics }
}

function tableProblem({ name, hold, partitions }: TableState): string[] {
  const stalled = partitions.filter(({ isStalled }) => isStalled)
  const halt = hold ?? (partitions.every((each) => each.hold) ? partitions : stalled).find((each) => each.hold)?.hold
  if (halt) return [`dataset ${name} ${describeHold(halt)}`]
  return stalled.map(({ topic }) => `dataset ${name} is stalled: a partition of ${topic} gets no commit`)
}

function currentProblem({ dataset, hold, isStalled }: CurrentState): string[] {
  const trouble = hold ? describeHold(hold) : isStalled && 'is stalled: rows wait, and get no merge'
  return trouble ? [`the current table of dataset ${dataset} ${trouble}`] : []
}

const describeHold = ({ isParked, code }: HoldState) => `${isParked ? 'is parked' : 'waits'}: ${code}`
