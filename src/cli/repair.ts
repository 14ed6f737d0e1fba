import type { Command } from 'commander'
import { NeedsAttentionError } from '../core/errors.ts'
import type { Repair } from '../table/repair.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig, YES } from './options.ts'
import { plural, printResult } from './output.ts'

export function declareRepair(program: Command): void {
  program
    .command('repair')
    .description("put back the commits and marks that a table's log has lost")
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => repairCommand(command.optsWithGlobals()))
}

async function repairCommand({ config, dataset, yes, json }: GlobalOptions & { yes?: boolean; json?: boolean }) {
  const { repair } = await import('../operations/repair.ts')
  const report = await repair(await loadConfig(config), { dataset, apply: yes })
  const { applied, tables, failed } = report
  printResult(report, json, () => {
    if (tables.length === 0) return failed.length === 0 ? ['No log has lost anything'] : []
    const lines = tables.map((each) => `${each.table}: ${describe(each, applied)}`)
    return applied ? lines : [...lines, '', 'This was a preview, and nothing has changed. To repair, add --yes.']
  })
  if (failed.length === 0) return
  const reasons = failed.map(({ table, reason }) => `${table}: ${reason}`)
  throw new NeedsAttentionError(reasons.join('\n'), { remedy: failed.find(({ remedy }) => remedy)?.remedy })
}

function describe({ commits, marks, files, checkpoint }: Repair, applied: boolean): string {
  const parts = [
    ...commits.map((version) => `the commit of version ${version}`),
    ...(marks > 0 ? [plural(marks, 'mark')] : []),
    ...(files > 0 ? [plural(files, 'data file')] : []),
    ...(checkpoint ? ['a checkpoint that can be read'] : []),
  ]
  if (parts.length === 0)
    return `the log shows that no mark or row is lost; ${applied ? 'recorded' : 'would record'} that`
  return `${applied ? 'put' : 'would put'} back ${parts.join(', ')}`
}
