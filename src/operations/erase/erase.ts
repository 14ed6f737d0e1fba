import type { Config } from '../../config/load.ts'
import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, type Problem } from '../../core/errors.ts'
import { openLake } from '../../lake/lake.ts'
import type { Applying, Scope } from '../scope.ts'
import type { Condition } from './conditions.ts'
import { Eraser, type TableErasure } from './eraser.ts'
import { findLeftovers } from './leftovers.ts'
import { checkConditions } from './search.ts'
import { findUnread } from './unread.ts'

export interface EraseOptions extends Scope, Applying {
  /** A row or a letter goes if it meets any of them. */
  where: Condition[]
  /** It goes only if it meets all of them. */
  matchAll?: boolean
  signal?: AbortSignal
}

/** It holds none of the values. */
export interface EraseReport {
  applied: boolean
  datasets: DatasetErasure[]
  /** The conditions that nothing has met, counted from 1. */
  unmet: number[]
  /** Why a value may still be stored, or be about to land. The erase is complete only if there is none. */
  remaining: Problem[]
}

export interface DatasetErasure {
  dataset: string
  tables: TableErasure[]
  letters: number
  /** Letters that could not be decoded far enough to tell, and that stay. */
  unjudgedLetters: number
  /** With a current table: how many keys lose all of their events. */
  keys?: number
  /** Rows that stay although their key is one of the values, such as tombstones. */
  rowsKeyedByValue: number
  /** The fields of the conditions that rules drop, by which only letters and earlier rows can be found. */
  droppedFields: string[]
  /** Offsets in Kafka that had not landed, and so were not searched. Null if that is not known. */
  unread: number | null
}

const MOST_IDS = 50

/**
 * Removes the matching rows and letters, and all history that may quote them. Safe beside a daemon. After a kill, the same
 * call does the rest.
 */
export async function erase(config: Config, options: EraseOptions): Promise<EraseReport> {
  const { where, matchAll = false, apply = false, dataset, log, signal } = options
  checkOptions(config, options)
  const lake = await openLake(config, { log })
  const datasets = await lake.datasets(dataset)
  if (datasets.length === 0) throw new ConfigError(`--dataset: ${dataset ?? 'the config'} has no table yet`)
  const unread = await findUnread(lake, datasets, options)

  // All are searched first, so that a refusal for one changes none.
  const erasers = await mapLimited(datasets, 1, (each) => Eraser.open(each, { conditions: where, matchAll, signal }))
  const surveys = await mapLimited(erasers, 1, (eraser) => eraser.survey())
  checkConditions(erasers.map(({ search }) => search))
  for (const [at, eraser] of erasers.entries()) await eraser.assertErasable(surveys[at])

  const report: EraseReport = { applied: apply, datasets: [], unmet: [], remaining: [] }
  for (const [at, eraser] of erasers.entries()) {
    const { tables, letters } = apply ? await eraser.erase() : surveys[at]
    const { dataset, keys, rules, wanted } = eraser.search
    const { namesakes } = eraser
    report.datasets.push({
      dataset: dataset.name,
      tables,
      letters: letters.count,
      unjudgedLetters: letters.doubts.length,
      keys: dataset.current && keys.size,
      rowsKeyedByValue: namesakes.length,
      droppedFields: wanted.map(({ field }) => field).filter((field) => rules?.actionAt(field) === 'drop'),
      unread: unread[at].offsets,
    })
    const unreadable = eraser.unreadable.map((reason): Problem => ({ code: 'NEEDS_ATTENTION', reason }))
    const all = [
      ...unreadable,
      ...(letters.problems ?? []),
      ...eraser.problems,
      ...unjudged(dataset.name, letters.doubts),
      ...keyedByValue(dataset.name, 'row', namesakes),
      ...keyedByValue(dataset.name, 'letter', letters.namesakes),
      ...[unread[at].problem ?? []].flat(),
    ]
    report.remaining.push(...new Map(all.map((problem) => [problem.reason, problem])).values())
  }
  report.remaining.push(...(await findLeftovers(lake, datasets)))
  const isMet = (number: number) => erasers.some(({ search }) => search.met.has(number))
  report.unmet = [...where.keys()].flatMap((number) => (isMet(number) ? [] : number + 1))
  return report
}

function checkOptions({ datasets }: Config, { dataset, where, matchAll }: EraseOptions): void {
  if (dataset === undefined && datasets.length > 1)
    throw new ConfigError(`--dataset: say where to erase: ${datasets.map(({ name }) => name).join(', ')}`)
  if (!where?.length) throw new ConfigError('say what to erase, with --where FIELD=VALUE or --where-file FILE')
  const isText = (text: unknown) => typeof text === 'string' && text !== ''
  const faulty = where.findIndex(({ field, value }) => !isText(field) || !isText(value))
  if (faulty >= 0) throw new ConfigError(`--where: condition ${faulty + 1} needs a field and a value, both as text`)
  if (matchAll && new Set(where.map(({ field }) => field)).size < where.length)
    throw new ConfigError('--match-all: takes one value for each field, so erase one person at a time')
}

function keyedByValue(dataset: string, thing: string, keys: string[]): Problem[] {
  if (keys.length === 0) return []
  const things = keys.length === 1 ? `1 ${thing}` : `${keys.length} ${thing}s`
  const reason = `${dataset}: the key of ${things} holds a value: erase again with a condition on ${[...new Set(keys)].join(' and ')}`
  return [{ code: 'NEEDS_ATTENTION', reason }]
}

function unjudged(dataset: string, doubts: { id: string; holds: boolean }[]): Problem[] {
  if (doubts.length === 0) return []
  const ids = doubts.flatMap(({ id, holds }) => (holds ? id : []))
  const letters = doubts.length === 1 ? '1 letter' : `${doubts.length} letters`
  const holding = ids.length === 0 ? 'none has' : ids.length === 1 ? '1 has' : `${ids.length} have`
  // Those that hold a value come first, as the others may be anybody's, and worth a replay.
  const due = ids.length > 0 ? ids : doubts.map(({ id }) => id)
  const rest =
    due.length > MOST_IDS ? `. The command names only ${MOST_IDS}: to take all at once, replay or purge by --cause` : ''
  return [
    {
      code: 'NEEDS_ATTENTION',
      reason: `${dataset}: ${letters} could not be decoded far enough to be judged; ${holding} one of the values in its bytes${rest}`,
      remedy: commandLine`dlq purge --dataset ${dataset} ${due.slice(0, MOST_IDS)}`,
    },
  ]
}
