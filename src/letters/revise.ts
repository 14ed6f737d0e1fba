import { SluiceError, type WithProblems } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import { asFenced, commitAll, type Pending, retryFenced } from '../table/commit.ts'
import { ledgerKey } from '../table/marks.ts'
import type { MarkChange, Table } from '../table/table.ts'
import { type CompiledFilter, compileFilter, type LetterFilter } from './filter.ts'
import { isPast, type Ledger, offsetReached, type Place, type Progress } from './ledger.ts'
import { type FileGroup, fencedIfMoved, groupsOf, LetterIndex, noteIn, stopAtUnreadable } from './letter-index.ts'
import { type LetterRun, matching } from './read.ts'
import { type Fate, Rewrite } from './rewrite.ts'

/** What a replay, a purge or a fold does to letters. Its report is plain JSON, and counts only what was committed. */
export interface Revision<Report> {
  /** For the table's history. */
  operation: string
  filter: LetterFilter
  emptyReport: Report
  /** A step ends after the file with which it reaches one of these. Bytes are those of the letters' lines. */
  step?: { letters?: number; bytes?: number; age?: number }
  /**
   * Leaves out a file that cannot be read, and a partition whose chain is broken, and names them in the report's
   * `problems`. Otherwise they end the work.
   */
  skipsUnreadable?: boolean
  /** Which of a partition's groups to look at, if not all. */
  choose?(groups: FileGroup[]): FileGroup[]
  /** The fate of each letter of the run, or nothing to leave their file as it is. */
  judge(run: LetterRun, report: Report): Promise<(Fate | undefined)[] | undefined>
  /** Ends the rows that the step's letters have become. They land in its commit. */
  endRows?(): Promise<StepRows>
  /** Forgets a step that a rival has come before. */
  rollBack?(): Promise<void>
}

export interface StepRows extends Pending {
  /** Accounts for their memory until the commit is over. */
  during<Outcome>(commit: Promise<Outcome>): Promise<Outcome>
}

export interface StepOptions<Report = unknown> {
  /** Rejects with its reason at the next file. The steps that were committed stay. */
  signal?: AbortSignal
  /** Names the work. Another run under the id of the latest named one goes on from its last step, with its report. */
  id?: string
  /**
   * Further marks for a step's commit. Only the last step can be empty, and is then committed only if one of these
   * moves. If one is not as expected, the work rejects as fenced.
   */
  marks?(step: { isLast: boolean; report: Report }): MarkChange[] | Promise<MarkChange[]>
  /** Gets the report after each file, the open step included. */
  onProgress?(report: Report): void
  /** Is awaited after each step that has landed. */
  onLanded?(report: Report): Promise<void>
}

const STEP_BYTES = 128 << 20

/** Goes through the matching letters once, in steps of one commit each. A step that loses to a rival is done again. */
export async function reviseLetters<Report extends WithProblems>(
  table: Table,
  store: Store,
  revision: Revision<Report>,
  options: StepOptions<Report> = {},
): Promise<Report> {
  const reviser = new Reviser(table, store, revision, options)
  for (let from: Progress<Report> = { id: options.id, report: revision.emptyReport }; ; ) {
    await table.refresh()
    const { progress, isLast } = await retryFenced(table, async () => {
      const step = await reviser.step(from).catch(fencedIfMoved).catch(asFenced)
      if (step === 'fenced') await revision.rollBack?.()
      return step
    })
    await options.onLanded?.(progress.report)
    if (isLast) return progress.report
    from = progress
  }
}

class Reviser<Report extends WithProblems> {
  private readonly wants: CompiledFilter
  /** Where each partition's letters ended when it was first seen, so that new ones cannot keep the work going. */
  private readonly ends = new Map<string, Place | undefined>()

  constructor(
    private readonly table: Table,
    private readonly store: Store,
    private readonly revision: Revision<Report>,
    private readonly options: StepOptions<Report>,
  ) {
    this.wants = compileFilter(revision.filter)
  }

  /** Rewrites the next letters, and commits them with their rows and the caller's marks. */
  async step(from: Progress<Report>): Promise<{ progress: Progress<Report>; isLast: boolean } | 'fenced'> {
    const { table, revision } = this
    const { id, signal } = this.options
    const rewrite = new Rewrite(await LetterIndex.open(table, this.store))
    const stored = rewrite.progress as Progress<Report> | undefined
    const progress = structuredClone(id !== undefined && stored?.id === id ? stored : from)
    if (id !== undefined) rewrite.progress = progress

    const { isLast, marks, rows } = await this.plan(rewrite, progress).catch(async (error) => {
      await rewrite.discard()
      throw error
    })
    const { isEmpty } = rewrite
    if (isEmpty && (table.version < 0 || marks.every(({ next }) => next === undefined))) return { progress, isLast }

    const rest: Pending = {
      prepare() {
        if (!isEmpty) signal?.throwIfAborted()
        return { operation: revision.operation, marks }
      },
    }
    const commit = commitAll(table, rows ? [rows, rewrite, rest] : [rewrite, rest])
    if ((await (rows?.during(commit) ?? commit)) === 'landed') return { progress, isLast }
    if (table.marksHold(marks)) return 'fenced'
    throw new SluiceError('FENCED', 'the work was cancelled, or another process has finished it')
  }

  private async plan(rewrite: Rewrite, progress: Progress<Report>) {
    const isLast = await this.fill(rewrite, progress)
    const marks = (await this.options.marks?.({ isLast, report: progress.report })) ?? []
    return { isLast, marks, rows: rewrite.isEmpty ? undefined : await this.revision.endRows?.() }
  }

  /** Moves `progress` on. Returns whether it has come to the end. */
  private async fill(rewrite: Rewrite, progress: Progress<Report>): Promise<boolean> {
    const { wants, revision, options } = this
    const { index } = rewrite
    const { letters: mostLetters = Infinity, bytes: mostBytes = STEP_BYTES, age = Infinity } = revision.step ?? {}
    const deadline = performance.now() + age
    const onUnreadable = revision.skipsUnreadable ? noteIn(progress.report) : stopAtUnreadable
    let [count, bytes] = [0, 0]
    for (const ledger of index.ledgers) {
      if (!wants.partition(ledger) || isPast(progress.place, ledger)) continue
      const { topic, partition } = ledger
      const { files, gap } = await index.survey(ledger)
      if (gap) onUnreadable(gap.error)
      // A new letter list would close the gap, and lose the letters behind it unseen.
      const groups = gap ? [] : groupsOf(files)
      const left = this.groupsLeft(ledger, groups, progress.place)
      for await (const [group, all] of index.read(ledger, left, onUnreadable)) {
        options.signal?.throwIfAborted()
        if (!all) continue
        if (count > 0 && (count >= mostLetters || bytes >= mostBytes || performance.now() >= deadline)) return false
        const { epoch } = group
        const reached = offsetReached(progress.place, ledger, epoch)
        const letters = await matching(wants, { topic, partition, epoch, letters: all }, reached)
        const fates =
          letters.length > 0 && (await revision.judge({ topic, partition, epoch, letters }, progress.report))
        if (fates) {
          await rewrite.replace({ ledger, groups, group }, all, letters, fates)
          count += letters.length
          bytes += sumOf(all, ({ size }) => size)
        }
        progress.place = { topic, partition, epoch, offset: group.last }
        options.onProgress?.(progress.report)
      }
    }
    return true
  }

  private groupsLeft(ledger: Ledger, groups: FileGroup[], place: Place | undefined): FileGroup[] {
    const { ends, revision, wants } = this
    const key = ledgerKey(ledger)
    const last = groups.at(-1)
    if (!ends.has(key)) ends.set(key, last && { ...ledger, epoch: last.epoch, offset: last.last })
    return (revision.choose?.(groups) ?? groups).filter(
      (group) =>
        group.last > offsetReached(place, ledger, group.epoch) &&
        group.files[0].first <= offsetReached(ends.get(key), ledger, group.epoch) &&
        wants.group(ledger, group),
    )
  }
}
