import { type Config, loadConfig } from '../config/load.ts'
import { durationOrZero, size } from '../config/schema/values.ts'
import { NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { TableFailure } from '../operations/maintenance/each-table.ts'
import { compact, type MaintenanceOptions, type MaintenanceResult, vacuum } from '../operations/maintenance/maintain.ts'
import type { Incomplete } from '../tasks/attempt.ts'
import type { VacuumReport } from '../tasks/vacuum/vacuum.ts'
import type { CompactReport } from '../tasks/work.ts'
import { commandLogger, interruptible } from './long-work.ts'
import { optionOf } from './option.ts'
import type { GlobalOptions } from './program.ts'
import { reportTableFailures } from './table-failures.ts'
import { withProgress } from './terminal.ts'
import { plural, printResult } from './wording.ts'

type Options = GlobalOptions & { yes?: boolean; json?: boolean }

export function compactCommand(options: Options & { targetSize?: string }): Promise<void> {
  const targetSize = optionOf(size, options.targetSize, '--target-size')
  return run('compact', options, (config, common) => compact(config, { ...common, targetSize }), describeCompaction)
}

export function vacuumCommand(options: Options & { retention?: string; logRetention?: string }): Promise<void> {
  const retention = optionOf(durationOrZero, options.retention, '--retention')
  const logRetention = optionOf(durationOrZero, options.logRetention, '--log-retention')
  const operate = (config: Config, common: MaintenanceOptions) => vacuum(config, { ...common, retention, logRetention })
  return run('vacuum', options, operate, describeVacuum)
}

async function run<Report extends object>(
  verb: string,
  { config: file, dataset, yes: apply, json }: Options,
  operate: (config: Config, options: MaintenanceOptions) => Promise<MaintenanceResult<Report>>,
  describe: (report: Report, applied: boolean) => string[],
): Promise<void> {
  const config = await loadConfig(file)
  const log = commandLogger(config)
  const failures: TableFailure[] = []
  const result = await interruptible(config, log, (signal) =>
    withProgress((show) => {
      const onProgress: MaintenanceOptions['onProgress'] = ({ table, files }) =>
        show?.(`${table}: ${plural(files, 'file')}`)
      return operate(config, {
        dataset,
        apply,
        log,
        signal,
        onProgress,
        onFailure: (failure) => failures.push(failure),
      })
    }),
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

const undoneParts = ({ table, problems = [] }: Incomplete & { table: string }): TableFailure[] =>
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

function describeVacuum(report: VacuumReport, applied: boolean): string[] {
  const counts: [number, string][] = [
    [report.removedFiles, 'removed file'],
    [report.orphans, 'orphan'],
    [report.letterFiles, 'letter file'],
    [report.logEntries, 'log file'],
    [report.otherFiles, 'other file'],
  ]
  const parts = counts.filter(([count]) => count > 0).map(([count, noun]) => plural(count, noun))
  if (parts.length === 0) return ['nothing to delete']
  return [`${applied ? 'deleted' : 'would delete'} ${parts.join(', ')} (${describeBytes(report.bytes)})`]
}

function describeBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4)
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`
}
