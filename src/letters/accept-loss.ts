import { type Problem, problemOf, type WithProblems } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import { commitAll, retryFenced } from '../table/commit.ts'
import { type Position, partitionKey, readEpochs } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { type Ledger, noTotals, type StoredLetterFile } from './ledger.ts'
import { fencedIfMoved, LetterIndex, liveCount, noteIn, type OnUnreadable } from './letter-index.ts'
import { Rewrite } from './rewrite.ts'

/** What an epoch's rows say, which is all that can vouch for a file that no chain reaches. */
interface EpochRows {
  has(offset: number): boolean
  /** How many more rows there are than events that landed at once. */
  replayed: number
}

export interface LossOptions {
  /** Is called only if a chain or the letter list is broken. */
  readRows(): Promise<(epoch: Position) => EpochRows | undefined>
  preview?: boolean
  signal?: AbortSignal
}

interface LossReport {
  /** Those that are given up. They count as purged. */
  letters: number
  /** What is wrong with the files that held them. */
  losses: Problem[]
}

const TRIES = 20

/** Reads every letter file, and commits a letter list without those that are missing or damaged. */
export async function acceptLoss(table: Table, store: Store, options: LossOptions): Promise<LossReport> {
  await table.refresh()
  table.assertWritable()
  const stateLoss = await table.side.loss()
  if (stateLoss && !options.preview) await table.side.acceptLoss()
  // Until the loss of the outboxes is accepted, the rows cannot be read. Replayed letters then count as lost.
  const readRows = () =>
    options.readRows().catch((error) => (stateLoss && options.preview ? () => undefined : Promise.reject(error)))
  const attempt = () => tryAccepting(table, store, { ...options, readRows }).catch(fencedIfMoved)
  const report = await retryFenced(table, attempt, TRIES)
  if (stateLoss) report.losses.unshift(problemOf(stateLoss))
  return report
}

async function tryAccepting(table: Table, store: Store, options: LossOptions): Promise<LossReport | 'fenced'> {
  table.assertWritable()
  // Both are of one version of the table.
  const [positions, index] = [readEpochs(table), await LetterIndex.open(table, store)]
  const rewrite = new Rewrite(index)
  const found: WithProblems = {}
  let rowsOf: Awaited<ReturnType<LossOptions['readRows']>> | undefined
  let letters = 0
  for (const ledger of index.ledgers) {
    const { files, gap } = await index.survey(ledger)
    const kept = await soundFiles(index, ledger, files, noteIn(found), options.signal)
    if (!gap && kept.size === files.length) continue
    const epochs = positions.get(partitionKey(ledger)) ?? []
    if (gap) {
      noteIn(found)(gap.error)
      rowsOf ??= await options.readRows()
      for (const [file, offsets] of await soundFiles(index, ledger, gap.strays, noteIn(found), options.signal, true)) {
        const position = epochs.find(({ epoch }) => epoch === file.epoch)
        const rows = position && rowsOf(position)
        // A file that holds an event which is a row, or has yet to be read, is not live.
        if (rows && file.last < position.next && !offsets.some(rows.has)) kept.set(file, offsets)
      }
    }
    const totals = rewrite.keepOnly(ledger, [...kept.keys()])
    for (const position of epochs) {
      const own = totals[position.epoch] ?? noTotals()
      totals[position.epoch] = own
      if (index.listError) own.replayed = Math.max(0, rowsOf?.(position)?.replayed ?? 0)
      const left = sumOf([...kept.keys()], ({ epoch, count }) => (epoch === position.epoch ? count : 0))
      const lost = Math.max(0, liveCount(position, own) - left)
      own.purged += lost
      letters += lost
    }
  }
  const report = { letters, losses: found.problems ?? [] }
  if (options.preview || rewrite.isEmpty) return report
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
