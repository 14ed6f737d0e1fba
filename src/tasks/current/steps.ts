import { sumOf } from '../../core/sum.ts'
import { changesCurrent } from '../../table/applied.ts'
import { LAYOUT_MARK, SOURCE_MARK } from '../../table/marks.ts'
import type { CommitSummary, CommittedFile } from '../../table/table-format.ts'
import type { ChangeTable, Group } from './change-table.ts'
import type { Keys } from './keys.ts'
import { nameOf } from './reach.ts'

/** What one commit of a current table takes up. */
export interface Step {
  /** Row groups of the log, with events that the current table has yet to see. */
  added: Group[]
  /** Row groups of either table, whose keys are worked out anew from the whole log. */
  recomputed: Group[]
  /** Whether ingest has brought all of `added`. */
  isInOrder: boolean
  /** The log's version that is applied after it, if it ends with one. */
  version: number | undefined
  /** What it is reckoned to take in memory. */
  bytes: number
  /** If only some of the recomputed keys are meant: which, and the most that there may be. */
  share?: { select(keys: Keys): void; capacity: number }
  /** Whether a live row group of the log comes before it. */
  isEarlier(group: Group): boolean
}

/** A commit of the log, or what stands for all up to one. */
interface Work {
  version: number
  added: CommittedFile[]
  recomputed: { of: ChangeTable; files: CommittedFile[] }
  isInOrder: boolean
}

/** What a step may hold, unless the caller says. */
export const STEP_MEMORY = 128 << 20
/** What an event takes in memory while its step runs, beside its key. */
export const EVENT_BYTES = 100
/** Each keeps its footer, and its place in the commit's bookkeeping. */
const GROUP_BYTES = 64 << 10
const FILES_AT_ONCE = 64

/**
 * The work that takes the current table from a version of the log to its newest. Where the log's commits do not tell it
 * all, that is a rescan: of each key that the current table has, and then of each event.
 */
export async function workSince(log: ChangeTable, current: ChangeTable, applied: number) {
  const work: Work[] = []
  let next = applied + 1
  let isRewritten = false
  for await (const commit of applied < 0 ? [] : log.table.history({ since: next, until: log.version })) {
    if (commit.version !== next) break
    next++
    // The files of the commits before it have other types than the table now has.
    isRewritten ||= commit.marks.has(LAYOUT_MARK) && work.length > 0
    if (changesCurrent(commit)) work.push(workOf(log, commit))
  }
  const isKnown = next > log.version
  if (isKnown && !isRewritten) return { work, isRescan: false }
  const hasOnlyGrown = isKnown && work.every(({ recomputed }) => recomputed.files.length === 0)
  const recomputed = { of: current, files: hasOnlyGrown ? [] : [...current.files.values()] }
  // A step weighs its events against every group that the same merge has read, so the files' order only saves work.
  const ageOf = ({ path }: CommittedFile) => log.table.files.get(path)?.modificationTime ?? 0
  // Times keep their type, and so tell which of the rewritten files have the events that wait.
  const since = hasOnlyGrown
    ? work.flatMap(({ added }) => added).reduce((least, file) => Math.min(least, timesIn(log, file).min), Infinity)
    : -Infinity
  const added = [...log.files.values()]
    .filter((file) => timesIn(log, file).max >= since)
    .sort((a, b) => ageOf(a) - ageOf(b))
  return { work: [{ version: log.version, added, recomputed, isInOrder: true }], isRescan: true }
}

const rowsOf = (files: CommittedFile[]) => sumOf(files, ({ rows = 0 }) => rows)

/** Whether a rescan would take far fewer rows in hand, as when one commit after another has rewritten the same file. */
export function isRescanCheaper(work: Work[], log: ChangeTable, current: ChangeTable): boolean {
  const stepwise = sumOf(work, ({ added, recomputed }) => rowsOf(added) + rowsOf(recomputed.files))
  return stepwise > 2 * rowsOf([...log.files.values(), ...current.files.values()])
}

function timesIn({ table: { format, files }, tree }: ChangeTable, file: CommittedFile) {
  const { stats } = files.get(file.path) ?? file
  const { timestamp } = tree.added
  const range = format.nullCounts(stats)([timestamp]) === 0 && format.ranges(stats)(timestamp, 'timestamp')
  return range || { min: -Infinity, max: Infinity }
}

const workOf = (log: ChangeTable, { version, added, removed, thinned, marks }: CommitSummary): Work => ({
  version,
  added,
  // With their deleted rows, which may be the very ones that went.
  recomputed: { of: log, files: [...removed, ...thinned].map((file) => ({ ...file, deletes: undefined })) },
  isInOrder: removed.length === 0 && [...marks.keys()].some((key) => key.startsWith(SOURCE_MARK)),
})

/** Steps that each fit the memory. They end where a commit does, unless that is too large. The last ends at the log's version. */
export async function* stepsOf(log: ChangeTable, work: Work[], memory: number): AsyncGenerator<Step> {
  const pending = new Set(work.flatMap(({ added }) => added.map(({ path }) => path)))
  /** The groups of pending files that earlier steps have taken. */
  const taken = new Set<string>()
  const isEarlier = (group: Group) => !pending.has(group.file.path) || taken.has(nameOf(group))
  const noStep = (): Step => ({ added: [], recomputed: [], isInOrder: true, version: undefined, bytes: 0, isEarlier })
  let step = noStep()

  function* end(): Generator<Step> {
    if (step.bytes === 0) return
    yield step
    for (const group of step.added) taken.add(nameOf(group))
    step = noStep()
  }

  async function* take(of: ChangeTable, files: CommittedFile[], into: 'added' | 'recomputed', isInOrder: boolean) {
    for (let from = 0; from < files.length; from += FILES_AT_ONCE) {
      for (const group of await of.groupsOf(files.slice(from, from + FILES_AT_ONCE))) {
        const size = GROUP_BYTES + group.rows * EVENT_BYTES + group.keyBytes
        if (step.bytes + size > memory) yield* end()
        step[into].push(group)
        step.isInOrder &&= isInOrder
        step.version = undefined
        step.bytes += size
      }
    }
  }

  for (const { version, added, recomputed, isInOrder } of work) {
    const rows = rowsOf(added)
    // Keys are recomputed without the events that earlier commits have brought, as those may be the ones that went.
    if (recomputed.files.length > 0 || step.bytes + rows * EVENT_BYTES > memory) yield* end()
    yield* take(recomputed.of, recomputed.files, 'recomputed', true)
    yield* take(log, added, 'added', isInOrder)
    step.version = version
  }
  yield { ...step, version: log.version }
}
