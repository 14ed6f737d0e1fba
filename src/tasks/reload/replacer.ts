import { NeedsAttentionError, when } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { sumOf } from '../../core/sum.ts'
import type { Dataset } from '../../lake/lake.ts'
import type { LetterBatch } from '../../letters/batch.ts'
import { LetterIndex, LettersMovedError } from '../../letters/letter-index.ts'
import type { Landing, Replacement, Replacer } from '../../sink/repeats.ts'
import { Adjustments, RELOAD } from '../../table/adjustments.ts'
import { combine, FencedError, type Pending } from '../../table/commit.ts'
import { type Epoch, epochsByPartition, readBefore } from '../../table/epochs.ts'
import { liveFiles } from '../../table/live-files.ts'
import { RELOAD_MARK } from '../../table/marks.ts'
import { partitionKey } from '../../table/positions.ts'
import type { Change, Table } from '../../table/table.ts'
import { RowRemoval } from '../rows/row-removal.ts'
import { OldCopies } from './old-copies.ts'
import { OldLetters } from './old-letters.ts'
import { type KnownOffsets, OldRows } from './old-rows.ts'
import { moveOutcomes } from './outcomes.ts'

// A batch's old copies are looked for as of one version of the table. Whatever could make another copy since then fences
// the commit: a compaction or an erase removes a file that it removes, a replay moves the letter list that it moves, a
// reload moves the reload mark, and a rewind reads into a reload's offsets.

/** Why the dataset's rows cannot be replaced, if so. */
export function whyRowsStay({ isByRecord }: Pick<Dataset, 'isByRecord'>, table: Table): string | undefined {
  if (isByRecord) return 'its rows are in a table for each {record}, and no commit spans tables'
  return table.format.isAppendOnly ? 'its table is set to be append-only' : undefined
}

/** @param mode a rewind lands events in a new epoch; a reload, or its preview, in the one that holds them */
export function replacerFor(dataset: Dataset, mode: 'rewind' | 'reload' | 'preview'): Replacer {
  const context: Context = { dataset, mode, known: new Map(), log: dataset.lake.log.child({ dataset: dataset.name }) }
  return (table, landings, letters) => new BatchReplacement(context, table, landings, letters)
}

interface Context {
  dataset: Dataset
  mode: 'rewind' | 'reload' | 'preview'
  known: KnownOffsets
  log: Log
}

class BatchReplacement implements Replacement {
  readonly replaced = { rows: 0, letters: 0 }
  private readonly parts: Pending[] = []
  private readonly isReload: boolean

  constructor(
    private readonly context: Context,
    private readonly table: Table,
    private readonly landings: Landing[],
    private readonly newLetters: LetterBatch,
  ) {
    this.isReload = context.mode !== 'rewind'
  }

  prepare(): Promise<Change> {
    return this.plan().catch(when(LettersMovedError, () => Promise.reject(new FencedError())))
  }

  async discard(): Promise<void> {
    for (const part of this.parts) await part.discard?.()
  }

  private async plan(): Promise<Change> {
    const { table, isReload, landings } = this
    const { dataset, mode, known } = this.context
    const store = await dataset.letters(table)
    await table.refresh()
    const refusal = whyRowsStay(dataset, table)
    if (refusal && isReload) throw new NeedsAttentionError(`${dataset.name} cannot be reloaded: ${refusal}`)
    if (refusal) return { marks: [] }

    // All of these are taken before the table can move on.
    const reloads = table.mark(RELOAD_MARK)
    const epochs = epochsByPartition(table)
    const rows = new OldRows(table, liveFiles(table), known, this.onUnreadable)
    const letters = new OldLetters(await LetterIndex.open(table, store), this.onUnreadable)

    const epochsOf = ({ epoch }: Landing) => epochs.get(partitionKey(epoch)) ?? []
    if (isReload && this.isOvertaken(epochs))
      throw new NeedsAttentionError('a rewind has read into the range meanwhile; run the reload again')
    const all = landings.flatMap((landing) => this.copiesOf(landing, epochsOf(landing)))
    await rows.find(all)
    await letters.find(all)
    const own = all.filter(({ epoch, landing }) => epoch.epoch === landing.epoch.epoch)
    for (const copies of own) assertSameEvents(copies)

    const removal = new RowRemoval(table, dataset.config.compression)
    this.parts.push(removal, letters.rewrite)
    await rows.remove(mode === 'preview' ? undefined : removal)
    await letters.remove()
    if (isReload) await letters.adopt(this.newLetters)
    this.replaced.rows = rows.count
    this.replaced.letters = sumOf(all, (copies) => copies.letters.size)

    const adjustments = new Adjustments()
    for (const copies of all) {
      const position = epochsOf(copies.landing).find(({ epoch }) => epoch === copies.epoch.epoch) as Epoch
      if (own.includes(copies)) moveOutcomes(table, position, letters.totalsOf(position), copies, adjustments)
      else adjustments.add(position, 'replaced', copies.rows.size + copies.letters.size)
    }
    const reloadMark = { key: RELOAD_MARK, expect: reloads, next: isReload ? (reloads ?? 0) + 1 : undefined }
    const change: Change = { marks: [reloadMark, ...adjustments.marks(table)] }
    if (isReload || this.replaced.rows + this.replaced.letters > 0) change.operation = RELOAD
    if (isReload) change.holds = () => !this.isOvertaken(epochsByPartition(table))
    return combine(combine(removal.prepare(), await letters.rewrite.prepare()), change)
  }

  private copiesOf(landing: Landing, epochs: Epoch[]): OldCopies[] {
    const { epoch } = landing
    const earlier = readBefore(epochs, epoch.epoch).map(
      (span) => new OldCopies(landing, { ...epoch, epoch: span.epoch }, span),
    )
    // The reload has made sure that the log still holds the position of the newest epoch.
    const isNewest = epochs.at(-1)?.epoch === epoch.epoch
    const own = this.isReload ? [new OldCopies(landing, epoch, { start: 0, next: Infinity }, isNewest)] : []
    return [...earlier, ...own].filter(({ offsets }) => offsets.min <= offsets.max)
  }

  /** Whether a later epoch has read some of the offsets, whose rows are then that epoch's. */
  private isOvertaken(epochs: Map<string, Epoch[]>): boolean {
    return this.landings.some(({ epoch, offsets }) =>
      epochs
        .get(partitionKey(epoch))
        ?.some(
          ({ epoch: later, start, next }) =>
            later > epoch.epoch && Math.max(start, offsets[0]) < Math.min(next, offsets[offsets.length - 1] + 1),
        ),
    )
  }

  /** A rewind may be meant to bring back just what such a file held, so it goes on. A reload would double its events. */
  private readonly onUnreadable = (error: NeedsAttentionError): void => {
    if (this.isReload) throw error
    this.context.log.warn({ reason: error.reason }, 'events land again beside old copies that cannot be read')
  }
}

/** In their own epoch, a reload's rows would be doubles of any that stay. */
function assertSameEvents(copies: OldCopies): void {
  if (copies.isSameEvent(copies.lastSeen)) return
  const { topic, partition } = copies.epoch
  throw new NeedsAttentionError(
    `${topic}/${partition}: offset ${copies.lastSeen} now has another timestamp than the table has for it, as after a cut of the log, so it may be another event`,
  )
}
