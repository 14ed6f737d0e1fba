import type { Command } from 'commander'
import { remedyLead, SluiceError } from '../core/errors.ts'
import type { CheckReport, DatasetReport, ServiceReport } from '../operations/check/check.ts'
import type { ColumnReport, Findings, TableReport } from '../operations/check/check-table.ts'
import { type GlobalOptions, JSON_REPORT, loadConfig } from './options.ts'
import { printResult } from './output.ts'

export function declareCheck(program: Command): void {
  program
    .command('check')
    .description("validate the config, reach broker, registry and store, and show each dataset's columns")
    .option(...JSON_REPORT)
    .action((_, command) => checkCommand(command.optsWithGlobals()))
}

async function checkCommand(options: GlobalOptions & { json?: boolean }): Promise<void> {
  const { check } = await import('../operations/check/check.ts')
  const report = await check(await loadConfig(options.config), options)
  printResult(report, options.json, describe)
  if (!report.ok) throw new SluiceError('CHECK_FAILED', 'the check found problems')
}

function describe({ services, datasets }: CheckReport): string[] {
  return ['config    ok', ...services.flatMap(describeService), ...datasets.flatMap(describeDataset)]
}

const describeRemedy = (remedy: string) => `  ${remedyLead('CHECK_FAILED')}: ${remedy}`

function describeService({ name, address, problem, remedy }: ServiceReport): string[] {
  if (!problem) return [`${name.padEnd(8)}  ok      ${address}`]
  return [`${name.padEnd(8)}  FAILED  ${address}: ${problem}`, ...(remedy ? [describeRemedy(remedy)] : [])]
}

const describeFindings = ({ problems, remedies }: Findings) => [
  ...problems.map((problem) => `  PROBLEM: ${problem}`),
  ...remedies.map(describeRemedy),
]

function describeDataset({ name, topics, tables, notes, ...findings }: DatasetReport): string[] {
  return [
    '',
    `dataset ${name}${topics.length > 0 ? `, from ${topics.join(', ')}` : ''}`,
    ...describeFindings(findings),
    ...notes.map((note) => `  note: ${note}`),
    ...tables.flatMap(describeTable),
  ]
}

function describeTable({ name, exists, schemas, columns, ...findings }: TableReport): string[] {
  const origin = schemas.length > 0 ? `with ${[...new Set(schemas)].join(' and ')}` : 'whose columns follow the events'
  const width = Math.max(...columns.map(({ name }) => name.length))
  const describeColumn = ({ name, type, kind, renamedFrom, isNew }: ColumnReport) => {
    const remarks = [
      kind.endsWith('partition') && kind,
      renamedFrom && `field ${renamedFrom}`,
      exists && isNew && 'new',
    ]
    const remark = remarks.filter(Boolean).join(', ')
    return `    ${name.padEnd(width)}  ${type}${remark && `  (${remark})`}`
  }
  return [
    `  ${exists ? 'table' : 'new table'} ${name}, ${origin}`,
    ...columns.map(describeColumn),
    ...describeFindings(findings),
  ]
}
