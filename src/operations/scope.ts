import type { Config } from '../config/load.ts'
import { suggest } from '../config/problems.ts'
import { readsTopic } from '../config/routing.ts'
import { ConfigError } from '../core/errors.ts'
import { type Log, silentLog } from '../core/log.ts'
import type { PartitionName, SourcePartition } from '../core/source.ts'
import { kafkaSource } from '../lake/kafka.ts'
import type { Lake } from '../lake/lake.ts'

/** What every operation on tables takes. */
export interface Selection {
  /** Only this dataset, by the name that the config gives it or by that of one of its tables. */
  dataset?: string
  /** Default: none. */
  log?: Log
}

/** What every operation takes that can change something for good. */
export interface Applying {
  /** Without it, nothing is changed and the result is a preview. */
  apply?: boolean
}

/** What every operation takes that asks Kafka. */
export interface Scope extends Selection {
  /** In place of the config's Kafka. */
  broker?: Broker
}

/** Kafka from outside the consumer group. */
export interface Broker {
  partitions(): Promise<SourcePartition[]>
  groupOffsets?(group: string): Promise<{ topic: string; partition: number; offset: number }[]>
}

export type PartitionFilter = Partial<PartitionName>

/** Inclusive, as decimal text. */
export interface OffsetSpan {
  first: string
  last: string
}

export const PARALLEL_PARTITIONS = 16

/** From `start` up to `end`; nothing if that is empty. */
export const spanOf = (start: number, end: number): OffsetSpan | undefined =>
  start < end ? { first: String(start), last: String(end - 1) } : undefined

export const isChosen = (filter: PartitionFilter, { topic, partition }: PartitionFilter) =>
  (filter.topic ?? topic) === topic && (filter.partition ?? partition) === partition

export const topicsOf = (partitions: PartitionName[] = []) => [...new Set(partitions.map(({ topic }) => topic))]

/** A misspelt topic must not pass for one with nothing to report. */
export function checkTopic({ datasets }: Config, { topic }: PartitionFilter): void {
  if (topic === undefined || datasets.some((dataset) => readsTopic(dataset, topic))) return
  const named = datasets.flatMap(({ topics }) => topics.map(({ name }) => name))
  throw new ConfigError(`--topic: no dataset reads "${topic}"${named.length > 0 ? `; ${suggest(topic, named)}` : ''}`)
}

/** The datasets that read a partition which the filter leaves, each with all of its partitions. There must be one. */
export async function chooseDatasets(lake: Lake, scope: Scope & PartitionFilter, broker: Broker) {
  const all = await broker.partitions()
  const datasets = await lake.datasets(scope.dataset, topicsOf(all))
  const read = datasets.map((dataset) => ({ dataset, sources: all.filter(({ topic }) => dataset.reads(topic)) }))
  const chosen = read.filter(({ sources }) => sources.some((source) => isChosen(scope, source)))
  if (chosen.length > 0) return chosen
  const topics = topicsOf(read.flatMap(({ sources }) => sources))
  if (topics.length === 0) {
    const named = datasets.flatMap((dataset) => dataset.topics).join(', ')
    throw new ConfigError(`Kafka has none of the topics of ${scope.dataset ?? 'the config'}${named && `: ${named}`}`)
  }
  if (scope.topic !== undefined && !topics.includes(scope.topic))
    throw new ConfigError(`--topic: no such topic is read; ${suggest(scope.topic, topics)}`)
  throw new ConfigError(`--partition: no partition ${scope.partition} is read`)
}

/** Lends the config's Kafka, from outside the consumer group. */
export async function withBroker<T>(lake: Lake, scope: Scope, work: (broker: Broker) => Promise<T>): Promise<T> {
  if (scope.broker) return work(scope.broker)
  const { datasets } = lake.config
  const named = datasets.filter(({ name }) => name === scope.dataset)
  // What goes wrong is in the result or the error, so the client has nothing to log.
  const source = await kafkaSource(lake.with({ log: silentLog }), named.length > 0 ? named : datasets)
  try {
    return await work(source)
  } finally {
    await source.stop()
  }
}
