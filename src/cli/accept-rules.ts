import type { Command } from 'commander'
import { type GlobalOptions, JSON_RESULT, loadConfig, YES } from './options.ts'
import { printResult } from './output.ts'

export function declareAcceptRules(program: Command): void {
  program
    .command('accept-rules')
    .description('let a table take rows under weaker field rules than it has recorded, or under another hashKey')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => acceptRulesCommand(command.optsWithGlobals()))
}

async function acceptRulesCommand({ config, dataset, yes, json }: GlobalOptions & { yes?: boolean; json?: boolean }) {
  const { acceptRules } = await import('../operations/accept-rules.ts')
  const report = await acceptRules(await loadConfig(config), { dataset, apply: yes })
  printResult(report, json, ({ applied, datasets }) => {
    if (datasets.length === 0) return ["No dataset's rules are weaker than its table's"]
    const verb = applied ? 'accepted' : 'would accept'
    const lines = datasets.map(({ dataset, weakenings }) => `${dataset}: ${verb} ${weakenings.join('; ')}`)
    return applied ? lines : [...lines, '', 'This was a preview, and nothing has changed. To accept, add --yes.']
  })
}
