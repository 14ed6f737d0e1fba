import type { Command } from 'commander'
import { createProgram } from '../../src/cli/program.ts'
import { CAUSE_CODES } from '../../src/core/errors.ts'
import { BLOCKS, SPANS } from './pages.ts'

/** What a reader puts in place of a word in capitals, or the shell in place of a pattern. */
const VALUES = {
  T: 'orders',
  P: '0',
  G: 'connect-orders-sink',
  OFFSET: '1',
  KEY: 'customer-1234',
  'FILE…': 'exports/march.avro',
  'exports/*.avro': 'exports/march.avro',
}
/** Prose may name a command or an option without all that it needs. */
const INCOMPLETE = /^commander\.(missingArgument|optionMissingArgument|missingMandatoryOptionValue|help)$/

const shown = [
  ...BLOCKS.flatMap(({ page, code }) =>
    [...code.matchAll(/^(?:\$ )?(sluice .*?)\s*(?:[#&>|].*)?$/gm)].map(([, line]) => ({ page, line, inProse: false })),
  ),
  ...SPANS.filter(({ code }) => code.startsWith('sluice ')).map(({ page, code }) => ({
    page,
    line: code,
    inProse: true,
  })),
]

export const argsOf = (line: string) =>
  line
    .split(/ +/)
    .slice(1)
    .map((word, at, words) => (word === 'ID' && words[at - 1] === '--schema-id' ? '7' : (VALUES[word] ?? word)))

const withDescendants = (command) => [command, ...command.commands.flatMap(withDescendants)]

/** Has the real program parse the line, without running the command. Returns the command, or the error. */
export function parse(line: string) {
  const program = createProgram()
  let command: Command | undefined
  for (const each of withDescendants(program)) {
    each.configureOutput({ writeErr() {}, writeOut() {} })
    if (each.commands.length === 0)
      each.action(() => {
        command = each
      })
  }
  try {
    program.parse(argsOf(line), { from: 'user' })
    // The command checks this only when it runs.
    const cause = command?.opts().cause
    return cause && !CAUSE_CODES.includes(cause) ? { error: new Error(`${cause} is no cause`) } : { command }
  } catch (error) {
    return error.exitCode === 0 ? {} : { error }
  }
}

export const COMMAND_LINES = shown
  .map((each) => ({ ...each, ...parse(each.line) }))
  .filter(({ error, inProse }) => !(inProse && INCOMPLETE.test(error?.code)))

/** These need Kafka, never end, or take long, and have tests of their own. */
const isLeftOut = (command) =>
  ['run', 'wait', 'set', 'reload', 'demo', 'console'].includes(command.name()) ||
  (command.name() === 'init' && command.opts().topics !== undefined) ||
  (command.name() === 'audit' && command.opts().kafka === true)

/** Prose names `erase` without the condition that it asks for when it runs. */
const lacksCondition = (command) => command.name() === 'erase' && !command.opts().where

/** Each line once, on the first page that shows it. */
export const RUNNABLE_LINES = COMMAND_LINES.filter(
  ({ command, line }, at) =>
    command &&
    !isLeftOut(command) &&
    !lacksCondition(command) &&
    COMMAND_LINES.findIndex((each) => each.line === line) === at,
)
