import { randomUUID } from 'node:crypto'
import { type DatasetConfig, requireSection } from '../config/load.ts'
import { readsTopic } from '../config/routing.ts'
import type { Capacity } from '../core/capacity/capacity.ts'
import { StoreError } from '../core/errors.ts'
import type { Deployment } from '../sources/kafka/group/admission.ts'
import type { Store } from '../store/store.ts'
import { readPositions } from '../table/positions.ts'
import { joiningPath, STORE_ID_PATH } from '../table/side-paths.ts'
import type { Lake } from './lake.ts'
import { loadKafkaSecurity } from './security.ts'

/** The config's Kafka, subscribed to these datasets' topics. */
export async function kafkaSource(lake: Lake, datasets: DatasetConfig[], capacity?: Capacity) {
  const { config, log } = lake
  const kafka = requireSection(config, 'kafka')
  const { KafkaSource } = await import('../sources/kafka/source.ts')
  return new KafkaSource({
    ...kafka,
    security: await loadKafkaSecurity(kafka, log),
    topics: [...new Set(datasets.flatMap(({ topics }) => topics.map(({ name }) => name)))],
    topicPatterns: datasets.flatMap(({ topicPattern, exclude }) =>
      topicPattern ? { include: topicPattern, exclude } : [],
    ),
    deployment: deploymentOf(lake, datasets),
    log,
    capacity,
  })
}

/** Where these datasets land, for the group to compare with its other members. It asks the store nothing until then. */
function deploymentOf(lake: Lake, datasets: DatasetConfig[]): Deployment {
  const { store } = lake
  const datasetsOf = (topic: string) =>
    datasets.flatMap((config) => (readsTopic(config, topic) ? lake.dataset(config, topic) : []))
  return {
    storeId: () => storeId(store),
    tablesOf: (topic) => datasetsOf(topic).map(({ folder }) => folder),
    async hasRead(topic) {
      const tables = await Promise.all(datasetsOf(topic).map((dataset) => dataset.inspect()))
      // A damaged table cannot tell. It parks, and so takes no events.
      return tables.some(
        (table) => table.isDamaged || [...readPositions(table).values()].some((position) => position.topic === topic),
      )
    },
    tokens: {
      put: (token) => store.put(joiningPath(token), []),
      has: async (token) => (await store.get(joiningPath(token))) !== null,
      delete: (token) => store.delete(joiningPath(token)),
    },
  }
}

/** A store's path differs from host to host, and a table has no id before its first commit. */
async function storeId(store: Store): Promise<string> {
  const known = await store.get(STORE_ID_PATH)
  if (known) return String(known)
  await store.probe()
  await store.putIfAbsent(STORE_ID_PATH, Buffer.from(randomUUID()))
  const made = await store.get(STORE_ID_PATH)
  if (!made) throw new StoreError(`${store.url}/${STORE_ID_PATH} was written, but cannot be read back`)
  return String(made)
}
