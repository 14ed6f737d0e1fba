import { type Config, type DatasetConfig, policyAttemptsOf } from '../../config/load.ts'
import { readsTopic } from '../../config/routing.ts'
import { TOPIC_NAME } from '../../config/schema/dataset.ts'
import { ConfigError } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import type { SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { type Dataset, openLake } from '../../lake/lake.ts'
import { selectDatasets } from '../../lake/tables.ts'
import { runToEnd } from '../../sink/finite-run.ts'
import type { SinkOptions } from '../../sink/options.ts'
import { type ContainerFile, scanFiles } from '../../sources/files/container-file.ts'
import { FilePartition, ReadingRoom, type Stretch } from '../../sources/files/file-partition.ts'
import type { Position, Tallies } from '../../table/positions.ts'
import { finishMerges, type Unmerged } from '../../tasks/keep-current.ts'
import { TaskWidener } from '../../tasks/widen/widener.ts'
import { claimFiles, filePositions } from './file-claims.ts'

export interface IngestQuery {
  /** Avro container files, or JSON Lines. */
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
  /** Is called a few times a second. */
  onProgress?(progress: IngestProgress): void
}

/** Files are read twice: to identify them, and to land them. The total is known only the second time. */
export type IngestProgress = { phase: 'scanning'; bytes: number } | { phase: 'landing'; bytes: number; total: number }

/** What the table gained while the job ran. */
export interface IngestCounts {
  rows: number
  letters: number
  discarded: number
  skipped: number
}

export interface IngestedFile extends IngestCounts {
  path: string
  /** Its `_topic`. */
  topic: string
  sha256: string
  bytes: number
  /** The records before this position belong to a shorter file, from which it grew. */
  start: number
  status: 'landed' | 'already landed' | 'incomplete'
  /** The blocks that this run could not read. Each is one letter, whatever number of records it held. */
  unreadable?: FilePartition['unreadable']
}

export interface IngestProblem {
  /** Absent if the whole dataset is held up. */
  path?: string
  code: string
  message: string
}

export interface IngestResult extends IngestCounts {
  dataset: string
  files: IngestedFile[]
  /** The paths that were passed over, as their files have no bytes. */
  empty: string[]
  problems: IngestProblem[]
  /** Set if the current table lacks what has landed. */
  unmerged?: Unmerged[]
}

type Positions = Map<string, Position>

/** This many files can share a commit. */
const FILES_AT_ONCE = 1000
const PROGRESS_INTERVAL = 200

/** Lands what a dataset lacks of each file. The result names the files that did not land in full, and why. */
export async function ingest(config: Config, query: IngestQuery): Promise<IngestResult> {
  const entry = chooseDataset(config, query.dataset)
  const topic = chooseTopic(entry, query.topic)
  const dataset = (await openLake(config, { log: query.log })).dataset(entry, topic)
  const result = await ingestFiles(dataset, await dataset.sinkOptions(), query)
  return { ...result, ...(await finishMerges([dataset], query.signal)) }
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

/** Lands what the table lacks of each file. Throws a `ConfigError`, before anything lands, if one cannot be read. */
export async function ingestFiles(dataset: Dataset, sink: SinkOptions, query: IngestQuery): Promise<IngestResult> {
  const { paths, bypassParser, onProgress, signal = new AbortController().signal } = query
  const { parser } = sink.rows
  if (parser && typeof parser.parseFileRecord !== 'function' && !bypassParser)
    throw new ConfigError(
      `${sink.name} has a parser plugin that takes no files, so whatever it hides or checks would land as it is. ` +
        'Give the plugin a parseFileRecord method, or add --bypass-parser',
    )
  let scanned = 0
  let progress = (): IngestProgress => ({ phase: 'scanning', bytes: scanned })
  const ticker = onProgress && setInterval(() => onProgress(progress()), PROGRESS_INTERVAL)
  try {
    const files = await scanFiles(paths, {
      takesJson: sink.rows.takesJson,
      signal,
      onRead: (bytes) => (scanned += bytes),
    })
    const firsts = new Map<string, ContainerFile>()
    for (const file of files) if (!firsts.has(file.sha256)) firsts.set(file.sha256, file)
    const table = await dataset.open(sink.log)
    table.assertWritable()
    const before = filePositions(table)
    const stretches = await claimFiles(table, [...firsts.values()])
    const stretchesOf = new Map([...firsts.keys()].map((sha256) => [sha256, [] as Stretch[]]))
    for (const stretch of stretches.values()) stretchesOf.get(stretch.file.sha256)?.push(stretch)

    const room = new ReadingRoom()
    const partitions = [...stretchesOf.values()]
      .flat()
      .filter((stretch) => !isComplete(stretch, before))
      .map((stretch) => new FilePartition(stretch, room))
    const total = sumOf(partitions, ({ file }) => file.stats.size)
    progress = () => ({ phase: 'landing', bytes: sumOf(partitions, ({ bytesRead }) => bytesRead), total })
    const policyAttempts = policyAttemptsOf(dataset.config)
    const widener = new TaskWidener(dataset)
    const rows = { ...sink.rows, widener, ...(bypassParser && { parser: undefined }) }
    const rounds = Array.from({ length: Math.ceil(partitions.length / FILES_AT_ONCE) }, (_, round) =>
      partitions.slice(round * FILES_AT_ONCE, (round + 1) * FILES_AT_ONCE),
    )
    const until = (partition: SourcePartition) => (partition as FilePartition).stretch.end
    const parked = await runToEnd({ ...sink, rows }, { rounds, until, policyAttempts, signal }).finally(() =>
      widener.stop(),
    )
    const problems = parked.map(({ source, hold }) => {
      return { path: (source as FilePartition | undefined)?.file.path, code: hold.code, message: hold.error }
    })

    // A store that has failed the job must not also hide why.
    await table.refresh().catch((error) => problems.length > 0 || Promise.reject(error))
    const after = filePositions(table)
    const unreadable = new Map(partitions.filter((each) => each.unreadable).map((each) => [each.file, each.unreadable]))
    const outcomes = files.map((file) => {
      const from = firsts.get(file.sha256) === file ? before : after
      const outcome = outcomeOf(file, stretchesOf.get(file.sha256) as Stretch[], from, after)
      return { ...outcome, unreadable: unreadable.get(file) }
    })
    const all = (count: keyof IngestCounts) => sumOf(outcomes, (outcome) => outcome[count])
    const counts = { rows: all('rows'), letters: all('letters'), discarded: all('discarded'), skipped: all('skipped') }
    const read = new Set(files.map(({ path }) => path))
    const empty = paths.filter((path) => !read.has(path))
    return { dataset: sink.name, ...counts, files: outcomes, empty, problems }
  } finally {
    clearInterval(ticker)
  }
}

/** The first of the stretches is the file's own. */
function outcomeOf(file: ContainerFile, stretches: Stretch[], before: Positions, after: Positions): IngestedFile {
  const count = (positions: Positions, tally: keyof Tallies) =>
    sumOf(stretches, ({ topicId }) => positions.get(topicId)?.tallies[tally] ?? 0)
  const gain = (tally: keyof Tallies) => count(after, tally) - count(before, tally)
  const [letters, discarded, skipped] = [gain('letters'), gain('discarded'), gain('skipped')]
  const isWhole = (positions: Positions) => stretches.every((stretch) => isComplete(stretch, positions))
  const status = !isWhole(after)
    ? 'incomplete'
    : before.has(file.sha256) && isWhole(before)
      ? 'already landed'
      : 'landed'
  const [{ topic, start }] = stretches
  const { path, sha256, stats } = file
  return {
    path,
    topic,
    sha256,
    bytes: stats.size,
    start,
    status,
    rows: gain('events') - letters - discarded - skipped,
    letters,
    discarded,
    skipped,
  }
}

const isComplete = ({ topicId, start, end }: Stretch, positions: Positions) =>
  (positions.get(topicId)?.next ?? start) >= end
