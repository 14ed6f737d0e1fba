import { partitionKey } from '../../table/positions.ts'
import type { Elsewhere, MemberState, TableState } from './state.ts'

/**
 * Why the process is not ready, if it is not. Anyone who reaches the port reads this, so it gives codes, not errors.
 * @param members by worker; undefined for one that is starting, or does not answer
 */
export function readinessProblems(members: (MemberState | undefined)[]): string[] {
  const problems = members.flatMap((member, index) => {
    if (!member) return `worker ${index + 1} is starting, or does not answer`
    return member.isInGroup ? member.tables.flatMap(tableProblem) : `worker ${index + 1} is not in its Kafka group`
  })
  const { unread, missingTopics, contestedTopics } = elsewhereOf(members)
  return [
    ...new Set([
      ...problems,
      ...unread.map(({ dataset, topic }) => `dataset ${dataset} is stalled: no member lands a partition of ${topic}`),
      ...missingTopics.map(({ dataset }) => `dataset ${dataset} waits: TOPIC_MISSING`),
      ...contestedTopics.map((topic) => `the topic ${topic} is not read, as two datasets match it`),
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
  if (halt) return [`dataset ${name} ${halt.isParked ? 'is parked' : 'waits'}: ${halt.code}`]
  return stalled.map(({ topic }) => `dataset ${name} is stalled: a partition of ${topic} gets no commit`)
}
