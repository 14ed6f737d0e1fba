import { NeedsAttentionError, problemOf, type WithProblems, when } from '../../core/errors.ts'
import { OffsetSet } from '../../core/offset-set.ts'
import { isFileTopic, type PartitionName } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { ledgersOf } from '../../letters/ledger.ts'
import { noteIn as noteLostIn } from '../../letters/letter-index.ts'
import { expireLetters } from '../../letters/purge.ts'
import { readLetterRuns } from '../../letters/read.ts'
import { Adjustments, type EpochName, floorMark } from '../../table/adjustments.ts'
import { expiringAt } from '../../table/applied.ts'
import { asFenced, commitAll, FencedError, retryFenced } from '../../table/commit.ts'
import { ErasedPositions } from '../../table/erased.ts'
import { awaitUnpaused, sameLayout } from '../../table/layout-marks.ts'
import { liveFiles, type TableFile } from '../../table/live-files.ts'
import { epochName, partitionKey, readEpochs } from '../../table/positions.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { EXPIRE } from '../../table/table-format.ts'
import { updateCurrent } from '../keep-current.ts'
import type { Done, Site, TaskRun } from '../kind.ts'
import { awaitsRewrite } from '../rewrite/report.ts'
import { placeRanges, readPlacedRows } from '../rows/placed-rows.ts'
import { RowRemoval } from '../rows/row-removal.ts'
import { DamagedFileError } from '../rows/unreadable.ts'
import { checkClock } from './check-clock.ts'

export interface ExpiryReport extends WithProblems {
  rows: number
  /** The files that held them. */
  files: number
  letters: number
  /** Rows and letters with an earlier timestamp go. Null where none expire. */
  before: string | null
}

type Parameters = { after?: number }

const MAX_RACES = 5
/** A step is committed once it has this many files, or has copied this much. */
const STEP_FILES = 2000
const STEP_BYTES = 256 << 20

const cutoffOf = ({ target, parameters: { after } }: Site<Parameters>) =>
  after === undefined ? undefined : Math.floor(target.lake.clock.now()) - after

const emptyReport = (cutoff?: number): ExpiryReport => ({
  rows: 0,
  files: 0,
  letters: 0,
  before: cutoff === undefined ? null : new Date(Math.max(cutoff, 0)).toISOString(),
})

const filesBefore = (table: Table, cutoff: number) =>
  liveFiles(table).filter((file) => placeRanges(table, file).timestamp.min < cutoff)

/** A file that cannot be read must not keep all other rows from expiring. */
const noteIn = (report: ExpiryReport) =>
  when(DamagedFileError, (error) => {
    report.problems = [...(report.problems ?? []), problemOf(error)]
  })

const hasLetters = ({ target, table }: Site<Parameters>) => target.isHome && ledgersOf(table).length > 0

function assertRemovable({ format, store }: Table): void {
  if (format.isAppendOnly)
    throw new NeedsAttentionError(`expireAfter cannot apply to ${store.url}, which is set to be append-only`)
}

export async function previewExpiry(site: Site<Parameters>): Promise<ExpiryReport> {
  const { table, target, signal } = site
  const cutoff = cutoffOf(site)
  if (cutoff === undefined) return emptyReport()
  assertRemovable(table)
  async function attempt(cutoff: number) {
    const report = emptyReport(cutoff)
    for (const file of filesBefore(table, cutoff)) {
      signal?.throwIfAborted()
      const found = await findExpired(table, file, cutoff).catch(noteIn(report))
      report.rows += found?.places.length ?? 0
      if (found?.places.length) report.files++
    }
    return report
  }
  const report = await retryFenced(table, () => attempt(cutoff).catch(asFenced), MAX_RACES)
  if (!hasLetters(site)) return report
  const options = { signal, onUnreadable: noteLostIn(report) }
  for await (const { letters } of readLetterRuns(
    table,
    await target.dataset.letters(table),
    { until: cutoff },
    options,
  ))
    report.letters += letters.length
  return report
}

export async function expireRows(run: TaskRun<Parameters, ExpiryReport>): Promise<Done<ExpiryReport>> {
  const { table, target, signal, marks, onStep } = run
  const cutoff = cutoffOf(run)
  const report = emptyReport(cutoff)
  // Whatever it copied would have to be rewritten again.
  if (cutoff === undefined || (run.key instanceof Date && (await awaitsRewrite(table)))) return { report, isIdle: true }
  assertRemovable(table)
  await table.refresh()
  const after = run.parameters.after as number
  await checkClock(table, cutoff + after, after)
  // They go first, as the last commit of the rows ends the task.
  if (hasLetters(run)) {
    const options = { signal, marks: () => marks.step, onProgress: onStep }
    Object.assign(report, await expireLetters(table, await target.dataset.letters(table), cutoff, options))
  }
  const ofLetters = report.problems
  function attempt() {
    report.problems = ofLetters
    return new Expiry(run, cutoff as number, report).attempt().catch(asFenced)
  }
  await retryFenced(table, attempt, MAX_RACES)
  const { problems, rows, letters } = report
  return { report, problems, isIdle: rows + letters === 0 && !(target.isHome && target.dataset.isByRecord) }
}

/** Expired rows of one file that share an epoch. */
interface Events {
  epoch: EpochName
  /** Of the events that made one row. */
  offsets: number[]
  /** The other rows, each with its index among its event's, and their count. */
  several: { offset: number; index: number; count: number }[]
}

async function findExpired(table: Table, file: TableFile, cutoff: number) {
  const places: number[] = []
  const byEpoch = new Map<string, Events>()
  await readPlacedRows(table, file, ({ source: epoch, offsets, times, numbers, first }) => {
    let events = byEpoch.get(epochName(epoch))
    for (let row = 0; row < offsets.length; row++) {
      if (!(times[row] < cutoff)) continue
      if (!events) {
        events = { epoch, offsets: [], several: [] }
        byEpoch.set(epochName(epoch), events)
      }
      places.push(first + row)
      const count = numbers?.counts[row] ?? 1
      if (numbers && count > 1) events.several.push({ offset: offsets[row], index: numbers.indexes[row], count })
      else events.offsets.push(offsets[row])
    }
  })
  return { places, byEpoch }
}

/** What one commit removes. */
class Step {
  readonly adjustments = new Adjustments()
  /** Those that lose rows, by `partitionKey`. */
  readonly partitions = new Map<string, PartitionName>()
  /** By epoch and offset: how many rows are yet to be found of the events that have lost some. */
  readonly incomplete = new Map<string, number>()
  rows = 0

  constructor(readonly removal: RowRemoval) {}

  /** Between two commits, an event that has lost only some of its rows would look damaged. */
  get isFull(): boolean {
    const { removed, copies } = this.removal
    return (
      this.incomplete.size === 0 && (removed.length >= STEP_FILES || sumOf(copies, ({ size }) => size) >= STEP_BYTES)
    )
  }
}

/** One attempt, on the files that are live when it begins. */
class Expiry {
  private step: Step
  /** Of the table, when its files were listed. */
  private version = -1
  /** By `epochName`, so that a doubled row counts once. */
  private readonly counted = new Map<string, OffsetSet>()

  constructor(
    private readonly run: TaskRun<Parameters, ExpiryReport>,
    private readonly cutoff: number,
    /** Of what has been committed. */
    private readonly report: ExpiryReport,
  ) {
    this.step = this.newStep()
  }

  async attempt(): Promise<void> {
    const { table, target, signal, marks, onStep, onProgress } = this.run
    const { dataset } = target
    await table.refresh()
    if (!table.marksHold(marks.step)) return
    const files = filesBefore(table, this.cutoff)
    this.version = table.version
    const guards = [sameLayout(table)]
    // A change that the merge has yet to read must not be lost to it.
    if (files.length > 0) await updateCurrent(dataset, { signal, onStep })
    const home = target.isHome ? table : await dataset.open()
    const erased = await ErasedPositions.open(home)
    if (target.isHome) guards.push(erased.guard)
    const { turns } = await target.lake.capacity()
    try {
      for (const [done, file] of files.entries()) {
        await turns.takeLowest().then(onStep)
        signal.throwIfAborted()
        await this.expireIn(file, erased).catch(noteIn(this.report))
        if (this.step.isFull && done + 1 < files.length) await this.commit(home, [...guards, ...marks.step])
        onProgress(done + 1)
      }
      // A replay goes by the home table's floors, although that table has no rows.
      if (this.step.rows === 0 && !(target.isHome && dataset.isByRecord)) return
      await this.run.record(this.reportWith(this.step))
      await this.commit(home, [...guards, ...marks.last])
    } finally {
      await this.step.removal.discard()
    }
  }

  private async expireIn(file: TableFile, erased: ErasedPositions): Promise<void> {
    const { step, counted } = this
    const { places, byEpoch } = await findExpired(this.run.table, file, this.cutoff)
    if (places.length === 0) return
    await step.removal.remove(file, Uint32Array.from(places))
    step.rows += places.length
    for (const [name, { epoch, offsets, several }] of byEpoch) {
      step.partitions.set(partitionKey(epoch), epoch)
      const seen = counted.get(name) ?? new OffsetSet()
      counted.set(name, seen)
      step.adjustments.add(epoch, 'expired', offsets.filter((offset) => seen.add(offset)).length)
      // An event that has lost some of its rows to an erase is counted already.
      const isErased = erased.in(epoch)
      for (const { offset, index, count } of several.filter(({ offset }) => !isErased?.(offset))) {
        if (index === 0 && seen.add(offset)) step.adjustments.add(epoch, 'expired')
        const key = `${name}/${offset}`
        const left = (step.incomplete.get(key) ?? count) - 1
        if (left > 0) step.incomplete.set(key, left)
        else step.incomplete.delete(key)
      }
    }
  }

  private async commit(home: Table, guards: MarkChange[]): Promise<void> {
    const { table } = this.run
    await awaitUnpaused(table)
    this.run.signal.throwIfAborted()
    const { removal, adjustments, partitions, rows } = this.step
    const report = this.reportWith(this.step)
    this.step = this.newStep()
    // Marks are for ever, so an ingested file gets a floor only where that has a use.
    const topics = Array.from(readEpochs(home).values(), ([first]) => first).filter(({ topic }) => !isFileTopic(topic))
    for (const partition of [...topics, ...ledgersOf(home)]) partitions.set(partitionKey(partition), partition)
    const floors = Array.from(partitions.values(), (partition) => floorMark(table, partition, this.cutoff))
    const marks = [...guards, ...floors, ...adjustments.marks(table)]
    if (rows > 0 && table === home) marks.push(expiringAt(table, this.version))
    if ((await commitAll(table, [removal, { prepare: () => ({ operation: EXPIRE, marks }) }])) === 'fenced')
      throw new FencedError()
    Object.assign(this.report, report)
  }

  private reportWith({ rows, removal }: Step): ExpiryReport {
    const { report } = this
    return { ...report, rows: report.rows + rows, files: report.files + removal.removed.length }
  }

  private newStep(): Step {
    const { table, target } = this.run
    return new Step(new RowRemoval(table, target.dataset.config.compression))
  }
}
