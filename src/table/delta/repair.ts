import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import type { Store } from '../../store/store.ts'
import type { Change } from '../change.ts'
import { COUNT_MARK, isOwnMark, LAST_COMMIT_MARK } from '../marks.ts'
import { Table, type TableOptions } from '../table.ts'
import { decodeCommit, fromLogPath } from './actions.ts'
import { type Commit, isOwnCommit } from './commit.ts'
import { type CommitCopy, readCopies } from './commit-copies.ts'
import { REPAIR } from './history.ts'
import { commitPath, HINT_PATH, listRecentLog } from './log-files.ts'
import { Replay, startsOf } from './replay.ts'
import type { Snapshot } from './snapshot.ts'

/** What was put back, or would be. */
export interface Repair {
  /** The versions of the commits that were cut short, unreadable or missing. */
  commits: number[]
  /** Marks and data files that the table had lost. */
  marks: number
  files: number
}

/**
 * Puts back what a table's log has lost: a cut commit from its copy, and in a new commit what was overwritten or left
 * out of a checkpoint. Undefined if nothing is wrong. It can be killed and run again at any point.
 */
export async function repairTable(
  store: Store,
  options: TableOptions & { preview?: boolean },
): Promise<Repair | undefined> {
  const table = await Table.inspect(store, options)
  if (!table.isDamaged) return undefined
  const own = (await readCopies(store)).filter(({ tableId }) => table.version < 0 || tableId === table.id)
  const copies = new Map(own.map((copy) => [copy.version, copy]))
  const cut = await cutCommits(store, copies)
  const commits = cut.map(({ version }) => version)
  // What the log says once they are back cannot be read before.
  if (options.preview && cut.length > 0) return { commits, marks: 0, files: 0 }
  if (cut.length > 0 && !(await dropCheckpointsFrom(store, commits[0]))) throw beyondRepair(table)
  for (const { version, bytes } of cut) await store.put(commitPath(version), [bytes])

  const mended = await Table.inspect(store, options)
  if (mended.version < 0) throw unreadableLog(mended)
  if (!mended.isDamaged) return { commits, marks: 0, files: 0 }
  mended.assertWritable({ operation: REPAIR, acceptRestore: true })
  const whole = await rebuild(store, copies, mended.version)
  if (!whole) throw beyondRepair(mended)
  const change = differenceOf(whole, mended)
  if (!options.preview && (await mended.commit(change)) === 'fenced') {
    if (mended.version > whole.version) return repairTable(store, options)
    throw beyondRepair(mended)
  }
  return { commits, marks: change.marks.length - 1, files: change.add.length }
}

/** The copies of the commits that the log needs and has only the beginning of, cannot read, or lacks. */
async function cutCommits(store: Store, copies: Map<number, CommitCopy>): Promise<CommitCopy[]> {
  const { checkpoints, latest } = await listRecentLog(store)
  const cut: CommitCopy[] = []
  for (const copy of copies.values()) {
    const { version, bytes } = copy
    const stored = await store.get(commitPath(version))
    const isLost = stored
      ? (stored.length < bytes.length && stored.equals(bytes.subarray(0, stored.length))) || !canDecode(stored)
      : version > (checkpoints[0]?.version ?? -1) && version < latest
    if (isLost) cut.push(copy)
  }
  return cut.sort((a, b) => a.version - b.version)
}

function canDecode(commit: Buffer): boolean {
  try {
    decodeCommit(commit)
    return true
  } catch {
    return false
  }
}

/** Deletes the checkpoints that may have been built on a cut commit. False if the table cannot be read without them. */
async function dropCheckpointsFrom(store: Store, version: number): Promise<boolean> {
  const paths: string[] = []
  for await (const [checkpoint] of startsOf(store, await listRecentLog(store))) {
    if (checkpoint && checkpoint.version >= version) paths.push(...checkpoint.paths)
    else {
      for (const path of paths.length > 0 ? [HINT_PATH, ...paths] : []) await store.delete(path)
      return true
    }
  }
  return false
}

/** The table as it should be at a version, from the newest checkpoint that has lost nothing. */
async function rebuild(store: Store, copies: Map<number, CommitCopy>, latest: number): Promise<Snapshot | undefined> {
  for await (const [checkpoint, listing] of startsOf(store, await listRecentLog(store))) {
    const replay = new Replay(store)
    const { snapshot } = replay
    const { history } = snapshot
    const isOverwritten = (version: number) => history.foreign.has(version) && copies.has(version)
    try {
      if (checkpoint) await replay.startAt(checkpoint, listing)
      if (snapshot.hasLostMarks || snapshot.version > latest || [...history.foreign].some(isOverwritten)) continue
      await replay.readOn({ ...listing, latest }, async (commit) => redo(snapshot, commit, copies.get(commit.version)))
      if (!snapshot.hasLostMarks && history.broken.size === 0) return snapshot
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
    }
  }
  return undefined
}

/** Applies Sluice's commit after the one that overwrote it. */
function redo(snapshot: Snapshot, commit: Commit, copy: CommitCopy | undefined): void {
  if (!copy || isOwnCommit(commit) || copy.previous !== snapshot.mark(LAST_COMMIT_MARK)) return
  // A compaction is left undone: the other engine may have rewritten the same files.
  snapshot.apply(decodeCommit(copy.bytes).filter(({ add, remove }) => (add ?? remove)?.dataChange !== false))
  snapshot.history.foreign.clear()
}

function differenceOf(whole: Snapshot, table: Table) {
  const lost = [...whole.marks.txns.keys()]
    .filter((key) => isOwnMark(key) && key !== LAST_COMMIT_MARK && key !== COUNT_MARK)
    .map((key) => ({ key, expect: table.mark(key), next: whole.mark(key) }))
    .filter(({ expect, next }) => expect !== next)
  const add = [...whole.files.values()]
    .map(({ path, size, partitionValues, stats = '{}' }) => ({ path: fromLogPath(path), size, partitionValues, stats }))
    .filter(({ path }) => !table.files.has(path))
  const properties = Object.entries(whole.properties).filter(
    ([key]) => key.startsWith('sluice.') && !(key in table.properties),
  )
  return {
    operation: REPAIR,
    acceptRestore: true,
    schema: whole.schema ?? undefined,
    properties: Object.fromEntries(properties),
    // They were committed once, so the horizon does not apply.
    add: add.map((file) => ({ ...file, stamp: Infinity })),
    marks: [...lost, { key: LAST_COMMIT_MARK, expect: table.mark(LAST_COMMIT_MARK) }],
  } satisfies Change
}

/** Why the table cannot be written to. */
function refusalOf(table: Table, options?: { acceptRestore: boolean }): string | undefined {
  try {
    table.assertWritable(options)
    return undefined
  } catch (error) {
    if (error instanceof NeedsAttentionError) return error.message
    throw error
  }
}

const unreadableLog = (table: Table) =>
  new NeedsAttentionError(`${refusalOf(table)}. Sluice has no copy of that file: put it back from a backup`)

function beyondRepair(table: Table): NeedsAttentionError {
  const reason = `${refusalOf(table)}. What is lost is neither in the log nor in Sluice's copies of its newest commits`
  return refusalOf(table, { acceptRestore: true })
    ? new NeedsAttentionError(
        `${reason}: put the earlier log files back from a backup and repair again, or copy the rows into a new table and let a new dataset take that over`,
      )
    : new NeedsAttentionError(`${reason}: put the commit back from a backup, or give its rows up`, {
        remedy: commandLine`audit --accept-missing --yes`,
      })
}
