import type { Command } from 'commander'
import { CAUSE_CODES } from '../../core/errors.ts'
import type { DlqOptions } from '../dlq/session.ts'
import { wholeNumber } from './whole-number.ts'

const WRITER_SCHEMA = ['--writer-schema <file>', 'read the values with this .avsc, whatever schema they name'] as const
const IDS = ['[id...]', 'only these letters, as with --id'] as const

export function declareDlq(program: Command): void {
  const dlq = program.command('dlq').description('inspect, replay and purge dead letters')
  const declare = (name: string, description: string) => withLetterFilters(dlq.command(name).description(description))

  declare('summary', 'count the letters by cause, schema and field, each kind with its likely remedy')
    .option('--json', 'print the summary as JSON')
    .action(async (_, command) => (await import('../dlq/summary.ts')).dlqSummary(command.optsWithGlobals()))

  declare('list', 'print one line for each letter')
    .option('--limit <count>', 'stop after so many', wholeNumber)
    .option('--json', 'print whole letters as JSON Lines')
    .action(async (_, command) => (await import('../dlq/list.ts')).dlqList(command.optsWithGlobals()))

  declare('show', 'show one letter: its fields up to the fault, the failing byte, and its attempts')
    .argument('[id]', "the letter's id, as in orders/0/41; without it, the first that the filters find")
    .option(...WRITER_SCHEMA)
    .option('--json', 'print the letter as JSON')
    .action(async (id, _, command) => (await import('../dlq/show.ts')).dlqShow(id, command.optsWithGlobals()))

  declare('export', 'print whole letters as JSON Lines')
    .option('--limit <count>', 'stop after so many', wholeNumber)
    .option('--json', 'changes nothing, as an export is always JSON')
    .action(async (_, command) =>
      (await import('../dlq/list.ts')).dlqList({ ...command.optsWithGlobals(), json: true }),
    )

  declare('replay', 'try the letters again; those that now parse become rows, exactly once')
    .argument(...IDS)
    .option(...WRITER_SCHEMA)
    .option(
      '--transform <module>',
      "mend each event first, with this module's default export; or builtin:trim, builtin:json, builtin:drop-key or builtin:drop-headers",
    )
    .option('--bypass-parser', "read the values as Avro, without the dataset's parser plugin")
    .option('--yes', 'do it; without this, only tell what would happen')
    .option('--json', 'print the result as JSON')
    .action(async (ids, _, command) => (await import('../dlq/replay.ts')).dlqReplay(withIds(ids, command)))

  declare('purge', 'erase the letters and every stored copy of them; the audit counts them as discarded')
    .argument(...IDS)
    .option('--yes', 'do it; without this, only tell what would happen')
    .option('--json', 'print the result as JSON')
    .action(async (ids, _, command) => (await import('../dlq/purge.ts')).dlqPurge(withIds(ids, command)))

  dlq
    .command('accept-loss')
    .description('give up the letters whose files are missing or damaged; the audit counts them as discarded')
    .option('--yes', 'do it; without this, only tell what would happen')
    .option('--json', 'print the result as JSON')
    .action(async (_, command) => (await import('../dlq/accept-loss.ts')).dlqAcceptLoss(command.optsWithGlobals()))
}

function withIds(ids: string[], command: Command): DlqOptions {
  const options = command.optsWithGlobals<DlqOptions>()
  return ids.length > 0 ? { ...options, id: ids.concat(options.id ?? []) } : options
}

function withLetterFilters(command: Command): Command {
  return command
    .option('--id <id>', 'only this letter, as in orders/0/41; may be repeated', (id, ids: string[] = []) => [
      ...ids,
      id,
    ])
    .option('--topic <topic>', 'only from this topic')
    .option('--partition <number>', 'only from this partition')
    .option('--cause <code>', `only with this cause: ${CAUSE_CODES.join(', ')}`)
    .option('--schema-id <id>', 'only written with this schema; - for those without one')
    .option('--field <path>', 'only with the fault in this field; - for those with it in none')
    .option(
      '--message <text>',
      'only with this cause: its whole message, whatever numbers it holds, or else a part of it',
    )
    .option('--since <time>', 'only events at or after this time, as in 2027-01-02 09:00, 09:00 (both UTC) or 2h ago')
    .option('--until <time>', 'only events before this time')
    .option('--key <text>', 'only with this key: as it is, or as dlq show prints it; an Avro key by its value')
    .option('--contains <text>', 'only with this text in the key, the value or a header')
}
