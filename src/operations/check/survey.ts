import type { Config } from '../../config/load.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { kafkaSource } from '../../lake/kafka.ts'
import { openLake } from '../../lake/lake.ts'
import { MemoryStore } from '../../store/memory.ts'
import { type DebeziumTopic, recogniseDebezium, settingsFor } from './debezium-topics.ts'
import { inTime } from './samples.ts'
import { countValueKinds, holdsJson } from './unframed-values.ts'

/** What a new dataset's topics hold. */
export interface Survey {
  /** Those that it still needs to read them. */
  settings: ReturnType<typeof settingsFor>
  /** Its first topic, if Debezium feeds that. */
  debezium: DebeziumTopic | undefined
}

const DATASETS_AT_ONCE = 8

/** By dataset. A service that does not answer leaves findings out. */
export async function surveyTopics(config: Config): Promise<Survey[]> {
  const lake = await openLake(config, { store: new MemoryStore() })
  const source = await kafkaSource(lake, config.datasets)
  const orNothing = <T>(work: Promise<T>) => inTime(work).catch(() => undefined)
  const listing = orNothing(source.partitions())
  return mapLimited(config.datasets, DATASETS_AT_ONCE, async (dataset) => {
    const [{ name: first }] = dataset.topics
    const { rows } = (await lake.load(dataset))(lake.dataset(dataset, first))
    const value = rows.writerSchema?.type ?? (await orNothing(rows.resolver.latest(first)))
    const debezium = await orNothing(recogniseDebezium(rows, await listing, first, value))
    const settings = debezium ? settingsFor(debezium, dataset) : {}
    for (const { name } of dataset.topics) {
      const kinds = settings.parser ? undefined : await orNothing(countValueKinds(rows, await listing, name))
      if (kinds && holdsJson(kinds)) settings.parser = 'json'
    }
    return { settings, debezium }
  }).finally(() => source.stop())
}
