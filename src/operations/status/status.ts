import type { Config } from '../../config/load.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, problemOf } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import type { PartitionFilter } from '../../lake/target.ts'
import { isChosen } from '../../lake/target.ts'
import { checkTopic, openTargets, type Scope, withBroker } from '../../lake/targets.ts'
import { type DatasetStatus, datasetStatus, type StatusOptions as Look } from './dataset-status.ts'

const DATASETS_AT_ONCE = 8

export interface StatusOptions extends Scope, PartitionFilter {
  /** False leaves Kafka out, as a config without that section does. */
  kafka?: boolean
  /** Milliseconds. A dataset whose oldest event yet to land is older, or of unknown age, is `lagging`. */
  maxLag?: number
  signal?: AbortSignal
}

export interface StatusReport {
  /** True only if every dataset is `ok`, and none is `lagging`. */
  ok: boolean
  /** The datasets that are beyond `maxLag`. */
  lagging: string[]
  /** Why Kafka could not be asked. The report then holds what the store knows. */
  kafkaError?: string
  datasets: DatasetStatus[]
}

/** How far each partition has come, and why it does not go on. It needs no running daemon, and writes nothing. */
export async function status(config: Config, options: StatusOptions = {}): Promise<StatusReport> {
  checkTopic(config, options)
  if (!(options.kafka ?? (config.kafka || options.broker))) {
    if (options.maxLag !== undefined) throw new ConfigError('--max-lag: the lag cannot be known without Kafka')
    return report(config, options)
  }
  return withBroker(config, options, async (broker) => {
    const kafka = await broker.partitions().then(
      (sources) => ({ sources }),
      (error) => ({ problem: problemOf(error) }),
    )
    return {
      ...(await report(config, options, kafka)),
      kafkaError: 'problem' in kafka ? kafka.problem.reason : undefined,
    }
  })
}

async function report(config: Config, options: StatusOptions, kafka?: Look['kafka']): Promise<StatusReport> {
  const { partition, maxLag } = options
  const sources = kafka && 'sources' in kafka ? kafka.sources : undefined
  const targets = await openTargets(config, options, sources)
  const datasets = await mapLimited(targets, DATASETS_AT_ONCE, (target) => datasetStatus(target, { ...options, kafka }))
  const isRead = ({ topic }: SourcePartition) => targets.some((target) => target.reads(topic))
  if (partition !== undefined && sources?.every((source) => !isChosen(options, source) || !isRead(source)))
    throw new ConfigError(`--partition: no partition ${partition} is read`)
  const isLagging = ({ lagSeconds, partitions, missingTopics, state }: DatasetStatus) =>
    maxLag !== undefined &&
    (lagSeconds === null
      ? state !== 'ok' || partitions.some(({ lag }) => lag)
      : lagSeconds * 1000 > maxLag || missingTopics.length > 0)
  const lagging = datasets.filter(isLagging).map(({ dataset }) => dataset)
  const isKafkaSilent = kafka !== undefined && !sources
  return {
    ok: !isKafkaSilent && lagging.length === 0 && datasets.every(({ state }) => state === 'ok'),
    lagging,
    datasets,
  }
}
