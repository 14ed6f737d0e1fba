import type { Config } from '../config/load.ts'
import { mapLimited } from '../core/concurrency.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import { type DatasetStatus, datasetStatus, type StatusOptions as Look } from '../jobs/status.ts'
import type { PartitionFilter } from '../jobs/target.ts'
import { checkTopic, openTargets, type Scope, withBroker } from './targets.ts'

const DATASETS_AT_ONCE = 8

export interface StatusOptions extends Scope, PartitionFilter {
  /** False leaves Kafka out, as a config without that section does. */
  kafka?: boolean
  signal?: AbortSignal
}

export interface StatusReport {
  /** False if anything is parked. */
  ok: boolean
  /** Why Kafka could not be asked. The report then holds what the store knows. */
  kafkaError?: string
  datasets: DatasetStatus[]
}

/** How far each partition has come, and why it does not go on. It needs no running daemon, and writes nothing. */
export async function status(config: Config, options: StatusOptions = {}): Promise<StatusReport> {
  checkTopic(config, options)
  if (!(options.kafka ?? (config.kafka || options.broker))) return report(config, options)
  return withBroker(config, options, async (broker) => {
    const sources = await broker.partitions().catch(messageOf)
    if (typeof sources === 'string') return { ...(await report(config, options)), kafkaError: sources }
    return report(config, options, { sources })
  })
}

async function report(config: Config, options: StatusOptions, kafka?: Look['kafka']): Promise<StatusReport> {
  const targets = await openTargets(config, options, kafka?.sources)
  const datasets = await mapLimited(targets, DATASETS_AT_ONCE, (target) => datasetStatus(target, { ...options, kafka }))
  const { partition } = options
  if (kafka && partition !== undefined && datasets.every(({ partitions }) => partitions.length === 0))
    throw new ConfigError(`--partition: no partition ${partition} is read`)
  return { ok: datasets.every(({ state }) => state !== 'parked'), datasets }
}
