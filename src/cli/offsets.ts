import { loadConfig } from '../config/load.ts'
import { ISO_TIME, storeUrl } from '../config/schema/values.ts'
import { timeOf } from '../config/time.ts'
import { ConfigError, NeedsAttentionError } from '../core/errors.ts'
import type { PartitionFilter } from '../lake/target.ts'
import type { Place } from '../operations/offsets/destinations.ts'
import {
  type SetOffsetsOptions,
  type SetOffsetsReport,
  setOffsets,
  showOffsets,
} from '../operations/offsets/offsets.ts'
import type { DatasetMoves, OffsetMove } from '../operations/offsets/set-offsets.ts'
import type { DatasetOffsets } from '../operations/offsets/show-offsets.ts'
import { describeJumps } from './offset-jumps.ts'
import { optionOf } from './option.ts'
import type { GlobalOptions } from './program.ts'
import { alignColumns, describeSpans, plural, printResult } from './wording.ts'

type Options = GlobalOptions & PartitionFilter & { json?: boolean }

export async function showOffsetsCommand({ config: file, json, ...scope }: Options): Promise<void> {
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

type SetOptions = Options & Omit<SetOffsetsOptions, 'to' | 'apply'> & { to?: string; yes?: boolean }

export async function setOffsetsCommand({ config, json, yes, to, deltaTable, ...rest }: SetOptions): Promise<void> {
  const options = {
    ...rest,
    to: placeOf(to),
    deltaTable: optionOf(storeUrl(process.cwd()), deltaTable, '--delta-table'),
    apply: yes,
  }
  printResult(await setOffsets(await loadConfig(config), options), json, describeReport)
}

function placeOf(text: string | undefined): Place | undefined {
  if (text === undefined || text === 'earliest' || text === 'latest' || text === 'furthest') return text
  if (/^\d+$/.test(text)) return { offset: Number(text) }
  try {
    return { time: timeOf(text, '--to') as number }
  } catch {
    throw new ConfigError(
      `--to: must be earliest, latest, furthest, an offset, how long ago, such as "2h", or ${ISO_TIME}`,
    )
  }
}

function describeReport({ applied, datasets }: SetOffsetsReport): string[] {
  const count = datasets.flatMap(({ moves }) => moves).length
  const outcome = applied
    ? `Set ${plural(count, 'partition')}. A running daemon notices within 15 seconds.`
    : 'This is a preview. Add --yes to do it.'
  return [...datasets.flatMap(describeMoves), count > 0 ? outcome : 'Nothing to change.']
}

function describeMoves({ dataset, moves, unchanged, takeover }: DatasetMoves): string[] {
  const names = takeover?.remaining.map(({ topic, partition }) => `${topic}/${partition}`).join(', ')
  const lines = [
    ...moves.map(describeMove),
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

function describeMove({ topic, partition, from, to, epoch, skipped, repeated, expired, note }: OffsetMove): string {
  return [
    `${topic}/${partition}: ${from === null ? 'starts at' : `${from} ->`} ${to}${note ? `, ${NOTES[note]}` : ''}`,
    epoch > 0 && `epoch ${epoch}`,
    skipped && `SKIPS offsets ${describeSpans([skipped])}`,
    repeated && `offsets ${describeSpans([repeated])} LAND AGAIN, beside the rows that the table has of them`,
    expired && `offsets ${describeSpans([expired])} have EXPIRED, so it parks until that is accepted`,
  ]
    .filter(Boolean)
    .join('; ')
}
