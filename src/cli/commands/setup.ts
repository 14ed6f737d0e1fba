import type { Command } from 'commander'

export function declareSetup(program: Command): void {
  program
    .command('init')
    .description('write a first config')
    .option('--brokers <list>', 'Kafka brokers as host:port, separated by commas', 'localhost:9092')
    .option('--registry <url>', 'the schema registry', 'http://localhost:8081')
    .option('--store <url>', 'where the tables are kept, relative to the config file', './lake')
    .option('--topics <topics...>', 'the topics to land, each in a table of its name, or all in that of --dataset')
    .option('--no-kafka', 'a config for ingesting files alone')
    .option('--force', 'replace a config that exists')
    .action(async (_, command) => (await import('../init.ts')).init(command.optsWithGlobals()))

  program
    .command('check')
    .description("validate the config, reach broker, registry and store, and show each dataset's columns")
    .option('--json', 'print the report as JSON')
    .action(async (_, command) => (await import('../check.ts')).checkCommand(command.optsWithGlobals()))
}
