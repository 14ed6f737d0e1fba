import type { Command } from 'commander'
import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, SluiceError } from '../core/errors.ts'
import type { IngestCounts, IngestedFile, IngestProgress, IngestResult } from '../operations/ingest/ingest.ts'
import { limitHeapGrowth, untilStopped } from './long-work.ts'
import { type GlobalOptions, loadConfig } from './options.ts'
import { plural, printResult, throwIfUnmerged, withProgress } from './output.ts'

type IngestCommandOptions = GlobalOptions & { topic?: string; bypassParser?: boolean; json?: boolean }

/** Failures of a service, not of the data. */
const FAILURES = ['STORE_FAILED', 'SOURCE_FAILED'] as const

export function declareIngest(program: Command): void {
  program
    .command('ingest')
    .description('land Avro container files or JSON Lines, each once however often it is given')
    .argument('<file...>', 'the .avro or .jsonl files')
    .option('--topic <topic>', "for a dataset named with {topic}: the topic whose table gets the files' records")
    .option('--bypass-parser', "land the records as they are, without the dataset's parser plugin")
    .option('--json', 'print the summary as JSON')
    .action((files, _, command) => ingestCommand(files, command.optsWithGlobals()))
}

async function ingestCommand(paths: string[], options: IngestCommandOptions): Promise<void> {
  const { ingest } = await import('../operations/ingest/ingest.ts')
  const { commandLogger, createLogger } = await import('./logger.ts')
  limitHeapGrowth()
  const config = await loadConfig(options.config)
  // On a terminal, the progress line takes the place of a log line for each commit.
  const log = process.stderr.isTTY ? commandLogger(config) : createLogger(config.log.level)
  const result = await withProgress((show) => {
    const onProgress = show && ((progress: IngestProgress) => show(describeProgress(progress)))
    return untilStopped(config.shutdownTimeout, log, (signal) =>
      ingest(config, { ...options, paths, log, signal, onProgress }),
    )
  })
  printResult(result, options.json, summary)
  throwIfIncomplete(result)
  throwIfUnmerged(result)
}

function describeProgress(progress: IngestProgress): string {
  const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`
  return progress.phase === 'scanning'
    ? `Identifying files: ${megabytes(progress.bytes)}`
    : `Landing: ${megabytes(progress.bytes)} of ${megabytes(progress.total)}`
}

function describe({ rows, letters, discarded, skipped }: IngestCounts): string {
  const others = Object.entries({ discarded, skipped }).filter(([, count]) => count > 0)
  const lost = others.map(([fate, count]) => `, ${count.toLocaleString('en')} ${fate}`).join('')
  return `${plural(rows, 'row')}, ${plural(letters, 'dead letter')}${lost}`
}

function describeFile(file: IngestedFile): string[] {
  const { path, status, topic, start, letters, unreadable } = file
  if (status === 'already landed') return [`${path}: already landed, as ${topic}`]
  const grown = start > 0 ? ` (it has grown from an earlier file of ${plural(start, 'record')})` : ''
  const outcome = `${path}: ${status} as ${topic}: ${describe(file)}${grown}`
  if (!unreadable) return [outcome]
  const { code, message, blocks } = unreadable
  const kept =
    letters > 0 ? ` ${blocks > 1 ? 'Each' : 'Its'} dead letter holds a whole block of records, not one record.` : ''
  return [
    outcome,
    `  ${code === 'MALFORMED_BODY' ? 'The file is truncated or damaged' : 'The file passes a limit'}: ${message}`,
    `  The records of ${plural(blocks, 'block')} did not land.${kept}`,
  ]
}

function summary(result: IngestResult): string[] {
  const { dataset, files, letters } = result
  const old = files.filter(({ status }) => status === 'already landed').length
  return [
    ...files.flatMap(describeFile),
    ...result.empty.map((path) => `${path}: passed over, as it is empty`),
    `${dataset} gained ${describe(result)} from ${plural(files.length - old, 'file')}${old > 0 ? `; ${old.toLocaleString('en')} had already landed` : ''}.`,
    ...(letters > 0 ? [`To see the letters: ${commandLine`dlq list --dataset ${dataset}`}`] : []),
  ]
}

function throwIfIncomplete({ dataset, files, problems }: IngestResult): void {
  const left = files.filter(({ status }) => status === 'incomplete').length
  if (left === 0) return
  const message = [
    ...problems.map(({ path, message }) => `${path ?? `dataset ${dataset}`} is parked: ${message}`),
    `${plural(left, 'file')} did not land in full; the same command goes on where this one ended`,
  ].join('\n')
  const failure = FAILURES.find((each) => problems.some(({ code }) => code === each))
  if (problems.length > 0 && !failure) throw new NeedsAttentionError(message)
  // Without a problem, the command was stopped before the files' end.
  throw new SluiceError(failure ?? 'SOURCE_FAILED', message)
}
