const GENERATED = '<!-- "npm run command-reference" writes the rest of this page from src/cli. -->'

/** What the program cannot tell of each command: the function that does the same, its page, and when it exits with 3. */
export const COMMANDS = {
  demo: {},
  run: { call: 'runDaemon', page: 'operations.md', attention: 'it was to stop by itself, and something is parked' },
  ingest: { call: 'ingest', page: 'files.md', attention: 'a file or the dataset is parked' },
  init: { page: 'configuration.md#starting-and-checking' },
  check: { call: 'check', page: 'configuration.md#starting-and-checking' },
  'dlq summary': { call: 'summarizeLetters', page: 'dead-letters.md#inspect' },
  'dlq list': { call: 'listLetters', page: 'dead-letters.md#inspect' },
  'dlq show': { call: 'showLetter', page: 'dead-letters.md#inspect' },
  'dlq export': { call: 'exportLetters', page: 'dead-letters.md#inspect' },
  'dlq replay': { call: 'replayLetters', page: 'dead-letters.md#replay', attention: 'letters still fail after --yes' },
  'dlq purge': { call: 'purgeLetters', page: 'dead-letters.md#purge' },
  'dlq accept-loss': { call: 'acceptLostLetters', page: 'dead-letters.md#lost-files' },
  status: { call: 'status', page: 'offsets.md#status', attention: 'anything is parked, stale, or beyond --max-lag' },
  resume: { call: 'resume', page: 'offsets.md#resuming', attention: 'a partition stays parked' },
  wait: {
    call: 'waitThrough',
    page: 'offsets.md#waiting-for-a-time',
    attention: 'what it needs is parked, a current table is stale, or with --strict a letter',
  },
  'offsets show': { call: 'showOffsets', page: 'offsets.md#setting-offsets' },
  'offsets set': { call: 'setOffsets', page: 'offsets.md#setting-offsets' },
  reload: {
    call: 'reload',
    page: 'offsets.md#reloading-a-range',
    attention: 'Kafka no longer holds the range, or rows are kept after --yes',
  },
  audit: { call: 'audit', page: 'offsets.md#audit', attention: 'it finds a mismatch, or a current table is stale' },
  compact: { call: 'compact', page: 'maintenance.md#compaction' },
  vacuum: { call: 'vacuum', page: 'maintenance.md#vacuum' },
  expire: { call: 'expire', page: 'maintenance.md#expiry' },
  widen: { call: 'widen', page: 'maintenance.md#widening' },
  repartition: { call: 'repartition', page: 'maintenance.md#repartitioning' },
  merge: { call: 'merge', page: 'operations.md#current-tables' },
  'tasks list': { call: 'listTasks', page: 'maintenance.md#states' },
  'tasks cancel': { call: 'cancelTask', page: 'maintenance.md#cancelling' },
  erase: {
    call: 'erase',
    page: 'security.md#erasing-a-person',
    attention: 'something remains, or a letter cannot be judged',
  },
  repair: { call: 'repair', page: 'engines.md' },
  'accept-rules': { call: 'acceptRules', page: 'security.md#when-a-rule-may-miss' },
  ddl: { call: 'ddl', page: 'engines.md#registering-a-table' },
  console: { call: 'createConsole', page: 'console.md' },
}

export const leavesOf = (command) => (command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command])
export const nameOf = (command) => (command.parent.parent ? `${nameOf(command.parent)} ` : '') + command.name()

/** The text of docs/commands.md: the head of `page`, and then every command and option of `program`. */
export function commandReference(page, program) {
  const parts = [
    page.split(GENERATED)[0] + GENERATED,
    '## Overview',
    table(['Command', 'Does', 'Function'], leavesOf(program).map(overviewRow)),
    'Every command takes these, before or after its name, and `--help`:',
    optionTable(program.options),
    ...program.commands.flatMap(sectionsOf),
  ]
  return `${parts.join('\n\n')}\n`
}

function overviewRow(command) {
  const name = nameOf(command)
  if (!COMMANDS[name]) throw new Error(`scripts/command-reference.mjs has no entry for "${name}"`)
  const { call } = COMMANDS[name]
  return [`[\`${name}\`](#${name.replace(' ', '-')})`, prose(command.description()), call ? `\`${call}\`` : '']
}

/** The options that most commands of a group have in common are listed once. */
function sectionsOf(group) {
  if (group.commands.length === 0) return section(group, '##', [])
  const shared = group.commands[0].options.filter(
    (option) => group.commands.filter(({ options }) => has(options, option)).length > group.commands.length / 2,
  )
  const others = group.commands.filter(({ options }) => !shared.every((option) => has(options, option)))
  const but = others.length > 0 ? ` but ${others.map((command) => `\`${command.name()}\``).join(' and ')}` : ''
  return [
    `## \`${group.name()}\``,
    ...(shared.length > 0 ? [`Every \`${group.name()}\` command${but} takes:`, optionTable(shared)] : []),
    ...group.commands.flatMap((command) => section(command, '###', others.includes(command) ? [] : shared)),
  ]
}

const has = (options, { flags, description }) =>
  options.some((each) => each.flags === flags && each.description === description)

function section(command, level, shared) {
  const { page, attention } = COMMANDS[nameOf(command)]
  const own = command.options.filter((option) => !has(shared, option))
  const text = [
    `${prose(command.description()).replace(/^./, (first) => first.toUpperCase())}.`,
    attention && `Exits with 3 if ${prose(attention)}.`,
    page && `See [${page.split('#')[0]}](${page}).`,
  ]
  return [
    `${level} \`${nameOf(command)}\``,
    text.filter(Boolean).join(' '),
    optionTable(own, command.registeredArguments),
  ].filter(Boolean)
}

function optionTable(options, args = []) {
  const rows = [
    ...args.map((arg) => {
      const name = arg.name() + (arg.variadic ? '...' : '')
      return [arg.required ? `\`<${name}>\`` : `\`[${name}]\``, prose(arg.description)]
    }),
    ...options.map(({ flags, description, defaultValue, mandatory }) => {
      const remark = mandatory ? ' (required)' : defaultValue === undefined ? '' : ` (default: \`${defaultValue}\`)`
      return [`\`${flags}\``, prose(description) + remark]
    }),
  ]
  return rows.length > 0 ? table(['Option', 'Meaning'], rows) : ''
}

const prose = (text) => text.replace(/--[a-z-]+|\b[A-Z]+_[A-Z_]+/g, '`$&`')
const table = (head, rows) =>
  [head, head.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n')
