import type { Config } from '../config/load.ts'
import { suggest } from '../config/problems.ts'
import { homeTableName, readsTopic, recordTableName, topicOfTable } from '../config/routing.ts'
import { systemClock as clock } from '../core/clock.ts'
import { ConfigError } from '../core/errors.ts'
import { type Log, silentLog } from '../core/log.ts'
import type { PartitionName } from '../core/source.ts'
import { openStore } from '../store/open.ts'
import { kafkaSource } from './kafka-source.ts'
import { externalStore } from './letter-store.ts'
import { type ConfiguredTable, listTables } from './tables.ts'
import { type Broker, isChosen, type PartitionFilter, type Target } from './target.ts'

/** What every operation on offsets takes. */
export interface Scope {
  /** Only this dataset, by the name that the config gives it or by that of one of its tables. */
  dataset?: string
  /** Default: none. */
  log?: Log
  /** In place of the config's Kafka. */
  broker?: Broker
}

/** The home tables in the scope. `sources`, the partitions that exist, add the tables that a pattern has yet to create. */
export async function openTargets(config: Config, { dataset, log = silentLog }: Scope, sources: PartitionName[] = []) {
  const topics = [...new Set(sources.map(({ topic }) => topic))]
  const store = await openStore(config.store.url, config.store)
  const homes = new Map<string, ConfiguredTable>()
  for (const table of await listTables(config, store, dataset, topics)) homes.set(table.home, table)
  const targets: Target[] = []
  for (const [name, { dataset }] of homes) {
    const isOwn = (topic: string) => homeTableName(dataset.name, topic) === name
    const records = {
      list: async () =>
        (await listTables(config, store, dataset.name))
          .filter(({ isHome, home }) => !isHome && home === name)
          .map((table) => store.child(table.name)),
      storeOf: (record: string) =>
        store.child(recordTableName(dataset.name, topicOfTable(dataset, name) ?? '', record)),
    }
    targets.push({
      name,
      store: store.child(name),
      letterStore: await externalStore(config, dataset),
      topics: dataset.topics.map((topic) => topic.name).filter(isOwn),
      hasPattern: !!dataset.topicPattern && !dataset.name.includes('{topic}'),
      reads: (topic) => readsTopic(dataset, topic) && isOwn(topic),
      startFrom: dataset.startFrom,
      maxAge: dataset.batch.maxAge,
      shape: async () =>
        (await import('./dataset.ts')).loadShape(dataset, `datasets[${config.datasets.indexOf(dataset)}]`),
      records: dataset.name.includes('{record}') ? records : undefined,
      clock,
      log,
    })
  }
  return targets
}

/** A misspelt topic must not pass for one with nothing to report. */
export function checkTopic({ datasets }: Config, { topic }: PartitionFilter): void {
  if (topic === undefined || datasets.some((dataset) => readsTopic(dataset, topic))) return
  const named = datasets.flatMap(({ topics }) => topics.map(({ name }) => name))
  throw new ConfigError(`--topic: no dataset reads "${topic}"${named.length > 0 ? `; ${suggest(topic, named)}` : ''}`)
}

/** The tables that read a partition which the filter leaves, each with all of its partitions. There must be one. */
export async function chooseTargets(config: Config, scope: Scope & PartitionFilter, broker: Broker) {
  const all = await broker.partitions()
  const targets = await openTargets(config, scope, all)
  const read = targets.map((target) => ({ target, sources: all.filter(({ topic }) => target.reads(topic)) }))
  const chosen = read.filter(({ sources }) => sources.some((source) => isChosen(scope, source)))
  if (chosen.length > 0) return chosen
  const topics = [...new Set(read.flatMap(({ sources }) => sources.map(({ topic }) => topic)))]
  if (topics.length === 0) throw new ConfigError(`Kafka has none of the topics of ${scope.dataset ?? 'the config'}`)
  if (scope.topic !== undefined && !topics.includes(scope.topic))
    throw new ConfigError(`--topic: no such topic is read; ${suggest(scope.topic, topics)}`)
  throw new ConfigError(`--partition: no partition ${scope.partition} is read`)
}

/** Lends the config's Kafka, from outside the consumer group. */
export async function withBroker<T>(config: Config, scope: Scope, work: (broker: Broker) => Promise<T>): Promise<T> {
  if (scope.broker) return work(scope.broker)
  const named = config.datasets.filter(({ name }) => name === scope.dataset)
  // What goes wrong is in the result or the error, so the client has nothing to log.
  const source = await kafkaSource(config, named.length > 0 ? named : config.datasets, silentLog)
  try {
    return await work(source)
  } finally {
    await source.stop()
  }
}
