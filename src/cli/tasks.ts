import type { Command } from 'commander'
import type { Config } from '../config/load.ts'
import { describeBytes } from '../core/bytes.ts'
import { commandLine } from '../core/command-line.ts'
import { explain, NeedsAttentionError, problemOf, type WithProblems } from '../core/errors.ts'
import { printable } from '../core/printable.ts'
import type { MaintenanceOptions, MaintenanceResult, TableFailure } from '../operations/tasks.ts'
import type { CompactReport } from '../tasks/compact/kind.ts'
import type { TaskStatus } from '../tasks/list.ts'
import type { RewriteReport } from '../tasks/rewrite/report.ts'
import type { VacuumReport } from '../tasks/vacuum/vacuum.ts'
import { interruptible, limitHeapGrowth } from './long-work.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig, optionOf, YES } from './options.ts'
import { alignColumns, plural, printResult, report, withProgress } from './output.ts'

type Options = GlobalOptions & { yes?: boolean; json?: boolean }

export function declareTasks(program: Command): void {
  program
    .command('compact')
    .description('merge small files now')
    .option('--target-size <size>', 'in place of maintenance.compact.targetSize, as in 128MiB')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => compactCommand(command.optsWithGlobals()))

  program
    .command('vacuum')
    .description('delete removed files past retention, orphans, old log entries and ended tasks now')
    .option('--retention <duration>', 'in place of maintenance.vacuum.retention, as in 7d')
    .option('--log-retention <duration>', 'in place of maintenance.vacuum.logRetention, as in 30d')
    .option('--abandoned', 'instead, delete the letters and other side state of tables that are gone')
    .option(...YES)
    .option(...JSON_RESULT)
    .action(({ abandoned }, command) => (abandoned ? abandonedCommand : vacuumCommand)(command.optsWithGlobals()))

  program
    .command('expire')
    .description('remove the rows and letters that are older than expireAfter now')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => expireCommand(command.optsWithGlobals()))

  program
    .command('widen')
    .description('rewrite tables with the types that the newest schemas and the dead letters need')
    .option('--split', 'where longs meet floats or doubles, keep each in a field of its own')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => widenCommand(command.optsWithGlobals()))

  program
    .command('repartition')
    .description("rewrite tables under the config's partitionBy")
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => repartitionCommand(command.optsWithGlobals()))

  program
    .command('merge')
    .description('bring current tables up to their logs now')
    .option('--rescan', 'work every row out anew from the log')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => mergeCommand(command.optsWithGlobals()))

  const tasks = program.command('tasks').description('see and cancel replays, rewrites, compactions and vacuums')
  tasks
    .command('list')
    .description('print one line for each task, with its node and attempts')
    .option('--all', 'every ended task that vacuum has left, not only the latest five of each kind')
    .option('--json', 'print whole tasks as JSON Lines')
    .action((_, command) => tasksList(command.optsWithGlobals()))
  tasks
    .command('cancel')
    .description('end a task, wherever it runs; what it has committed stays')
    .argument('<id>', "the task's id, as in orders/compact/3")
    .option(...YES)
    .option(...JSON_RESULT)
    .action((id, _, command) => tasksCancel(id, command.optsWithGlobals()))
}

async function compactCommand(options: Options & { targetSize?: string }): Promise<void> {
  const { size } = await import('../config/schema/values.ts')
  const { compact } = await import('../operations/tasks.ts')
  const targetSize = optionOf(size, options.targetSize, '--target-size')
  return run('compact', options, (config, common) => compact(config, { ...common, targetSize }), describeCompaction)
}

async function vacuumCommand(options: Options & { retention?: string; logRetention?: string }): Promise<void> {
  const { durationOrZero } = await import('../config/schema/values.ts')
  const { vacuum } = await import('../operations/tasks.ts')
  const retention = optionOf(durationOrZero, options.retention, '--retention')
  const logRetention = optionOf(durationOrZero, options.logRetention, '--log-retention')
  const operate = (config: Config, common: MaintenanceOptions) => vacuum(config, { ...common, retention, logRetention })
  return run('vacuum', options, operate, describeVacuum)
}

async function expireCommand(options: Options): Promise<void> {
  const { expire } = await import('../operations/tasks.ts')
  return run('expire', options, expire, ({ rows, letters, before }, applied) => [
    before
      ? `${applied ? 'removed' : 'would remove'} ${plural(rows, 'row')}${letters ? ` and ${plural(letters, 'letter')}` : ''} from before ${before}`
      : 'its rows do not expire',
  ])
}

async function widenCommand(options: Options & { split?: boolean }): Promise<void> {
  const { widen } = await import('../operations/rewrite.ts')
  const operate = (config: Config, common: MaintenanceOptions) => widen(config, { ...common, split: options.split })
  return run('widen', options, operate, (report, applied) => {
    const lines = describeRewrite(report, applied, 'nothing to widen')
    const replay = commandLine`dlq replay --dataset ${report.dataset} --cause SCHEMA_MISMATCH`
    return applied && report.changes.length > 0 ? [...lines, `To land the dead letters that now fit: ${replay}`] : lines
  })
}

async function repartitionCommand(options: Options): Promise<void> {
  const { repartition } = await import('../operations/rewrite.ts')
  return run('repartition', options, repartition, (report, applied) => [
    ...describeRewrite(report, applied, 'already partitioned as the config says'),
    ...(applied || report.changes.length === 0 ? ['Restart any daemon that still has another partitionBy.'] : []),
  ])
}

async function mergeCommand({ rescan, ...options }: Options & { rescan?: boolean }): Promise<void> {
  const { merge } = await import('../operations/merge.ts')
  limitHeapGrowth()
  const operate = (config: Config, common: MaintenanceOptions) => merge(config, { ...common, rescan })
  return run('merge', options, operate, ({ dataset, from, to, wasAltered }, applied) => {
    if (rescan) return [`${applied ? 'worked' : 'would work'} its rows out anew, from version ${to} of ${dataset}`]
    if (wasAltered)
      return [`${applied ? 'undid' : 'would undo'} another engine's changes, from version ${to} of ${dataset}`]
    if (from === to) return ['nothing to merge']
    return [`${applied ? 'merged' : 'would merge'} ${plural(to - from, 'commit')} of ${dataset}, up to version ${to}`]
  })
}

async function abandonedCommand({ config: file, dataset: table, yes: apply, json }: Options): Promise<void> {
  const { deleteAbandonedState } = await import('../operations/abandoned-state.ts')
  printResult(await deleteAbandonedState(await loadConfig(file), { table, apply }), json, ({ applied, states }) => {
    if (states.length === 0) return ['No side state is abandoned']
    const lines = states.map(({ table = 'an unknown table', url, files, bytes }) => {
      const what = `${plural(files, 'file')} (${describeBytes(bytes)})`
      return `${table}: ${applied ? 'deleted' : 'would delete'} ${what} in ${url}`
    })
    const advice = 'If these tables were deleted, and not moved or copied out of the store, add --yes.'
    return applied ? lines : [...lines, '', `This was a preview, and nothing has changed. ${advice}`]
  })
}

async function run<Report extends object>(
  verb: string,
  { config: file, dataset, yes: apply, json }: Options,
  operate: (config: Config, options: MaintenanceOptions) => Promise<MaintenanceResult<Report>>,
  describe: (report: Report, applied: boolean) => string[],
): Promise<void> {
  const { commandLogger } = await import('./logger.ts')
  const config = await loadConfig(file)
  const log = commandLogger(config)
  const failures: TableFailure[] = []
  const result = await interruptible(config, log, (signal) =>
    withProgress((show) =>
      operate(config, {
        dataset,
        apply,
        log,
        signal,
        onProgress: ({ table, files }) => show?.(`${table}: ${plural(files, 'file')}`),
        onFailure: (failure) => failures.push(failure),
      }),
    ),
  )
  const failed = failures.map(({ table, error }) => ({ table, ...problemOf(error) }))
  printResult({ ...result, failed: failed.length > 0 ? failed : undefined }, json, ({ applied, tables }) => {
    if (tables.length === 0) return failed.length > 0 ? [] : [`No tables in ${config.store.url} yet`]
    const lines = tables.flatMap((each) => {
      const [first, ...rest] = describe(each, applied)
      return [`${each.table}: ${first}`, ...rest.map((line) => `  ${line}`)]
    })
    return applied ? lines : [...lines, '', `This was a preview, and nothing has changed. To ${verb}, add --yes.`]
  })
  reportTableFailures(verb, failures)
  reportTableFailures(`${verb} all of`, result.tables.flatMap(undoneParts))
}

const undoneParts = ({ table, problems = [] }: WithProblems & { table: string }): TableFailure[] =>
  problems.map(({ code, reason, remedy }) => ({ table, error: new NeedsAttentionError(reason, { code, remedy }) }))

function describeCompaction(report: CompactReport, applied: boolean): string[] {
  const { removedFiles, removedBytes, addedFiles, foldedLetters, leftAlone } = report
  const merged = `${plural(removedFiles, 'file')} (${describeBytes(removedBytes)})`
  const parts = [
    removedFiles > 0 &&
      (applied ? `merged ${merged} into ${addedFiles}` : `would merge ${merged} into about ${addedFiles}`),
    foldedLetters > 0 && `${applied ? 'folded' : 'would fold'} ${plural(foldedLetters, 'letter')} into fewer files`,
  ]
  return [
    parts.filter(Boolean).join(', and ') || 'nothing to merge',
    ...leftAlone.map(({ path, reason }) => `left ${path} as it is: ${reason}`),
  ]
}

function describeRewrite(report: RewriteReport, applied: boolean, idle: string): string[] {
  const { changes, removedFiles, removedBytes, addedFiles } = report
  if (changes.length === 0) return [idle]
  const files = `${plural(removedFiles, 'file')} (${describeBytes(removedBytes)})`
  return [applied ? `rewrote ${files} into ${addedFiles}` : `would rewrite up to ${files}`, ...changes.map(printable)]
}

function describeVacuum(report: VacuumReport, applied: boolean): string[] {
  const counts: [number, string][] = [
    [report.removedFiles, 'removed file'],
    [report.orphans, 'orphan'],
    [report.letterFiles, 'letter file'],
    [report.logEntries, 'metadata file'],
    [report.otherFiles, 'other file'],
  ]
  const parts = counts.filter(([count]) => count > 0).map(([count, noun]) => plural(count, noun))
  if (parts.length === 0) return ['nothing to delete']
  return [`${applied ? 'deleted' : 'would delete'} ${parts.join(', ')} (${describeBytes(report.bytes)})`]
}

async function tasksList({ config: file, dataset, all, json }: Options & { all?: boolean }): Promise<void> {
  const { listTasks } = await import('../operations/tasks.ts')
  const config = await loadConfig(file)
  const failures: TableFailure[] = []
  const onFailure = (failure: TableFailure) => failures.push(failure)
  const tasks = await listTasks(config, { dataset, ended: all ? Infinity : undefined, onFailure })
  printResult(tasks, false, () => {
    if (json) return tasks.map((task) => JSON.stringify(task))
    if (tasks.length === 0) return failures.length > 0 ? [] : [`No tasks in ${config.store.url}`]
    const rows = tasks.map((task) => [task.id, task.state, task.node ?? '', `${task.attempts.length}`, detailOf(task)])
    return alignColumns([['ID', 'STATE', 'NODE', 'FAILED ATTEMPTS', 'DETAIL'], ...rows])
  })
  reportTableFailures('list the tasks of', failures)
}

async function tasksCancel(id: string, { config, dataset, yes, json }: Options) {
  const { cancelTask } = await import('../operations/tasks.ts')
  const result = await cancelTask(await loadConfig(config), id, { dataset, apply: yes })
  printResult(result, json, ({ applied, task }) => {
    const effect = task.recurring ? 'The runs after it go ahead.' : 'What it has committed stays.'
    if (applied || task.state === 'cancelled') return [`${task.id} is cancelled. ${effect}`]
    const where = task.state === 'running' ? ` on ${task.node}` : ''
    return [
      `${task.id} is ${task.state}${where}.`,
      'This was a preview, and nothing has changed. To cancel it, add --yes.',
    ]
  })
}

function detailOf(task: TaskStatus) {
  const { state, submittedAt, submittedBy, startedAt, progress, retryAt, endedAt, code = '', remedy } = task
  const error = task.error && explain({ code, reason: task.error, remedy })
  if (state === 'pending') return submittedAt ? `submitted at ${submittedAt} by ${submittedBy}` : ''
  if (state === 'running') return `since ${startedAt}, ${progress} done`
  if (state === 'retrying') return `next at ${retryAt}: ${error}`
  return [endedAt && `at ${endedAt}`, error].filter(Boolean).join(': ')
}

/** Prints each failure, and has the command exit with the highest status that one of them calls for. */
function reportTableFailures(action: string, failures: TableFailure[]): void {
  for (const { table, error } of failures) {
    process.stderr.write(`sluice: could not ${action} ${printable(table)}\n`)
    process.exitCode = Math.max(Number(process.exitCode ?? 0), report(error))
  }
}
