import type { SourcePartition } from '../../core/source.ts'
import type { Cluster } from './cluster.ts'
import { READ_UNCOMMITTED } from './fetch-request.ts'
import type { Fetchers } from './fetcher.ts'
import { intactUpTo, offsetAtTime, offsetRange, oldestOpenTime, type PartitionId } from './offsets.ts'
import { KafkaReader } from './reader.ts'

/** A partition as it can be asked and read without a group. */
export function kafkaPartition(id: PartitionId, cluster: Cluster, fetchers: Fetchers): SourcePartition {
  return {
    ...id,
    range: () => offsetRange(cluster, id),
    writtenEnd: async () => (await offsetRange(cluster, id, READ_UNCOMMITTED)).end,
    openSince: () => oldestOpenTime(cluster, id),
    offsetAt: (time) => offsetAtTime(cluster, id, time),
    read: (from, leaderEpoch) => new KafkaReader(id, from, leaderEpoch, cluster, fetchers),
    async divergence(next, leaderEpoch) {
      const intact = (await intactUpTo(cluster, id, next, leaderEpoch)) ?? next
      return intact < next ? intact : undefined
    },
  }
}
