import { type Config, type DatasetConfig, requireSection } from '../config/load.ts'
import type { Capacity } from '../core/capacity/capacity.ts'
import type { Log } from '../core/log.ts'
import { deploymentOf } from './deployment.ts'
import { loadKafkaSecurity } from './security.ts'

/** The config's Kafka, subscribed to these datasets' topics. */
export async function kafkaSource(config: Config, datasets: DatasetConfig[], log: Log, capacity?: Capacity) {
  const kafka = requireSection(config, 'kafka')
  const { KafkaSource } = await import('../sources/kafka/source.ts')
  return new KafkaSource({
    ...kafka,
    security: await loadKafkaSecurity(kafka, log),
    topics: datasets.flatMap(({ topics }) => topics.map(({ name }) => name)),
    topicPatterns: datasets.flatMap(({ topicPattern, exclude }) =>
      topicPattern ? { include: topicPattern, exclude } : [],
    ),
    deployment: deploymentOf(config, datasets, log),
    log,
    capacity,
  })
}
