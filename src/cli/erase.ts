import { buffer } from 'node:stream/consumers'
import type { Command } from 'commander'
import type { DatasetErasure, EraseReport } from '../operations/erase/erase.ts'
import { interruptible } from './long-work.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig, YES } from './options.ts'
import { plural, printResult } from './output.ts'

interface EraseFlags extends GlobalOptions {
  where?: string[]
  whereFile?: string[]
  matchAll?: boolean
  yes?: boolean
  json?: boolean
}

const repeated = (value: string, values: string[] = []) => [...values, value]

export function declareErase(program: Command): void {
  program
    .command('erase')
    .description("remove a person's rows and letters from all that Sluice stores, history included")
    .option('--where <field=value>', 'what to erase; if repeated, whatever meets any of them', repeated)
    .option(
      '--where-file <file>',
      'the same, one on each line, which keeps values out of the shell; - is stdin',
      repeated,
    )
    .option('--match-all', 'erase only what meets all of the conditions')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => eraseCommand(command.optsWithGlobals()))
}

async function eraseCommand(flags: EraseFlags): Promise<void> {
  const { dataset, matchAll, yes, json } = flags
  const where = await conditionsOf(flags)
  const config = await loadConfig(flags.config)
  const { erase } = await import('../operations/erase/erase.ts')
  const { throwIfAny } = await import('../operations/letters/query.ts')
  const log = (await import('./logger.ts')).commandLogger(config)
  const report = await interruptible(config, log, (signal) =>
    erase(config, { dataset, where, matchAll, apply: yes, log, signal }),
  )
  const rule = where.length > 1 ? [`Matching ${matchAll ? 'all' : 'any'} of ${where.length} conditions.`] : []
  printResult(report, json, () => [...rule, ...describe(report)])
  throwIfAny(report.remaining)
}

async function conditionsOf({ where = [], whereFile = [] }: EraseFlags) {
  const { parseCondition, parseConditions } = await import('../operations/erase/conditions.ts')
  const { readTextFile } = await import('../core/text-file.ts')
  let conditions = where.map((text, at) =>
    parseCondition(text, where.length > 1 ? `--where number ${at + 1}` : '--where'),
  )
  for (const file of whereFile) {
    const name = file === '-' ? 'stdin' : file
    const text = await readTextFile(name, '--where-file', file === '-' ? () => buffer(process.stdin) : undefined)
    conditions = conditions.concat(parseConditions(text, name))
  }
  return conditions
}

const MOST_NUMBERS = 20

function describe({ applied, datasets, unmet }: EraseReport): string[] {
  const numbers = unmet.slice(0, MOST_NUMBERS).join(', ')
  const more = unmet.length > MOST_NUMBERS ? ` and ${unmet.length - MOST_NUMBERS} more` : ''
  return [
    ...datasets.flatMap((each) => describeDataset(each, applied)),
    ...(unmet.length > 0
      ? [`Nothing matches condition ${numbers}${more}. Values are compared exactly, case included.`]
      : []),
    '',
    `${applied ? 'This erase has ended' : 'An erase ends'} time travel to all earlier versions of these tables, whatever it finds.`,
    'Running queries may fail, and streaming readers must start afresh.',
    "Out of its reach are Kafka's topics, ingested files, a bucket's old versions and unfinished uploads, backups and copies.",
    ...(applied ? [] : ['', 'This was a preview, and nothing has changed. To erase, add --yes.']),
  ]
}

function describeDataset(erasure: DatasetErasure, applied: boolean): string[] {
  const { dataset, tables, letters, unjudgedLetters, keys, droppedFields, unread } = erasure
  const verb = applied ? 'erased' : 'would erase'
  const unjudged = unjudgedLetters > 0 ? `; ${plural(unjudgedLetters, 'letter')} not judged` : ''
  const notes = [
    keys && `every event of ${plural(keys, 'key')} goes, as there is a current table`,
    ...droppedFields.map((field) => `rules drop ${field}, so find the rows since then by another field`),
    !applied && unread && `${plural(unread, 'offset')} in Kafka had yet to land, which an erase needs to be complete`,
  ]
  return [
    ...tables.map(({ table, rows, files }) => `${table}: ${verb} ${plural(rows, 'row')} in ${plural(files, 'file')}`),
    `${dataset}: ${verb} ${plural(letters, 'letter')}${unjudged}`,
    ...notes.flatMap((note) => (note ? `${dataset}: ${note}` : [])),
  ]
}
