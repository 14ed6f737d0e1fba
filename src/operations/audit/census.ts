import { forEachLimited } from '../../core/concurrency.ts'
import { messageOf, NeedsAttentionError } from '../../core/errors.ts'
import { type DatasetSnapshot, openSnapshot } from '../../lake/dataset-snapshot.ts'
import type { Target } from '../../lake/target.ts'
import { letterStore } from '../../letters/location.ts'
import { noTotals } from '../../letters/manifest.ts'
import { LettersMovedError, readLetterPositions } from '../../letters/read.ts'
import { type LetterTotals, liveCount, readLetterTotals } from '../../letters/totals.ts'
import { INHERITED_ROWS_MARK } from '../../table/marks.ts'
import { droppedRows, epochName } from '../../table/positions.ts'
import { type Epoch, readHistory } from '../offsets/epochs.ts'
import { OffsetList, OffsetSet } from './offset-set.ts'
import { type RowFile, type RowRun, readRowPositions } from './row-positions.ts'
import { findSurplus } from './surplus.ts'

export const FILES_AT_ONCE = 8
const TRIES = 20

/** The rows and letters that were found of one epoch. */
export class EpochCensus {
  /** Distinct offsets. One that is both counts as a letter. */
  rows = 0
  letters = 0
  lastRow = -1
  totals: LetterTotals = noTotals()
  readonly found = new OffsetSet()
  readonly letterOffsets = new OffsetSet()
  /** Held twice in this epoch. */
  readonly doubled = new OffsetSet()
  /** Events of which another epoch holds a better copy: a row before a letter, and else the newer. */
  readonly surplus = new OffsetSet()
  /** The tables with rows among the offsets that another epoch holds too. */
  readonly sharingTables = new Set<string>()
  /** Outside what the epoch has read. */
  readonly stray = new OffsetList()
  /** The lowest and highest offset in each file of its rows. Kept only if it has siblings. */
  readonly files = new Map<RowFile, { first: number; last: number }>()

  /**
   * @param dropped rows that another engine removed, which a person has accepted
   * @param hasSiblings whether its partition has other epochs
   */
  constructor(
    readonly position: Epoch,
    readonly dropped: number,
    private readonly hasSiblings: boolean,
  ) {}

  /** How many more rows the tallies promise. Negative if there are too many. */
  get rowsShort(): number {
    const { events, letters, discarded, skipped } = this.position.tallies
    return events - letters - discarded - skipped + this.totals.replayed - this.dropped - this.rows
  }

  get lettersShort(): number {
    return liveCount(this.position, this.totals) - this.letters
  }

  addRows(offsets: ArrayLike<number>, file: RowFile): void {
    const added = this.add('rows', offsets)
    if (!this.hasSiblings) return
    const { first, last } = this.files.get(file) ?? added
    this.files.set(file, { first: Math.min(first, added.first), last: Math.max(last, added.last) })
  }

  /** Gives the lowest and highest of the offsets that are new. */
  add(kind: 'rows' | 'letters', offsets: ArrayLike<number>): { first: number; last: number } {
    const { start, next } = this.position
    let added = 0
    let first = Infinity
    let last = -1
    for (let index = 0; index < offsets.length; index++) {
      const offset = offsets[index]
      if (!(offset >= start && offset < next)) this.stray.add(Number.isNaN(offset) ? -1 : offset)
      else if (!this.found.add(offset)) this.doubled.add(offset)
      else {
        added++
        if (kind === 'letters') this.letterOffsets.add(offset)
        if (offset < first) first = offset
        if (offset > last) last = offset
      }
    }
    this[kind] += added
    if (kind === 'rows') this.lastRow = Math.max(this.lastRow, last)
    return { first, last }
  }
}

/** Rows that name an epoch which the table never read. */
export type Strangers = NonNullable<RowRun['source']> & { offsets: OffsetList; last: number }

/** What a dataset's rows and letters themselves say, as of one commit. */
export class Census {
  /** By `epochName`. */
  readonly epochs = new Map<string, EpochCensus>()
  readonly strangers = new Map<string, Strangers>()
  /** Rows that name no position at all. */
  unplaced = 0
  /** Files that could not be read. */
  readonly faults: string[] = []
  /** By `partitionKey`. */
  readonly history: Map<string, Epoch[]>

  private constructor(readonly snapshot: DatasetSnapshot) {
    this.history = readHistory(snapshot.home)
    for (const positions of this.history.values()) {
      for (const position of positions)
        this.epochs.set(
          epochName(position),
          new EpochCensus(position, droppedRows(snapshot.home, position), positions.length > 1),
        )
    }
  }

  /** Starts again if a purge or a vacuum takes files from under it. */
  static async take(target: Target, onProgress?: (files: number, total: number) => void): Promise<Census> {
    for (let tries = 1; ; tries++) {
      const census = new Census(await openSnapshot(target))
      try {
        for (const table of census.snapshot.tables) table.assertReadable()
        await census.readLetters(target)
        const unread = await census.readRows(onProgress)
        unread.push(...(await findSurplus(census, target)))
        if (tries === TRIES || (await areLive(unread, target))) return census
      } catch (error) {
        if (!(error instanceof LettersMovedError) || tries === TRIES) throw error
      }
    }
  }

  of(position: Parameters<typeof epochName>[0]): EpochCensus {
    return this.epochs.get(epochName(position)) as EpochCensus
  }

  /** Rows that no epoch accounts for. */
  get foreignRows(): number {
    return [...this.strangers.values()].reduce((sum, { offsets }) => sum + offsets.count, this.unplaced)
  }

  get inheritedRows(): number {
    return this.snapshot.home.mark(INHERITED_ROWS_MARK) ?? 0
  }

  /** They come first, as a replay or a purge lets go of their files much sooner than a vacuum does of rows. */
  private async readLetters(target: Target) {
    const { home } = this.snapshot
    const { store } = letterStore(home, target.letterStore)
    try {
      for (const [name, totals] of await readLetterTotals(home, store)) {
        const epoch = this.epochs.get(name)
        if (epoch) epoch.totals = totals
      }
      for await (const run of readLetterPositions(home, store)) {
        const epoch = this.epochs.get(epochName(run))
        if (epoch) epoch.add('letters', run.offsets)
        else this.faults.push(`${run.topic}/${run.partition} has letters of epoch ${run.epoch}, which was never read`)
      }
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
      this.faults.push(error.message)
    }
  }

  private readRows(onProgress?: (files: number, total: number) => void): Promise<RowFile[]> {
    const { files } = this.snapshot
    let done = 0
    return this.readFiles(files, (file) =>
      readRowPositions(file, (run) => this.addRows(run, file)).finally(() => onProgress?.(++done, files.length)),
    )
  }

  /** Notes and returns the files that could not be read. `read` resolves to what is wrong with one. */
  async readFiles(files: Iterable<RowFile>, read: (file: RowFile) => Promise<unknown>): Promise<RowFile[]> {
    const unread: RowFile[] = []
    await forEachLimited(files, FILES_AT_ONCE, async (file) => {
      const fault = await read(file)
      if (!fault) return
      unread.push(file)
      this.faults.push(`the data file ${file.store.url}/${file.path} cannot be read: ${messageOf(fault)}`)
    })
    return unread
  }

  private addRows({ source, offsets }: RowRun, file: RowFile): void {
    const epoch = source && this.epochs.get(epochName(source))
    if (epoch) epoch.addRows(offsets, file)
    else if (!source) this.unplaced += offsets.length
    else {
      const strangers = this.strangers.get(epochName(source)) ?? { ...source, offsets: new OffsetList(), last: -1 }
      this.strangers.set(epochName(source), strangers)
      for (const offset of offsets) {
        strangers.offsets.add(Number.isNaN(offset) ? -1 : offset)
        if (offset > strangers.last) strangers.last = offset
      }
    }
  }
}

async function areLive(files: RowFile[], target: Target): Promise<boolean> {
  if (files.length === 0) return true
  const urlOf = ({ store, path }: RowFile) => `${store.url}/${path}`
  const live = new Set((await openSnapshot(target)).files.map(urlOf))
  return files.every((file) => live.has(urlOf(file)))
}
