import type { Command } from 'commander'

export function declareIngest(program: Command): void {
  program
    .command('ingest')
    .description('land Avro container files, each once however often it is given')
    .argument('<file...>', 'the .avro files')
    .option('--topic <topic>', "for a dataset named with {topic}: the topic whose table gets the files' records")
    .option('--bypass-parser', "land the records as they are, without the dataset's parser plugin")
    .option('--json', 'print the summary as JSON')
    .action(async (files, _, command) => (await import('../ingest.ts')).ingestCommand(files, command.optsWithGlobals()))
}
