import { NeedsAttentionError, when } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { sumOf } from '../../core/sum.ts'
import type { Dataset } from '../../lake/lake.ts'
import type { LetterBatch } from '../../letters/batch.ts'
import { LetterIndex, LettersMovedError } from '../../letters/letter-index.ts'
import type { Landing, Replacement, Replacer, RowTest } from '../../sink/repeats.ts'
import { Adjustments, type EpochName, RELOAD } from '../../table/adjustments.ts'
import { combine, FencedError, type Pending } from '../../table/commit.ts'
import { type Epoch, epochsByPartition, readBefore } from '../../table/epochs.ts'
import { forbidsRemoval } from '../../table/formats.ts'
import { liveFiles } from '../../table/live-files.ts'
import { RELOAD_MARK } from '../../table/marks.ts'
import { epochName, partitionKey } from '../../table/positions.ts'
import type { Change, Table } from '../../table/table.ts'
import { RowRemoval } from '../rows/row-removal.ts'
import { LostFileError } from '../rows/unreadable.ts'
import { OldCopies } from './old-copies.ts'
import { OldLetters } from './old-letters.ts'
import { type KnownOffsets, OldRows } from './old-rows.ts'
import { countReplaced, moveOutcomes } from './outcomes.ts'
import { RowOffsets } from './row-offsets.ts'

// A batch's old copies are looked for as of one version of the table. Whatever could make another copy since then fences
// the commit: a compaction or an erase removes a file that it removes, a replay moves the letter list that it moves, a
// reload moves the reload mark, and a rewind reads into a reload's offsets.
//
// Whether a failing event has a row to keep must be known before the policy sees it, and is first told by offsets alone.
// The commit knows better, and is fenced if that was wrong.

/** Why the dataset's rows cannot be replaced, if so. */
export function whyRowsStay({ isByRecord, config }: Dataset, table: Table): string | undefined {
  if (isByRecord) return 'its rows are in a table for each {record}, and no commit spans tables'
  // The next commit sets the config's properties.
  const isToBe = forbidsRemoval(config.format, config.tableProperties)
  return table.format.isAppendOnly || isToBe ? 'its table is set to be append-only' : undefined
}

/**
 * @param mode a rewind lands events in a new epoch; a reload, or its preview, in the one that holds them
 * @param replacesAll has a row go even if its event now fails
 */
export function replacerFor(dataset: Dataset, mode: 'rewind' | 'reload' | 'preview', replacesAll = false): Replacer {
  const log = dataset.lake.log.child({ dataset: dataset.name })
  const context: Context = { dataset, mode, replacesAll, known: new Map(), rowless: new Set(), log }
  return {
    rowTest: (table) => rowTest(context, table),
    replace: (table, landings, letters) => new BatchReplacement(context, table, landings, letters),
  }
}

interface Context {
  dataset: Dataset
  mode: 'rewind' | 'reload' | 'preview'
  replacesAll: boolean
  known: KnownOffsets
  /** By `eventKey`, the events for which a commit has found no row, though one seemed to have their offset. */
  rowless: Set<string>
  log: Log
}

const eventKey = (epoch: EpochName, offset: number) => `${epochName(epoch)}/${offset}`

function rowTest({ dataset, mode, replacesAll, rowless }: Context, table: Table): RowTest {
  if (replacesAll || whyRowsStay(dataset, table)) return async () => false
  const rows = new RowOffsets(table)
  const epochs = epochsByPartition(table)
  return async (own, offset) => {
    if (rowless.has(eventKey(own, offset))) return false
    for (const { epoch, start, next } of readBefore(epochs.get(partitionKey(own)) ?? [], own.epoch))
      if (start <= offset && offset < next && (await rows.has({ ...own, epoch }, offset))) return true
    return mode !== 'rewind' && rows.has(own, offset)
  }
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

  landed(): void {
    const events = sumOf(this.landings, ({ kept }) => kept.size)
    if (events > 0 && !this.isReload)
      this.context.log.warn({ events }, 'events that were read again have failed, and keep their old rows')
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
    if (refusal && landings.some(({ kept }) => kept.size > 0)) throw new FencedError()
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
    if (landings.filter((landing) => !this.keepsRightly(landing, rows)).length > 0) throw new FencedError()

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
      const earlier = () => all.filter((each) => each !== copies && each.landing === copies.landing)
      if (own.includes(copies))
        moveOutcomes(table, position, letters.totalsOf(position), copies, earlier(), adjustments)
      else countReplaced(table, position, copies, adjustments)
    }
    for (const { epoch, kept } of isReload ? [] : landings) adjustments.add(epoch, 'kept', kept.size)
    const reloadMark = { key: RELOAD_MARK, expect: reloads, next: isReload ? (reloads ?? 0) + 1 : undefined }
    const change: Change = { marks: [reloadMark, ...adjustments.marks(table)] }
    if (isReload || this.replaced.rows + this.replaced.letters > 0) change.operation = RELOAD
    if (isReload) change.holds = () => !this.isOvertaken(epochsByPartition(table))
    return combine(combine(removal.prepare(), await letters.rewrite.prepare()), change)
  }

  /** Whether the failed events that were kept are just those with a row. If not, the next reading will know. */
  private keepsRightly(landing: Landing, rows: OldRows): boolean {
    const { epoch, kept, letters, discarded } = landing
    const { replacesAll, rowless } = this.context
    const failed = new Set([...kept, ...letters, ...discarded])
    if (replacesAll || failed.size === 0) return true
    const withRow = rows.among(landing, failed)
    const misjudged = [...failed].filter((offset) => withRow.has(offset) !== kept.has(offset))
    for (const offset of misjudged) rowless[kept.has(offset) ? 'add' : 'delete'](eventKey(epoch, offset))
    return misjudged.length === 0
  }

  private copiesOf(landing: Landing, epochs: Epoch[]): OldCopies[] {
    const { epoch } = landing
    const uncutSince = (read: number) => landing.uncutBelow(epochs.find((each) => each.epoch === read) as Epoch)
    const earlier = readBefore(epochs, epoch.epoch).map(
      (span) => new OldCopies(landing, { ...epoch, epoch: span.epoch }, span, uncutSince(span.epoch)),
    )
    // The reload has made sure that the log still holds the position of the newest epoch.
    const uncut = () => (epochs.at(-1)?.epoch === epoch.epoch ? Infinity : uncutSince(epoch.epoch))
    const own = this.isReload ? [new OldCopies(landing, epoch, { start: 0, next: Infinity }, uncut())] : []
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

  /**
   * A rewind goes on beside lost letters, and beside a sound file that Sluice cannot copy, whose doubles the audit names.
   * A reload's would be in one epoch, where nothing tells them apart.
   */
  private readonly onUnreadable = (error: NeedsAttentionError): void => {
    if (this.isReload || error instanceof LostFileError) throw error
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
