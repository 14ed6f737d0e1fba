import type { Config } from '../../config/load.ts'
import { NeedsAttentionError, type Problem, problemOf, type WithProblems, when } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { type Dataset, openLake } from '../../lake/lake.ts'
import { type Ledger, noTotals, type StoredLetterFile } from '../../letters/ledger.ts'
import { fencedIfMoved, LetterIndex, liveCount, noteIn, type OnUnreadable } from '../../letters/letter-index.ts'
import { Rewrite } from '../../letters/rewrite.ts'
import type { Store } from '../../store/store.ts'
import { Adjustments, lapsedLetters, withReloads } from '../../table/adjustments.ts'
import { commitAll, retryFenced } from '../../table/commit.ts'
import { ErasedPositions } from '../../table/erased.ts'
import { lostEvents, tolerating } from '../../table/given-up.ts'
import { epochName, partitionKey, readEpochs } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import type { EpochCensus } from '../audit/epoch.ts'
import { openGaps } from '../offsets/jumps.ts'
import type { Applying } from '../scope.ts'
import { lastingProblems } from '../status/current-status.ts'
import { LeftOut, type LetterQuery, letterTables } from './query.ts'

export interface LossQuery extends Omit<LetterQuery, 'filter' | 'cache'>, Applying {}

export interface LossResult {
  applied: boolean
  /** Those that have lost files: how many letters are given up, and what is wrong with each file. */
  tables: { dataset: string; letters: number; losses: Problem[] }[]
  /** The current tables that lack those letters' changes for good, and are no longer `stale` for them. */
  outdated?: string[]
}

/**
 * Gives up the letters whose files are missing or damaged, or that have expired, which the audit counts as discarded; and
 * the changes that a current table lacks for a gap or for lost rows.
 */
export async function acceptLostLetters(config: Config, query: LossQuery = {}): Promise<LossResult> {
  const { apply = false, log } = query
  const leftOut = new LeftOut(query)
  const tables: LossResult['tables'] = []
  const outdated: string[] = []
  for (const dataset of await letterTables(await openLake(config, { log }), query.dataset)) {
    await leftOut.unless(dataset, async () => {
      const report = await acceptLoss(dataset, query)
      if (report.losses.length > 0) tables.push({ dataset: dataset.name, ...report })
      if (report.letters > 0 && dataset.current) outdated.push(dataset.current.name)
    })
  }
  leftOut.throwUnlessHeard()
  return { applied: apply, tables, ...(outdated.length > 0 && { outdated }) }
}

interface LossReport {
  /** Those that are given up. They count as purged. */
  letters: number
  /** What is wrong with the files that held them. */
  losses: Problem[]
}

const TRIES = 20

/** Reads every letter file, and commits a letter list without those that are missing or damaged. */
async function acceptLoss(dataset: Dataset, query: LossQuery): Promise<LossReport> {
  const table = await dataset.open()
  const store = await dataset.letters(table)
  await table.refresh()
  table.assertWritable()
  const stateLoss = await table.side.loss()
  if (stateLoss && query.apply) await table.side.acceptLoss()
  const erasedLoss = await ErasedPositions.open(table).then(() => undefined, when(NeedsAttentionError, problemOf))
  if (erasedLoss && query.apply) await ErasedPositions.forget(table)
  // Until the loss of the outboxes is accepted, the rows cannot be read. Replayed letters then count as lost.
  const readRows = () =>
    rowsOf(dataset).catch((error) => (stateLoss && !query.apply ? new Map() : Promise.reject(error)))
  const report = await retryFenced(table, () => tryAccepting(table, store, readRows, query).catch(fencedIfMoved), TRIES)
  if (erasedLoss) report.losses.unshift(erasedLoss)
  if (stateLoss) report.losses.unshift(problemOf(stateLoss))
  const stale = await retryFenced(table, () => acceptStaleness(dataset, table, query))
  return { letters: report.letters + stale.letters, losses: [...report.losses, ...stale.losses] }
}

/** Expired letters, skipped offsets and lost rows are gone already. All that is left of them is that a current table is stale. */
async function acceptStaleness(dataset: Dataset, table: Table, { apply }: LossQuery): Promise<LossReport | 'fenced'> {
  const losses = lastingProblems(dataset.name, table)
  if (!dataset.current || losses.length === 0) return { letters: 0, losses: [] }
  const report = { letters: lapsedLetters(table), losses }
  if (!apply) return report
  const adjustments = new Adjustments()
  adjustments.addLapsed(-report.letters)
  const marks = [...adjustments.marks(table), ...openGaps(table).map(({ mark }) => mark)]
  if (lostEvents(table) > 0) marks.push(tolerating(table, lostEvents(table)))
  return (await table.commit({ operation: 'ACCEPT STALE KEYS', marks })) === 'landed' ? report : 'fenced'
}

/** What each epoch's rows say, by `epochName`, which is all that can vouch for a file that no chain reaches. */
async function rowsOf(dataset: Dataset): Promise<Map<string, EpochCensus>> {
  const { Census } = await import('../audit/census.ts')
  return (await Census.take(dataset)).epochs
}

/** @param readRows is called only if a chain or the letter list is broken */
async function tryAccepting(
  table: Table,
  store: Store,
  readRows: () => Promise<Map<string, EpochCensus>>,
  { apply, signal }: LossQuery,
): Promise<LossReport | 'fenced'> {
  table.assertWritable()
  // Both are of one version of the table.
  const [positions, index] = [readEpochs(table), await LetterIndex.open(table, store)]
  const rewrite = new Rewrite(index)
  const found: WithProblems = {}
  let census: Map<string, EpochCensus> | undefined
  let letters = 0
  for (const ledger of index.ledgers) {
    const { files, gap } = await index.survey(ledger)
    const kept = await soundFiles(index, ledger, files, noteIn(found), signal)
    if (!gap && kept.size === files.length) continue
    const epochs = positions.get(partitionKey(ledger)) ?? []
    if (gap) {
      noteIn(found)(gap.error)
      census ??= await readRows()
      for (const [file, offsets] of await soundFiles(index, ledger, gap.strays, noteIn(found), signal, true)) {
        const position = epochs.find(({ epoch }) => epoch === file.epoch)
        const rows = position && census.get(epochName(position))?.found
        // A file that holds an event which is a row, or has yet to be read, is not live.
        if (rows && file.last < position.next && !offsets.some((offset) => rows.has(offset))) kept.set(file, offsets)
      }
    }
    const totals = rewrite.keepOnly(ledger, [...kept.keys()])
    for (const position of epochs) {
      const own = totals[position.epoch] ?? noTotals()
      totals[position.epoch] = own
      const rows = census?.get(epochName(position))
      // Without the list, the rows beyond the events that landed at once are the replayed ones.
      if (index.listError) own.replayed = rows ? Math.max(0, rows.totals.replayed - rows.rowsShort) : 0
      const left = sumOf([...kept.keys()], ({ epoch, count }) => (epoch === position.epoch ? count : 0))
      const lost = Math.max(0, liveCount(withReloads(table, position), own) - left)
      own.purged += lost
      letters += lost
    }
  }
  const report = { letters, losses: found.problems ?? [] }
  if (!apply || rewrite.isEmpty) return report
  const named = { prepare: () => ({ operation: 'ACCEPT LOST LETTERS', marks: [] }) }
  return (await commitAll(table, [rewrite, named])) === 'landed' ? report : 'fenced'
}

/** Each file that can be read, and if asked, the offsets of its letters. */
async function soundFiles(
  index: LetterIndex,
  ledger: Ledger,
  files: StoredLetterFile[],
  onUnreadable: OnUnreadable,
  signal: AbortSignal | undefined,
  withOffsets = false,
) {
  const sound = new Map<StoredLetterFile, number[]>()
  const apart = files.map((file) => ({ epoch: file.epoch, last: Number(file.last), files: [file] }))
  for await (const [group, letters] of index.read(ledger, apart, onUnreadable)) {
    signal?.throwIfAborted()
    if (letters) sound.set(group.files[0], withOffsets ? letters.map(({ offset }) => offset) : [])
  }
  return sound
}
