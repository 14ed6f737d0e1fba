import { forEachLimited } from '../../core/concurrency.ts'
import { messageOf, NeedsAttentionError } from '../../core/errors.ts'
import type { Dataset } from '../../lake/lake.ts'
import { type DatasetSnapshot, openSnapshot, type RowFile } from '../../lake/snapshot.ts'
import { LettersMovedError, readLetterTotals } from '../../letters/letter-index.ts'
import { readLetterPositions } from '../../letters/read.ts'
import { adjustedIn, expiryFloor, withReloads } from '../../table/adjustments.ts'
import { byTopicId, type Epoch, epochsByPartition } from '../../table/epochs.ts'
import { SKIPS_VALUES_PROPERTY } from '../../table/marks.ts'
import { droppedRows, epochName } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { acceptMissingCommand } from '../../table/table-format.ts'
import { findDamage } from '../../tasks/rows/damage.ts'
import { type RowRun, readRowPositions } from '../../tasks/rows/row-positions.ts'
import { Overlaps } from './doubles.ts'
import { EpochCensus } from './epoch.ts'
import { OffsetList } from './offset-list.ts'

export const FILES_AT_ONCE = 8
const TRIES = 20

/** Rows that name an epoch which the table never read. */
type Strangers = NonNullable<RowRun['source']> & { offsets: OffsetList }

interface CensusOptions {
  /** Reads all columns, and so finds damage outside those that tell where a row came from. */
  readsAll?: boolean
  onProgress?(files: number, total: number): void
}

/** What a dataset's rows and letters themselves say, as of one commit. */
export class Census {
  /** By `epochName`. */
  readonly epochs = new Map<string, EpochCensus>()
  readonly strangers = new Map<string, Strangers>()
  /** Rows that name no position at all. */
  unplaced = 0
  /** Why files could not be read. */
  readonly failures: string[] = []
  /** The commands that mend those failures, where there are any. */
  readonly remedies: string[] = []
  /** Each table's files that are missing or corrupt. */
  readonly lost = new Map<Table, RowFile[]>()
  /** The epochs of each, by `partitionKey`. */
  readonly partitions: Map<string, Epoch[]>

  private constructor(
    readonly dataset: Dataset,
    readonly snapshot: DatasetSnapshot,
  ) {
    this.partitions = epochsByPartition(snapshot.home)
    const { home, tables } = snapshot
    for (const positions of this.partitions.values()) {
      const floor = Math.max(...tables.map((table) => expiryFloor(table, positions[0]) ?? -Infinity))
      for (const position of positions) {
        const { dropped, erased, expired, replaced, kept } = adjustedIn(tables, position)
        const removed = { dropped: droppedRows(home, position) + dropped, erased, expired, replaced, kept }
        const circumstances = {
          floor,
          hasSiblings: positions.length > 1,
          skipsValues: SKIPS_VALUES_PROPERTY in home.properties,
        }
        this.epochs.set(epochName(position), new EpochCensus(withReloads(home, position), removed, circumstances))
      }
    }
  }

  /** Starts again if a purge or a vacuum takes files from under it. */
  static async take(dataset: Dataset, options: CensusOptions = {}): Promise<Census> {
    for (let tries = 1; ; tries++) {
      const census = new Census(dataset, await openSnapshot(dataset))
      try {
        for (const table of census.snapshot.tables) table.assertReadable()
        await census.readLetters()
        const unread = await census.readRows(options)
        unread.push(...(await census.findSurplus()))
        if (tries === TRIES || (await areLive(unread, dataset))) return census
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

  /** Letters are read before rows, as a replay or a purge deletes their files much sooner than a vacuum deletes rows'. */
  private async readLetters() {
    const { home } = this.snapshot
    const store = await this.dataset.letters(home)
    try {
      for (const [name, totals] of await readLetterTotals(home, store)) {
        const epoch = this.epochs.get(name)
        if (epoch) epoch.totals = totals
      }
      for await (const run of readLetterPositions(home, store)) {
        const epoch = this.epochs.get(epochName(run))
        if (epoch) epoch.add('letters', run.offsets)
        else this.failures.push(`${run.topic}/${run.partition} has letters of epoch ${run.epoch}, which was never read`)
      }
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
      this.failures.push(error.message)
      if (error.remedy) this.remedies.push(error.remedy)
    }
  }

  private readRows({ readsAll, onProgress }: CensusOptions): Promise<RowFile[]> {
    const { files, added } = this.snapshot
    let done = 0
    return this.readFiles(files, async (file) => {
      const failure = await readRowPositions(file, added, (run) => this.addRows(run, file))
      onProgress?.(++done, files.length)
      return failure ?? (readsAll && findDamage(file))
    })
  }

  /** Fills in each epoch's `surplus`. It reads again only what two epochs hold, and returns the files that it could not. */
  private async findSurplus(): Promise<RowFile[]> {
    // Half-read files would make the same events look like others.
    if (this.failures.length > 0) return []
    const groups = [...this.partitions.values()].flatMap(byTopicId)
    const { home, added } = this.snapshot
    const overlaps = new Overlaps(
      home,
      groups.map((epochs) => epochs.map((epoch) => this.of(epoch))),
    )
    for await (const run of overlaps.hasLetters ? readLetterPositions(home, await this.dataset.letters(home)) : []) {
      for (const overlap of overlaps.of(run)) overlap.note(run.offsets, run.timestamps())
    }
    const noteRows = ({ source, offsets, times, numbers }: RowRun) => {
      // An event counts once, however many rows it has.
      const ofEvents = (values: Float64Array) =>
        numbers ? values.filter((_, row) => !(numbers.indexes[row] > 0)) : values
      for (const overlap of source ? overlaps.of(source) : []) overlap.note(ofEvents(offsets), ofEvents(times))
    }
    const unread = await this.readFiles(overlaps.files, (file) => readRowPositions(file, added, noteRows, true))
    for (const overlap of overlaps.all) overlap.markSurplus()
    return unread
  }

  /** Notes and returns the files that could not be read. `read` resolves to what is wrong with one. */
  private async readFiles(files: Iterable<RowFile>, read: (file: RowFile) => Promise<unknown>): Promise<RowFile[]> {
    const unread: RowFile[] = []
    await forEachLimited(files, FILES_AT_ONCE, async (file) => {
      const failure = await read(file)
      if (!failure) return
      unread.push(file)
      this.failures.push(`the data file ${file.store.url}/${file.path} cannot be read: ${messageOf(failure)}`)
      if (await findDamage(file)) this.noteLost(file)
    })
    return unread
  }

  /** A file that is still in an outbox is in no table to be taken out of. */
  private noteLost(file: RowFile): void {
    const table = this.snapshot.tables.find(({ store, files }) => store === file.store && files.has(file.path))
    if (!table) return
    if (this.lost.size === 0) this.remedies.push(acceptMissingCommand(this.dataset.name) as string)
    const files = this.lost.get(table) ?? []
    this.lost.set(table, files)
    files.push(file)
  }

  private addRows(run: RowRun, file: RowFile): void {
    const { source, offsets } = run
    const epoch = source && this.epochs.get(epochName(source))
    if (epoch) epoch.addRows(run, file)
    else if (!source) this.unplaced += offsets.length
    else {
      const strangers = this.strangers.get(epochName(source)) ?? { ...source, offsets: new OffsetList() }
      this.strangers.set(epochName(source), strangers)
      for (const offset of offsets) strangers.offsets.add(Number.isNaN(offset) ? -1 : offset)
    }
  }
}

async function areLive(files: RowFile[], dataset: Dataset): Promise<boolean> {
  if (files.length === 0) return true
  const urlOf = ({ store, path }: RowFile) => `${store.url}/${path}`
  const live = new Set((await openSnapshot(dataset)).files.map(urlOf))
  return files.every((file) => live.has(urlOf(file)))
}
