import type { PartitionName } from '../../../core/source.ts'
import type { Cluster } from '../cluster.ts'
import { retryDelay } from '../failures.ts'
import type { JoinedMember, TopicOffsets } from '../protocol/kafkajs-internals.ts'
import { formatAddress, type Link } from '../protocol/link.ts'
import type { Assignment } from './sticky-assigner.ts'

/** A coordinator that is being elected, or is loading its groups, refuses for a moment. */
const FETCH_TRIES = 5

export interface GroupOffset extends PartitionName {
  /** The next one to read. */
  offset: number
}

export async function findCoordinator(cluster: Cluster, groupId: string): Promise<string> {
  const found = await cluster.askAny((link) => link.call('GroupCoordinator', { groupId, coordinatorType: 0 }))
  return formatAddress(found.coordinator)
}

export async function fetchGroupOffsets(cluster: Cluster, groupId: string): Promise<GroupOffset[]> {
  for (let tries = 1; ; tries++) {
    try {
      const link = cluster.link(await findCoordinator(cluster, groupId))
      const { responses } = await link.call('OffsetFetch', { groupId, topics: [] })
      return responses
        .flatMap(({ topic, partitions }) =>
          partitions.map(({ partition, offset }) => ({ topic, partition, offset: Number(offset) })),
        )
        .filter(({ offset }) => offset >= 0)
    } catch (error) {
      if (tries === FETCH_TRIES) throw error
      await cluster.pause(retryDelay(tries))
    }
  }
}

/** The offsets that tables hold and the group has yet to hear of. */
export class LandedOffsets {
  private readonly unsent = new Map<string, GroupOffset>()

  note(landed: GroupOffset): void {
    this.unsent.set(`${landed.topic}/${landed.partition}`, landed)
  }

  /** What fails is sent again with the next call. */
  async commit(link: Link, member: JoinedMember, owned: Assignment): Promise<void> {
    const sent = [...this.unsent]
    const topics = new Map<string, TopicOffsets[number]>()
    for (const [, { topic, partition, offset }] of sent) {
      // The partition's new owner may be further on.
      if (!owned.get(topic)?.includes(partition)) continue
      if (!topics.has(topic)) topics.set(topic, { topic, partitions: [] })
      topics.get(topic)?.partitions.push({ partition, offset: String(offset) })
    }
    if (topics.size > 0) await link.call('OffsetCommit', { ...member, topics: [...topics.values()] })
    for (const [key, landed] of sent) if (this.unsent.get(key) === landed) this.unsent.delete(key)
  }
}
