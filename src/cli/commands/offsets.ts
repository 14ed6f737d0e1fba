import type { Command } from 'commander'
import { wholeNumber } from './whole-number.ts'

export function declareOffsets(program: Command): void {
  withPartitionFilter(program.command('status'))
    .description(
      "show each partition's offset, lag, complete time and letters, and why it waits, is stalled or is parked",
    )
    .option('--max-lag <duration>', 'exit with 3 if an event has waited longer than this, as in 15m')
    .option('--no-kafka', 'only what the store knows')
    .option('--json', 'print the report as JSON')
    .action(async (_, command) => (await import('../status.ts')).statusCommand(command.optsWithGlobals()))

  withPartitionFilter(program.command('resume'))
    .description('give parked and waiting work a fresh set of attempts')
    .option('--yes', 'not needed, as this changes no rows, letters or offsets')
    .option('--json', 'print the report as JSON')
    .action(async (_, command) => (await import('../resume.ts')).resumeCommand(command.optsWithGlobals()))

  withPartitionFilter(program.command('wait'))
    .description('return when every event up to a time has landed')
    .requiredOption('--through <time>', 'an ISO time, how long ago, as in 2h, or now')
    .option('--strict', 'exit with 3 while one of those events is a dead letter')
    .option('--timeout <duration>', 'fail after this long, as in 10m')
    .option('--json', 'print the result as JSON')
    .action(async (_, command) => (await import('../wait.ts')).waitCommand(command.optsWithGlobals()))

  const offsets = program.command('offsets').description('show or set where partitions are read from')
  withPartitionFilter(offsets.command('show'))
    .description("show each partition's runs of reading, and the gaps between them")
    .option('--json', 'print the report as JSON')
    .action(async (_, command) => (await import('../offsets.ts')).showOffsetsCommand(command.optsWithGlobals()))
  withPartitionFilter(offsets.command('set'))
    .description('accept a gap or a recreated topic, rewind, or take over from another reader')
    .option('--to <place>', 'earliest, latest, furthest, an offset, an ISO time, or how long ago, as in 2h')
    .option('--from-group <group>', 'where this consumer group has committed')
    .option('--from-delta-app <app>', 'behind what this app of kafka-delta-ingest has written')
    .option('--delta-table <url>', "the table that the app wrote to, if not the dataset's own")
    .option('--if-lost', 'only partitions whose offset is no longer in the log')
    .option('--yes', 'do it; without this, it is a preview')
    .option('--json', 'print the report as JSON')
    .action(async (_, command) => (await import('../offsets.ts')).setOffsetsCommand(command.optsWithGlobals()))

  program
    .command('audit')
    .description('show that each offset is exactly one row, letter, discard, skip or accepted gap')
    .option('--kafka', 'also compare with the topics themselves')
    .option('--accept-deletions', 'with --yes: count the rows that other engines deleted on purpose as gone for good')
    .option('--accept-missing', 'with --yes: the same for all absent rows, whatever took them')
    .option('--purge-doubled-letters', 'with --yes: erase the letters whose event is also a row, or a later letter')
    .option('--yes', 'act on --accept-deletions, --accept-missing or --purge-doubled-letters')
    .option('--json', 'print the report as JSON')
    .action(async (_, command) => (await import('../audit.ts')).auditCommand(command.optsWithGlobals()))
}

function withPartitionFilter(command: Command): Command {
  return command
    .option('--topic <topic>', 'only this topic')
    .option('--partition <number>', 'only this partition', wholeNumber)
}
