import type { Command } from 'commander'

export function declareRepair(program: Command): void {
  program
    .command('repair')
    .description("put back the commits and marks that a table's log has lost")
    .option('--yes', 'do it; without this, only tell what would happen')
    .option('--json', 'print the result as JSON')
    .action(async (_, command) => (await import('../repair.ts')).repairCommand(command.optsWithGlobals()))
}
