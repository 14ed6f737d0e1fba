import type { Command } from 'commander'
import { roughly } from '../core/clock.ts'
import { NeedsAttentionError, type Problem, remedyLead, SluiceError } from '../core/errors.ts'
import type { PartitionFilter } from '../operations/scope.ts'
import type { CurrentStatus } from '../operations/status/current-status.ts'
import type { HoldStatus } from '../operations/status/standing.ts'
import type { Completeness, DatasetStatus, PartitionStatus } from '../operations/status/status.ts'
import { type GlobalOptions, JSON_REPORT, loadConfig, optionOf, withPartitionFilter } from './options.ts'
import { alignColumns, plural, printResult } from './output.ts'

const ATTEMPTS_SHOWN = 3
const FAILED_LOOKS: unknown[] = ['STORE_FAILED', 'INTERNAL']

type Options = GlobalOptions & PartitionFilter & { kafka: boolean; maxLag?: string; json?: boolean }

export function declareStatus(program: Command): void {
  withPartitionFilter(program.command('status'))
    .description(
      "show each partition's offset, lag, complete time and letters, and why it waits, is stalled or is parked",
    )
    .option('--max-lag <duration>', 'exit with 3 if an event has waited longer than this, as in 15m')
    .option('--no-kafka', 'only what the store knows')
    .option(...JSON_REPORT)
    .action((_, command) => statusCommand(command.optsWithGlobals()))
}

async function statusCommand({ config: file, json, kafka, ...options }: Options): Promise<void> {
  const { durationOrZero } = await import('../config/schema/values.ts')
  const { status } = await import('../operations/status/status.ts')
  const maxLag = optionOf(durationOrZero, options.maxLag, '--max-lag')
  const config = await loadConfig(file)
  const report = await status(config, { ...options, maxLag, kafka: kafka && undefined })
  const { datasets, lagging } = report
  const isUnchecked = !kafka && config.kafka !== undefined
  printResult(report, json, () =>
    datasets.length > 0
      ? [...datasets.flatMap((each) => describeDataset(each, isUnchecked)), ...legendFor(datasets)]
      : [`No tables in ${config.store.url} yet`],
  )

  const error = report.kafkaError ?? datasets.flatMap(({ partitions }) => partitions).find(({ error }) => error)?.error
  const unknown = error ? [`the lag is not known, as Kafka did not answer: ${error}`] : []
  const parked = datasets.filter(({ state }) => state === 'parked').map(({ dataset }) => dataset)
  const stale = datasets.flatMap(({ current }) => (current?.problem?.code === 'STALE_KEYS' ? current.table : []))
  const attention = [
    ...(parked.length > 0 ? [`work is parked in ${parked.join(', ')}`] : []),
    ...stale.map((table) => `the current table ${table} is stale`),
    ...(lagging.length > 0 && !error ? [`not within --max-lag ${options.maxLag}: ${lagging.join(', ')}`] : []),
  ]
  if (attention.length > 0) throw new NeedsAttentionError([...attention, ...unknown].join('\n'))
  if (error) throw new SluiceError('SOURCE_FAILED', unknown[0])
  const unopened = datasets.find(({ version, problem }) => version < 0 && FAILED_LOOKS.includes(problem?.code))
  if (unopened?.problem) throw new SluiceError(unopened.problem.code, `${unopened.dataset}: ${unopened.problem.reason}`)
}

const legendFor = (datasets: DatasetStatus[]) =>
  datasets.some(({ partitions }) => partitions.length > 0)
    ? [
        "LEVEL is the topic's priority in the daemons' fair queue: 0 is served most, and a busy topic moves to a higher number.",
      ]
    : []

function describeDataset(status: DatasetStatus, isUnchecked: boolean): string[] {
  const { dataset, state, lag, completeThrough, lastCommitAt, letters, hold, problem, partitions } = status
  const summary = [
    state === 'parked' ? 'PARKED' : state,
    isUnchecked && 'lag not checked',
    lag !== null && `lag ${lag.toLocaleString('en-US')}`,
    completeThrough && `complete through ${timeOf(status)}`,
    status.isUnread || (status.isUncounted ? 'letters not counted' : plural(letters, 'letter')),
    status.skipped && `${status.skipped.toLocaleString('en-US')} skipped`,
    lastCommitAt ? `last commit ${lastCommitAt}` : status.isUnread || status.version >= 0 || 'no commit yet',
  ]
  const header = ['PARTITION', 'OFFSET', 'LAG', 'COMPLETE THROUGH', 'LETTERS', 'LEVEL', 'STATE']
  const details = [
    ...(partitions.length > 0 ? alignColumns([header, ...partitions.map(rowOf)]) : []),
    ...describeHold('the dataset', hold),
    ...partitions.flatMap(({ topic, partition, hold }) => describeHold(`${topic}/${partition}`, hold)),
    ...(problem && !partitions.some((each) => each.problem === problem) ? describeProblem('', problem) : []),
    ...(problem?.code === 'TOPIC_MISSING'
      ? []
      : status.missingTopics.map((topic) => `the topic ${topic} does not exist`)),
    ...describePartitionProblems(partitions),
    ...(status.current ? describeCurrent(status.current) : []),
  ]
  const facts = summary.filter((fact) => typeof fact === 'string')
  return [`${dataset}: ${facts.join(', ')}`, ...details.map((line) => `  ${line}`)]
}

function describeCurrent({ table, state, lagSeconds, lastCommitAt, hold, problem }: CurrentStatus): string[] {
  const lag = lagSeconds === null ? 'behind' : lagSeconds > 0 ? `${roughly(lagSeconds * 1000)} behind` : 'up to date'
  const summary = [
    state === 'parked' ? 'PARKED' : state,
    lag,
    lastCommitAt ? `last merge ${lastCommitAt}` : 'no merge yet',
  ]
  const details = [...describeHold('the merge', hold), ...(problem ? describeProblem('', problem) : [])]
  return [`current table ${table}: ${summary.join(', ')}`, ...details.map((line) => `  ${line}`)]
}

/** Partitions with the same problem share its lines. */
function describePartitionProblems(partitions: PartitionStatus[]): string[] {
  const groups = new Map<string, { problem: Problem; names: string[] }>()
  for (const { topic, partition, problem } of partitions) {
    if (!problem) continue
    const group = groups.get(problem.reason) ?? { problem, names: [] }
    groups.set(problem.reason, group)
    group.names.push(`${topic}/${partition}`)
  }
  return [...groups.values()].flatMap(({ problem, names: [first, ...others] }) =>
    describeProblem(`${first}${others.length > 0 ? ` and ${others.length} more` : ''}, `, problem),
  )
}

const describeProblem = (subject: string, { code, reason, remedy }: Problem) => [
  `${subject}${code}: ${reason}`,
  ...(remedy ? [`  try: ${remedy}`] : []),
]

function rowOf(status: PartitionStatus): string[] {
  const { topic, partition, epoch, offset, lag, letters, level, state } = status
  const name = `${topic}/${partition}${epoch === 0 ? '' : `@${epoch}`}`
  return [name, offset, lag, timeOf(status), letters, level, state].map((cell) => String(cell ?? '-'))
}

const timeOf = ({ completeThrough, isEstimate }: Completeness) =>
  completeThrough && `${isEstimate ? 'about ' : ''}${completeThrough}`

function describeHold(subject: string, hold: HoldStatus | null): string[] {
  if (!hold) return []
  const { code, reason, retryAt, attempts, remedy } = hold
  const count = attempts.length > 0 ? ` after ${plural(attempts[attempts.length - 1].number, 'attempt')}` : ''
  return [
    `${subject} ${retryAt ? `waits until ${retryAt}` : 'is parked'}${count}, ${code}: ${reason}`,
    ...attempts
      .slice(-ATTEMPTS_SHOWN)
      .map(({ number, finishedAt, node, offset, error }) =>
        [
          `  attempt ${number} at ${finishedAt} on ${node}`,
          offset === undefined ? '' : `, offset ${offset}`,
          error === reason ? '' : `: ${error}`,
        ].join(''),
      ),
    ...(remedy ? [`  ${remedyLead(code)}: ${remedy}`] : []),
  ]
}
