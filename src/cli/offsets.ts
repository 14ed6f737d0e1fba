import type { Command } from 'commander'
import { ConfigError, NeedsAttentionError } from '../core/errors.ts'
import type { PartitionName } from '../core/source.ts'
import type { Place } from '../operations/offsets/destinations.ts'
import type { Jumps } from '../operations/offsets/jumps.ts'
import type {
  DatasetMoves,
  OffsetMove,
  SetOffsetsOptions,
  SetOffsetsReport,
} from '../operations/offsets/set-offsets.ts'
import type { DatasetOffsets } from '../operations/offsets/show-offsets.ts'
import type { PartitionFilter } from '../operations/scope.ts'
import { type GlobalOptions, JSON_REPORT, loadConfig, optionOf, withPartitionFilter } from './options.ts'
import { alignColumns, describeSpans, plural, printResult } from './output.ts'

type Options = GlobalOptions & PartitionFilter & { json?: boolean }

export function declareOffsets(program: Command): void {
  const offsets = program.command('offsets').description('show or set where partitions are read from')
  withPartitionFilter(offsets.command('show'))
    .description("show each partition's runs of reading, and the gaps between them")
    .option(...JSON_REPORT)
    .action((_, command) => showOffsetsCommand(command.optsWithGlobals()))
  withPartitionFilter(offsets.command('set'))
    .description('accept a gap or a recreated topic, rewind, or take over from another reader')
    .option('--to <place>', 'earliest, latest, furthest, an offset, an ISO time, or how long ago, as in 2h')
    .option('--from-group <group>', 'where this consumer group has committed')
    .option('--from-delta-app <app>', 'behind what this app of kafka-delta-ingest has written')
    .option('--delta-table <url>', "the table that the app wrote to, if not the dataset's own")
    .option('--if-lost', 'only partitions whose offset is no longer in the log')
    .option('--allow-doubles', 'rewind even where old rows cannot be replaced, and so stay beside the new')
    .option('--allow-unsearched', 'rewind over offsets that were never read, and so escaped an erase')
    .option('--yes', 'do it; without this, it is a preview')
    .option(...JSON_REPORT)
    .action((_, command) => setOffsetsCommand(command.optsWithGlobals()))
}

async function showOffsetsCommand({ config: file, json, ...scope }: Options): Promise<void> {
  const { showOffsets } = await import('../operations/offsets/show-offsets.ts')
  const config = await loadConfig(file)
  const report = await showOffsets(config, scope)
  printResult(report, json, ({ datasets }) =>
    datasets.length > 0
      ? datasets.flatMap((each) => describeOffsets(each, scope))
      : [`No tables in ${config.store.url} yet`],
  )
  const problems = report.datasets.flatMap(({ problem }) => problem ?? [])
  if (problems.length > 0)
    throw new NeedsAttentionError(problems.map(({ reason }) => reason).join('\n'), { remedy: problems[0].remedy })
}

function describeOffsets(
  { dataset, version, partitions, problem }: DatasetOffsets,
  { partition }: PartitionFilter,
): string[] {
  if (problem) return [`${dataset}: cannot be read`]
  if (partitions.length === 0)
    return [`${dataset}: no offsets${partition === undefined ? '' : ` of a partition ${partition}`}`]
  const header = ['PARTITION', 'EPOCH', 'START', 'NEXT', 'EVENTS', 'TOPIC ID']
  const rows = partitions.flatMap(({ topic, partition, epochs }) =>
    epochs.map((each) =>
      [`${topic}/${partition}`, each.epoch, each.start, each.next, each.events, each.topicId].map(String),
    ),
  )
  const notes = partitions.flatMap(describeJumps)
  return [
    `${dataset}: version ${version}`,
    ...[...alignColumns([header, ...rows]), ...notes].map((line) => `  ${line}`),
  ]
}

export const describeJumps = ({ topic, partition, gaps, overlaps }: PartitionName & Jumps): string[] => [
  ...(gaps.length > 0 ? [`${topic}/${partition}: accepted gap ${describeSpans(gaps)}`] : []),
  ...(overlaps.length > 0 ? [`${topic}/${partition}: read in more than one epoch: ${describeSpans(overlaps)}`] : []),
]

type SetOptions = Options & Omit<SetOffsetsOptions, 'to' | 'apply'> & { to?: string; yes?: boolean }

async function setOffsetsCommand({ config, json, yes, to, deltaTable, ...rest }: SetOptions): Promise<void> {
  const { storeUrl } = await import('../config/schema/values.ts')
  const { setOffsets } = await import('../operations/offsets/set-offsets.ts')
  const options = {
    ...rest,
    to: await placeOf(to),
    deltaTable: optionOf(storeUrl(process.cwd()), deltaTable, '--delta-table'),
    apply: yes,
  }
  printResult(await setOffsets(await loadConfig(config), options), json, describeReport)
}

async function placeOf(text: string | undefined): Promise<Place | undefined> {
  if (text === undefined || text === 'earliest' || text === 'latest' || text === 'furthest') return text
  if (/^\d+$/.test(text)) return { offset: Number(text) }
  const { ISO_TIME, readTime } = await import('../config/schema/values.ts')
  const time = readTime(text)
  if (time !== undefined) return { time }
  throw new ConfigError(
    `--to: must be earliest, latest, furthest, an offset, how long ago, such as "2h", or ${ISO_TIME}`,
  )
}

function describeReport({ applied, datasets }: SetOffsetsReport): string[] {
  const count = datasets.flatMap(({ moves }) => moves).length
  const outcome = applied
    ? `Set ${plural(count, 'partition')}. A running daemon notices within 15 seconds.`
    : 'This is a preview. Add --yes to do it.'
  return [...datasets.flatMap(describeMoves), count > 0 ? outcome : 'Nothing to change.']
}

function describeMoves({ dataset, moves, unchanged, keepsOldCopies, outdated, takeover }: DatasetMoves): string[] {
  const names = takeover?.remaining.map(({ topic, partition }) => `${topic}/${partition}`).join(', ')
  const lines = [
    ...moves.map((move) => describeMove(move, !keepsOldCopies)),
    keepsOldCopies && `the old rows and letters stay, as ${keepsOldCopies}`,
    !keepsOldCopies && moves.some(({ repeated }) => repeated) && 'an event that now fails keeps its row, if it has one',
    outdated && `the current table ${outdated} will be STALE, as it lacks any change that was never read`,
    unchanged.length > 0 && `${plural(unchanged.length, 'partition')} unchanged`,
    takeover && `the table keeps its ${plural(takeover.rows, 'row')} from before Sluice`,
    names && `the dataset stays parked until these have a start too: ${names}`,
  ]
  return [`${dataset}:`, ...lines.flatMap((line) => (line ? `  ${line}` : []))]
}

const NOTES = {
  recreated: 'of the recreated topic',
  truncated: 'of the log that was cut short',
  'no-offset': 'its earliest, as the last reader left no offset for it',
  'start-from': 'by startFrom, which applies to a whole topic at once',
}

function describeMove(move: OffsetMove, replaces: boolean): string {
  const { topic, partition, from, to, epoch, skipped, repeated, unread, expired, note } = move
  return [
    `${topic}/${partition}: ${from === null ? 'starts at' : `${from} ->`} ${to}${note ? `, ${NOTES[note]}` : ''}`,
    epoch > 0 && `epoch ${epoch}`,
    skipped && `SKIPS offsets ${describeSpans([skipped])}`,
    repeated &&
      `offsets ${describeSpans([repeated])} LAND AGAIN, ${replaces ? 'in place of' : 'beside'} the rows that the table has of them`,
    unread && `offsets ${describeSpans(unread)} land for the first time`,
    expired && `offsets ${describeSpans([expired])} have EXPIRED, so it parks until that is accepted`,
  ]
    .filter(Boolean)
    .join('; ')
}
