import type { Config, DatasetConfig } from '../../config/load.ts'
import { readsTopic } from '../../config/routing.ts'
import { TOPIC_NAME } from '../../config/schema/dataset.ts'
import { ConfigError } from '../../core/errors.ts'
import { type Log, silentLog } from '../../core/log.ts'
import { loadDataset, loadShared } from '../../lake/dataset.ts'
import { selectDatasets } from '../../lake/tables.ts'
import { type IngestProgress, type IngestResult, ingestFiles } from './ingest-files.ts'

export interface IngestQuery {
  /** Avro container files. */
  paths: string[]
  /** Required if the config has several. */
  dataset?: string
  /** For a dataset with `{topic}` in its name: the topic whose table gets the records. */
  topic?: string
  /** Lands the records as they are, without the dataset's parser plugin. */
  bypassParser?: boolean
  log?: Log
  /** Asks for a clean stop: what is open is committed first. */
  signal?: AbortSignal
  onProgress?(progress: IngestProgress): void
}

/** Lands what a dataset lacks of each file. The result names the files that did not land in full, and why. */
export async function ingest(config: Config, query: IngestQuery): Promise<IngestResult> {
  const { paths, bypassParser, onProgress, log = silentLog, signal = new AbortController().signal } = query
  const dataset = chooseDataset(config, query.dataset)
  const topic = chooseTopic(dataset, query.topic)
  const sink = (await loadDataset(await loadShared(config, log), dataset)).sinkOptions(topic)
  const policyAttempts = dataset.failurePolicy.type === 'retry' ? dataset.failurePolicy.attempts : undefined
  return ingestFiles({ paths, sink, bypassParser, policyAttempts, signal, onProgress })
}

function chooseDataset(config: Config, name: string | undefined): DatasetConfig {
  const datasets = selectDatasets(config, name)
  if (datasets.length === 1) return datasets[0]
  throw new ConfigError(`--dataset: say which dataset gets the files: ${datasets.map(({ name }) => name).join(', ')}`)
}

/** A file's own name would give each file a table, so under `{topic}` the files join the table of a real topic. */
function chooseTopic(dataset: DatasetConfig, asked: string | undefined): string {
  const { name, topics } = dataset
  if (!name.includes('{topic}')) {
    if (asked === undefined) return ''
    throw new ConfigError(`--topic: applies only to a dataset with {topic} in its name, which ${name} has not`)
  }
  const topic = asked ?? (topics.length === 1 ? topics[0].name : undefined)
  if (topic === undefined)
    throw new ConfigError(`--topic: ${name} has a table for each topic; say whose gets the files`)
  if (TOPIC_NAME.test(topic) && readsTopic(dataset, topic)) return topic
  throw new ConfigError(`--topic: "${topic}" is not among the topics of the dataset ${name}`)
}
