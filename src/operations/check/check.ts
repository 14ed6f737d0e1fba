import type { Config } from '../../config/load.ts'
import { readsTopic, recordTableName } from '../../config/routing.ts'
import { silentLog } from '../../core/log.ts'
import { type Dataset, loadDataset, loadShared, type Shared } from '../../lake/dataset.ts'
import { kafkaSource } from '../../lake/kafka-source.ts'
import { listTables, selectDatasets } from '../../lake/tables.ts'
import { type CheckReport, checkSetup, type DatasetToCheck } from './check-setup.ts'

const TIMEOUT = 5000

export interface CheckOptions {
  /** Only this dataset. */
  dataset?: string
}

/** Reaches broker, registry and store, and works out the columns of each table. It writes no data. */
export async function check(config: Config, { dataset: only }: CheckOptions = {}): Promise<CheckReport> {
  // The report says all that the log would.
  const log = silentLog
  const shared = await loadShared(config, log, config.workers)
  const datasets: Dataset[] = []
  for (const dataset of selectDatasets(config, only)) datasets.push(await loadDataset(shared, dataset))
  const kafka = config.kafka && {
    address: config.kafka.brokers.join(', '),
    source: await kafkaSource(config, selectDatasets(config, only), log),
  }
  const registry = config.schemaRegistry && {
    // Origins alone, as a URL may hold a password.
    address: config.schemaRegistry.url.map((url) => new URL(url).origin).join(', '),
    lookup: shared.lookup,
  }
  try {
    return await checkSetup({
      store: shared.store,
      kafka,
      registry,
      datasets: datasets.map((dataset) => toCheck(dataset, shared)),
      timeout: TIMEOUT,
    })
  } finally {
    await kafka?.source.stop()
  }
}

function toCheck({ config, sinkOptions }: Dataset, shared: Shared): DatasetToCheck {
  const records: DatasetToCheck['records'] = {
    tableOf: (topic, record) => recordTableName(config.name, topic, record),
    tables: async () => (await listTables(shared.config, shared.store, config.name)).filter(({ isHome }) => !isHome),
  }
  return {
    name: config.name,
    topics: config.topics.map(({ name }) => name),
    reads: (topic) => readsTopic(config, topic),
    sinkOptions,
    records: config.name.includes('{record}') ? records : undefined,
  }
}
