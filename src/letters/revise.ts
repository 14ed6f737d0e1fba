import { SluiceError } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import type { Change, MarkChange, Table } from '../table/table.ts'
import { Catalog, type FileGroup, groupsOf, type Ledger, LettersMovedError } from './catalog.ts'
import { compileFilter, type LetterFilter } from './filter.ts'
import { ledgerKey } from './ledger.ts'
import type { Progress } from './manifest.ts'
import { isPast, offsetReached, type Place } from './place.ts'
import { type LetterRun, matching } from './read.ts'
import { type Fate, Rewrite } from './rewrite.ts'
import { noteIn, stopAtUnreadable, type WithProblems } from './unreadable.ts'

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
  /** For a revision that has more to commit than letters. */
  commit?(letters: () => Promise<Change>): Promise<'landed' | 'fenced'>
  /** After a step that has not landed. */
  rollBack?(): Promise<void>
}

export interface StepOptions<Report = unknown> {
  /** Rejects with its reason at the next file. The steps that were committed stay. */
  signal?: AbortSignal
  /** Names the work. Another run under the id of the latest named one goes on from its last step, with its report. */
  id?: string
  /**
   * Further marks for a step's commit. Only the last step can be empty, and is then committed only if one of these
   * moves. If one is not as expected, the work rejects with `OvertakenError`.
   */
  marks?(step: { isLast: boolean; isEmpty: boolean; report: Report }): MarkChange[] | Promise<MarkChange[]>
  /** Gets the report after each file, the open step included. */
  onProgress?(report: Report): void
  /** Is awaited after each step that has landed. */
  onLanded?(report: Report): Promise<void>
}

class OvertakenError extends SluiceError {
  constructor() {
    super('FENCED', 'the work was cancelled, or another process has finished it')
  }
}

const STEP_BYTES = 128 << 20
/** A step that is fenced although the table stands still will not do better next time. */
const MOST_IDLE_FENCES = 20

/** Goes through the matching letters once, in steps of one commit each. A step that loses to a rival is done again. */
export async function reviseLetters<Report extends WithProblems>(
  table: Table,
  store: Store,
  revision: Revision<Report>,
  options: StepOptions<Report> = {},
): Promise<Report> {
  const { id, signal, onProgress } = options
  const { letters: mostLetters = Infinity, bytes: mostBytes = STEP_BYTES, age = Infinity } = revision.step ?? {}
  const wants = compileFilter(revision.filter)
  /** Where each partition's letters ended when it was first seen, so that new ones cannot keep the work going. */
  const ends = new Map<string, Place | undefined>()

  function groupsLeft(ledger: Ledger, groups: FileGroup[], place: Place | undefined): FileGroup[] {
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

  /** Moves `progress` on. Returns whether it has come to the end. */
  async function fill(rewrite: Rewrite, progress: Progress<Report>): Promise<boolean> {
    const { catalog } = rewrite
    const deadline = performance.now() + age
    const onUnreadable = revision.skipsUnreadable ? noteIn(progress.report) : stopAtUnreadable
    let [count, bytes] = [0, 0]
    for (const ledger of catalog.ledgers) {
      if (!wants.partition(ledger) || isPast(progress.place, ledger)) continue
      const { topic, partition } = ledger
      const { files, gap } = await catalog.survey(ledger)
      if (gap) onUnreadable(gap.error)
      // A new manifest would close the gap, and lose the letters behind it unseen.
      const groups = gap ? [] : groupsOf(files)
      for await (const [group, all] of catalog.read(ledger, groupsLeft(ledger, groups, progress.place), onUnreadable)) {
        signal?.throwIfAborted()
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
        onProgress?.(progress.report)
      }
    }
    return true
  }

  /** Resolves to nothing if the step has not landed. */
  async function step(from: Progress<Report>) {
    let rewrite: Rewrite | undefined
    let mayLand = false
    try {
      const open = new Rewrite(await Catalog.open(table, store))
      rewrite = open
      const stored = open.catalog.progress as Progress<Report> | undefined
      const progress = structuredClone(id !== undefined && stored?.id === id ? stored : from)
      const isLast = await fill(open, progress)
      const { isEmpty } = open
      const marks = (await options.marks?.({ isLast, isEmpty, report: progress.report })) ?? []
      if (isEmpty && (table.version < 0 || marks.every(({ next }) => next === undefined))) return { progress, isLast }
      const change = async (): Promise<Change> => {
        const sealed = await open.seal(id === undefined ? undefined : progress)
        signal?.throwIfAborted()
        mayLand = true
        return { ...sealed, operation: revision.operation, marks: [...sealed.marks, ...marks] }
      }
      const outcome = isEmpty
        ? table.commit({ operation: revision.operation, marks })
        : (revision.commit?.(change) ?? table.commit(await change()))
      if ((await outcome) === 'landed') return { progress, isLast }
      mayLand = false
      if (marks.some(({ key, expect }) => table.mark(key) !== expect)) throw new OvertakenError()
    } catch (error) {
      if (!(error instanceof LettersMovedError)) {
        await Promise.all([mayLand || rewrite?.discard(), revision.rollBack?.()])
        throw error
      }
    }
    await Promise.all([rewrite?.discard(), revision.rollBack?.()])
    return undefined
  }

  let progress: Progress<Report> = { id, report: revision.emptyReport }
  for (let idleFences = 0; idleFences < MOST_IDLE_FENCES; ) {
    await table.refresh()
    const { version } = table
    const landed = await step(progress)
    if (landed) await options.onLanded?.(landed.progress.report)
    if (landed?.isLast) return landed.progress.report
    progress = landed?.progress ?? progress
    idleFences = table.version === version ? idleFences + 1 : 0
  }
  throw new SluiceError('FENCED', `${table.store.url} refuses the commit again and again; log.level "debug" shows why`)
}
