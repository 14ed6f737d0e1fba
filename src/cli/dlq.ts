import type { Command } from 'commander'
import type { Config } from '../config/load.ts'
import { readsTopic } from '../config/routing.ts'
import { CAUSE_CODES, ConfigError, NeedsAttentionError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { printable } from '../core/printable.ts'
import { sumOf } from '../core/sum.ts'
import { HEX_ROW_BYTES, previewBytes } from '../letters/hex.ts'
import type { Letter } from '../letters/stored-letter.ts'
import type { LossResult } from '../operations/letters/accept-loss.ts'
import type { PurgeResult } from '../operations/letters/purge.ts'
import type { LetterProblem, LetterQuery, WrittenFilter } from '../operations/letters/query.ts'
import type { Remedy, ReplayOptions } from '../operations/letters/remedy.ts'
import type { ReplayResult } from '../operations/letters/replay.ts'
import type { DecodedLetter, ShownLetter } from '../operations/letters/show.ts'
import type { SummaryGroup } from '../operations/letters/summary.ts'
import { interruptible } from './long-work.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig, wholeNumber, YES } from './options.ts'
import { alignColumns, plural, printLines, printResult, report, throwIfUnmerged, withProgress } from './output.ts'

const WRITER_SCHEMA = ['--writer-schema <file>', 'read the values with this schema, whatever schema they name'] as const
const IDS = ['[id...]', 'only these letters, as with --id'] as const

export function declareDlq(program: Command): void {
  const dlq = program.command('dlq').description('inspect, replay and purge dead letters')
  const declare = (name: string, description: string) => withLetterFilters(dlq.command(name).description(description))

  declare('summary', 'count the letters by cause, schema and field, each group with its likely remedy')
    .option('--json', 'print the summary as JSON')
    .action((_, command) => withQuery(command.optsWithGlobals(), dlqSummary))

  declare('list', 'print one line for each letter')
    .option('--limit <count>', 'stop after so many', wholeNumber)
    .option('--json', 'print the letters as JSON Lines, without what field rules hide')
    .action((_, command) => withQuery(command.optsWithGlobals(), dlqList))

  declare('show', 'show one letter: its fields up to the fault, the failing byte, and its attempts')
    .argument('[id]', "the letter's id, as in orders/0/41; without it, the first that the filters find")
    .option(...WRITER_SCHEMA)
    .option('--json', 'print the letter as JSON')
    .action((id, _, command) => withQuery(command.optsWithGlobals(), (...given) => dlqShow(...given, id)))

  declare('export', 'print whole letters as JSON Lines')
    .option('--limit <count>', 'stop after so many', wholeNumber)
    .option('--json', 'changes nothing, as an export is always JSON')
    .action((_, command) => withQuery({ ...command.optsWithGlobals(), json: true, isWhole: true }, dlqList))

  declare('replay', 'try the letters again; those that now parse become rows, exactly once')
    .argument(...IDS)
    .option(...WRITER_SCHEMA)
    .option(
      '--transform <module>',
      "mend each event first, with this module's default export; or builtin:trim, builtin:json, builtin:drop-key or builtin:drop-headers",
    )
    .option('--bypass-parser', "read the values by their schemas, without the dataset's parser plugin")
    .option(...YES)
    .option(...JSON_RESULT)
    .action((ids, _, command) => withQuery(withIds(ids, command), dlqReplay))

  declare('purge', 'erase the letters and every stored copy of them; the audit counts them as discarded')
    .argument(...IDS)
    .option(...YES)
    .option(...JSON_RESULT)
    .action((ids, _, command) => withQuery(withIds(ids, command), dlqPurge))

  dlq
    .command('accept-loss')
    .description('give up letters that are lost or have expired, and the changes that a current table lacks for a gap')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => withQuery(command.optsWithGlobals(), dlqAcceptLoss))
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
    .option('--key <text>', 'only with this key: as it is, or as dlq show prints it; a decoded key by its value')
    .option('--contains <text>', 'only with this text in the key, the value or a header')
}

/** Each command declares some of them. */
type DlqOptions = GlobalOptions &
  WrittenFilter &
  ReplayOptions & { limit?: number; yes?: boolean; json?: boolean; isWhole?: boolean }

interface CommandQuery extends LetterQuery {
  log: Log
  /** What has been left out so far. */
  problems: LetterProblem[]
}

/** Runs a `dlq` command. What it could not read is named after its result, and makes it exit with 3. */
async function withQuery(
  options: DlqOptions,
  work: (config: Config, query: CommandQuery, options: DlqOptions) => Promise<void>,
): Promise<void> {
  const { LeftOut, throwIfAny } = await import('../operations/letters/query.ts')
  const { letterFilterOf } = await import('../operations/letters/resolve-query.ts')
  const { commandLogger } = await import('./logger.ts')
  const filter = letterFilterOf(options)
  const config = await loadConfig(options.config)
  const { onUnreadable, problems } = new LeftOut()
  const query = { dataset: options.dataset, filter, log: commandLogger(config), onUnreadable, problems }
  try {
    await work(config, query, options)
  } catch (error) {
    if (problems.length === 0) throw error
    report(error)
  }
  throwIfAny(problems)
}

/** On a terminal, counts the letters while the work goes on. */
function withCount<T>(verb: string, work: (onProgress?: (letters: number) => void) => Promise<T>) {
  return withProgress((show) => work(show && ((letters) => show(`${verb} ${plural(letters, 'letter')}`))))
}

function nothingFound(config: Config, { filter = {}, problems }: CommandQuery): string {
  const isFiltered = Object.values(filter).some((value) => value !== undefined)
  if (problems.length > 0)
    return `Part of ${config.store.url} is left out, as the error says. The rest has no ${isFiltered ? 'such ' : ''}dead letters.`
  return `No dead letters ${isFiltered ? 'match' : 'found'} in ${config.store.url}`
}

async function dlqSummary(config: Config, query: CommandQuery, options: DlqOptions): Promise<void> {
  const { summarizeLetters } = await import('../operations/letters/summary.ts')
  const summary = await withCount('Counted', (onProgress) => summarizeLetters(config, { ...query, onProgress }))
  printResult(summary, options.json, ({ total, groups }) =>
    total === 0
      ? [nothingFound(config, query)]
      : [`${plural(total, 'dead letter')} in ${plural(groups.length, 'group')}`, ...describeGroups(groups)],
  )
}

const MOST_SHOWN = 20

/** A paragraph for each of the largest groups. */
function describeGroups(groups: SummaryGroup[]): string[] {
  const rest = groups.slice(MOST_SHOWN)
  const letters = sumOf(rest, ({ count }) => count)
  const more = `And ${plural(letters, 'letter')} of ${plural(rest.length, 'more kind')}: use a filter, or --json.`
  return [
    ...groups.slice(0, MOST_SHOWN).flatMap((group) => ['', ...describeGroup(group)]),
    ...(rest.length > 0 ? ['', more] : []),
  ]
}

function describeGroup(group: SummaryGroup): string[] {
  const { count, code, dataset, topic, schemaId, path, messages, first, last, example, remedy } = group
  const place = Object.entries({ dataset, topic: topic === dataset ? undefined : topic, schema: schemaId, field: path })
  const named = place.flatMap(([name, value]) => (value === undefined ? [] : `${name} ${value}`))
  const times = first === last ? first : `${first} to ${last}`
  return [
    `${plural(count, 'letter')}: ${code}, ${named.join(', ')}`,
    ...messages.map((each, index) => {
      const share = each.count < count ? ` (${each.count.toLocaleString('en-US')})` : ''
      return `  ${index === 0 ? 'why ' : '    '}     ${each.message}${share}`
    }),
    ...(times ? [`  when     ${times}`] : []),
    `  example  ${example}`,
    ...describeRemedy(remedy).map((line, index) => `  ${index === 0 ? 'remedy' : '      '}   ${line}`),
  ]
}

const describeRemedy = ({ advice, preparation, command, effect, otherwise }: Remedy) =>
  [advice, preparation, command, effect, otherwise?.advice, otherwise?.command].filter((line) => line !== undefined)

async function dlqList(
  config: Config,
  query: CommandQuery,
  { limit = Infinity, json, isWhole }: DlqOptions,
): Promise<void> {
  const { storedLetters } = await import('../operations/letters/list.ts')
  const { hidingRules, withoutHidden } = await import('../operations/letters/hidden.ts')
  async function* lines() {
    let count = 0
    for await (const { letters, dataset, topic } of storedLetters(config, query, { isWhole })) {
      // One event may be a letter in each of its topic's datasets, under one id.
      const isShared = config.datasets.filter((each) => readsTopic(each, topic)).length > 1
      const hides = !isWhole && hidingRules(dataset)
      for (const letter of letters) {
        if (count++ === limit) return
        if (!json) yield describeLine(letter.parse(), isShared ? [dataset.name] : [])
        else yield hides ? JSON.stringify(withoutHidden(letter.parse(), dataset)) : letter.printed()
      }
    }
    if (count === 0 && !json) process.stderr.write(`${printable(nothingFound(config, query))}\n`)
  }
  await printLines(lines())
}

function describeLine({ id, timestamp, cause }: Letter, dataset: string[]): string {
  const schema = `schema ${cause.schemaId ?? '-'}`
  const why = cause.path ? `${cause.path}: ${cause.message}` : cause.message
  return [id.padEnd(20), ...dataset, (timestamp ?? '-').padEnd(24), cause.code.padEnd(15), schema.padEnd(10), why].join(
    '  ',
  )
}

async function dlqShow(config: Config, query: CommandQuery, options: DlqOptions, id?: string): Promise<void> {
  const { showStoredLetter } = await import('../operations/letters/show.ts')
  const shown = await showStoredLetter(config, id, { ...query, writerSchema: options.writerSchema })
  if (!shown) throw new ConfigError(nothingFound(config, query))
  const { letter, stored } = shown
  if (options.json && letter.isAbridged && !letter.isHidden)
    await printLines([stored.printed(JSON.stringify({ ...letter, isAbridged: false }))])
  else printResult(letter, options.json, () => describeShown(letter))
}

const MOST_HEADERS = 100

const section = (title: string, lines: string[]) => ['', title, ...lines.map((line) => `  ${line}`)]

function describeShown(letter: ShownLetter): string[] {
  const { id, dataset, cause, attempts, remedy, shownKey, headerCount } = letter
  const headers = letter.headers.slice(0, MOST_HEADERS)
  const facts = [
    ['letter', id],
    ['dataset', dataset],
    ['time', letter.timestamp ?? letter.timestampMillis],
    ['cause', `${cause.code}: ${cause.message}`],
    ['schema', cause.schemaId],
    ['field', cause.path],
    ['key', shownKey.text + (shownKey.problem ? ` (not decoded: ${shownKey.problem})` : '')],
    ...headers.map(({ key, value }) => [
      'header',
      `${key}: ${value === null && letter.isHidden ? '(hidden)' : previewBytes(value)}`,
    ]),
    [
      'headers',
      headerCount > headers.length ? `${headerCount.toLocaleString('en-US')} in all; dlq export has them` : undefined,
    ],
  ]
  const tries = attempts.map(({ startedAt, node, error }) => `${startedAt}  ${node}  ${error}`)
  return [
    ...alignColumns(facts.filter((fact): fact is string[] => fact[1] !== undefined)),
    ...describeFields(letter.decoded, cause),
    ...describeValue(letter),
    ...(tries.length > 0 ? section('Failed attempts', tries) : []),
    ...section('Remedy', describeRemedy(remedy)),
  ]
}

function describeFields({ schema, fields, isCut, isWhole, problem }: DecodedLetter, cause: ShownLetter['cause']) {
  if (!schema) return ['', `Not decoded: ${problem}`]
  const rows = fields.map(({ path, value }) => [path, value])
  if (isCut) rows.push(['…', 'the event has more fields'])
  else if (!isWhole) rows.push([cause.path ?? '', '<- cannot be read'])
  return section(`Fields, read as ${schema.name}`, alignColumns(rows))
}

function describeValue({ valueBytes, isHidden, hex: rows, cause: { byte: failing } }: ShownLetter): string[] {
  if (valueBytes === null) return []
  const lines = rows.flatMap(({ at, hex, text }) => {
    const line = `${String(at).padStart(8)}  ${hex.join(' ').padEnd(3 * HEX_ROW_BYTES)} ${text}`.trimEnd()
    const column = (failing ?? -1) - at
    if (column < 0 || column >= HEX_ROW_BYTES) return line
    return [line, `${' '.repeat(10 + 3 * column)}^^ byte ${failing}${failing === valueBytes ? ', past the end' : ''}`]
  })
  if (isHidden) lines.push('Hidden, as the dataset has field rules. dlq export has the bytes.')
  return section(`Value, ${plural(valueBytes, 'byte')}`, lines)
}

async function dlqReplay(config: Config, query: CommandQuery, options: DlqOptions): Promise<void> {
  const { replayLetters } = await import('../operations/letters/replay.ts')
  const { writerSchema, transform, bypassParser, yes: apply } = options
  const result = await interruptible(config, query.log, (signal) =>
    withCount('Tried', (onProgress) =>
      replayLetters(config, { ...query, writerSchema, transform, bypassParser, apply, signal, onProgress }),
    ),
  )
  printResult(result, options.json, () =>
    result.matched === 0 ? [nothingFound(config, query)] : describeReplay(result),
  )
  throwIfUnmerged(result)
  if (apply && result.failed > 0)
    throw new NeedsAttentionError(`${plural(result.failed, 'letter')} failed again, and stayed with one more attempt`)
}

function describeReplay(result: ReplayResult): string[] {
  const { applied, matched, landed, failed, skipped, expired = 0, untried, failures } = result
  const count = (letters: number, done: string, planned: string) =>
    `${letters.toLocaleString('en-US')} ${applied ? done : planned}`
  const parts = [
    count(landed, 'landed', 'would land'),
    count(failed, 'failed again', 'would fail again'),
    skipped > 0 && count(skipped, 'skipped', 'would be skipped'),
    expired > 0 && count(expired, 'expired', 'would expire'),
    untried > 0 && count(untried, 'left alone by the transform', 'would be left alone by the transform'),
  ]
  return [
    `Of ${plural(matched, 'letter')}, ${parts.filter(Boolean).join(', ')}.`,
    ...describeGroups(failures),
    ...(applied ? [] : ['', 'This was a preview, and nothing has changed. To replay, add --yes.']),
  ]
}

async function dlqPurge(config: Config, query: CommandQuery, options: DlqOptions): Promise<void> {
  const { purgeLetters } = await import('../operations/letters/purge.ts')
  const result = await interruptible(config, query.log, (signal) =>
    withCount('Found', (onProgress) => purgeLetters(config, { ...query, apply: options.yes, signal, onProgress })),
  )
  printResult(result, options.json, describePurge)
}

const describeOutdated = (tables: string[] = []) =>
  tables.map(
    (table) =>
      `In the current table ${table}, the keys of these letters keep an outdated row, or none, for good, unless they have ` +
      'a later change. Once they are given up, status and audit do not tell of that.',
  )

function describePurge({ applied, letters, files, outdated }: PurgeResult): string[] {
  if (applied)
    return [
      `Erased ${plural(letters, 'letter')}, and deleted ${plural(files, 'file')} of old copies.`,
      ...describeOutdated(outdated),
    ]
  return [
    `${plural(letters, 'letter')} would be erased for good, with every stored copy.`,
    ...(files > 0 ? [`${plural(files, 'file')} of old copies would be deleted too.`] : []),
    ...describeOutdated(outdated),
    'This was a preview, and nothing has changed. To purge, add --yes.',
  ]
}

async function dlqAcceptLoss(config: Config, query: CommandQuery, options: DlqOptions): Promise<void> {
  const { acceptLostLetters } = await import('../operations/letters/accept-loss.ts')
  const result = await interruptible(config, query.log, (signal) =>
    acceptLostLetters(config, { ...query, apply: options.yes, signal }),
  )
  printResult(result, options.json, () => describeLoss(result, query))
}

function describeLoss({ applied, tables, outdated }: LossResult, { problems }: CommandQuery): string[] {
  if (tables.length === 0)
    return [`No letter file is missing or damaged${problems.length > 0 ? ' in the tables that can be read' : ''}.`]
  return [
    ...tables.flatMap(({ dataset, letters, losses }) => [
      letters > 0
        ? `${dataset}: ${plural(letters, 'letter')} ${applied ? 'given up' : 'would be given up for good'}, as`
        : `${dataset}: ${applied ? 'accepted' : 'would accept'} that`,
      ...losses.map(({ reason }) => `  ${reason}`),
    ]),
    ...describeOutdated(outdated),
    ...(applied
      ? []
      : ['This was a preview, and nothing has changed. Restore what a backup has, or to accept the loss, add --yes.']),
  ]
}
