import type { Command } from 'commander'
import type { Engine } from '../operations/ddl/dialects.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig } from './options.ts'
import { printResult } from './output.ts'

export function declareDdl(program: Command): void {
  program
    .command('ddl')
    .description('print the statement that registers each table with a query engine')
    .requiredOption('--for <engine>', 'trino, athena, spark, snowflake or duckdb')
    .option(...JSON_RESULT)
    .action((_, command) => ddlCommand(command.optsWithGlobals()))
}

async function ddlCommand({ config, dataset, json, for: engine }: GlobalOptions & { for: Engine; json?: boolean }) {
  const { ddl } = await import('../operations/ddl/ddl.ts')
  const report = await ddl(await loadConfig(config), { dataset, engine })
  printResult(report, json, ({ statements }) => statements.flatMap(({ sql }) => sql.split('\n')))
}
