import type { SealedFile } from '../../sink/rows/data-files.ts'
import { discardFiles } from '../../store/discard.ts'
import { pathsOf } from '../../store/paths.ts'
import { Adjustments, ERASE } from '../../table/adjustments.ts'
import { commitAll, retryFenced } from '../../table/commit.ts'
import { NO_ROWS, unionOf } from '../../table/deleted-rows.ts'
import { Erasures } from '../../table/erased.ts'
import { awaitUnpaused, sameLayout } from '../../table/layout-marks.ts'
import { HORIZON_MARK, LAYOUT_MARK } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'
import { swapFor } from '../../tasks/compact/carry-over.ts'
import { copyWithout } from '../../tasks/rows/copy-rows.ts'
import { eventsBroken, type HitRow, readHitRows } from './hit-rows.ts'
import type { RowSearch } from './row-search.ts'

/** A live file, and the files that hold the rest of its rows. */
interface Copy {
  path: string
  was: LiveFile
  add: SealedFile[]
  hits: HitRow[]
  layout: number | undefined
}

const positionsOf = (hits: HitRow[]) => Uint32Array.from(hits, ({ position }) => position)

/** Keeps the copies of a table's files through fenced commits, so that another writer costs only what it has changed. */
class Copies {
  private readonly made = new Map<string, Copy>()

  constructor(private readonly rows: RowSearch) {}

  /**
   * Undefined if the file cannot be copied.
   * @param goes which of the rows at those positions to leave out
   */
  async of(path: string, positions: Uint32Array, goes = (_: HitRow) => true): Promise<Copy | undefined> {
    const { rows, made } = this
    const { table, search } = rows
    const was = table.files.get(path) as LiveFile
    const layout = table.mark(LAYOUT_MARK)
    const horizon = table.mark(HORIZON_MARK) ?? -Infinity
    search.signal?.throwIfAborted()
    try {
      const hits = positions.length > 0 ? (await readHitRows(table, path, positions, search.added)).filter(goes) : []
      const known = made.get(path)
      // The rows that a current table loses meanwhile are carried over into the copy.
      const hasSameRows = known?.hits.length === hits.length && (rows.isCurrent || known.was.deletes === was.deletes)
      const isSame = hasSameRows && known.layout === layout
      if (isSame && table.takes(known.add) && known.add.every(({ stamp }) => stamp > horizon)) return known
      await this.discard((each) => each === known)
      if (hits.length === 0 && !was.deletes) return undefined
      const add = await copyWithout(table, path, positionsOf(hits), { compression: search.dataset.config.compression })
      return made.set(path, { path, was, add, hits, layout }).get(path)
    } catch (error) {
      rows.giveUp(path, error)
    }
  }

  /** From here on the copies may be the table's, and only a fenced commit gives them back. */
  async commit(copies: Copy[], commit: () => Promise<'landed' | 'fenced'>) {
    for (const { path } of copies) this.made.delete(path)
    const outcome = await commit()
    for (const copy of outcome === 'fenced' ? copies : []) this.made.set(copy.path, copy)
    return outcome
  }

  async discard(isChosen = (_: Copy) => true): Promise<void> {
    for (const { path, add } of [...this.made.values()].filter(isChosen)) {
      this.made.delete(path)
      await discardFiles(this.rows.table.store, pathsOf(add))
    }
  }
}

/**
 * Takes the hits out of a table of the log, and returns how many rows readers have lost. It is one commit, since a key's
 * other rows could not be found again once those that match were gone.
 */
export async function removeFromLog(rows: RowSearch, home: Table): Promise<number> {
  const { table, search } = rows
  const made = new Copies(rows)
  async function attempt() {
    await awaitUnpaused(table)
    await rows.match()
    const layout = sameLayout(table)
    const copies: Copy[] = []
    for (const [path, positions] of await rows.hits()) {
      const copy = await made.of(path, positions)
      if (copy) copies.push(copy)
    }
    if (copies.length === 0) return 0
    const hits = copies.flatMap((copy) => copy.hits)
    const adjustments = new Adjustments()
    for (const epoch of await eventsBroken(table, hits, search.added)) adjustments.add(epoch, 'erased')
    const erasures = new Erasures(home)
    for (const { source, offset } of hits) if (source) erasures.add(source, offset)
    const change = {
      operation: ERASE,
      add: copies.flatMap(({ add }) => add),
      remove: copies.map(({ path, was }) => ({ path, was })),
      marks: [layout, ...adjustments.marks(table)],
    }
    // No commit spans tables, so a record's rows are remembered first.
    if (table !== home && !erasures.isEmpty) {
      if ((await commitAll(home, [erasures, { prepare: () => ({ operation: ERASE, marks: [] }) }])) === 'fenced')
        return 'fenced'
    }
    const parts = [...(table === home ? [erasures] : []), { prepare: () => change }]
    return (await made.commit(copies, () => commitAll(table, parts))) === 'landed'
      ? hits.filter(({ isDeleted }) => !isDeleted).length
      : 'fenced'
  }
  return retryFenced(table, attempt).finally(() => made.discard())
}

/**
 * Rewrites the current table's files that have hits, or deleted rows: nothing tells any more whose those were.
 * @param goes which of the hits that readers still see to remove
 */
export async function removeFromCurrent(rows: RowSearch, goes: (hit: HitRow) => boolean): Promise<void> {
  const { table } = rows
  const made = new Copies(rows)
  const clean = new Set<string>()

  async function rewrite(path: string, positions: Uint32Array) {
    await awaitUnpaused(table)
    if (!table.files.has(path)) return 'gone'
    const layout = sameLayout(table)
    const copy = await made.of(path, positions, (hit) => !hit.isDeleted && goes(hit))
    if (!copy) return 'done'
    const { was, add, hits } = copy
    const deleted = unionOf([await table.deletedIn(path, was), positionsOf(hits)])
    const swap = await swapFor(table, [{ sources: [{ path, was, deleted, copiedRows: 0 }], outputs: add }])
    if (!swap) return made.discard().then(() => 'fenced' as const)
    for (const file of add) clean.add(file.path)
    const change = { ...swap, operation: ERASE, dataChange: hits.length > 0, marks: [layout] }
    return made.commit([copy], () => table.commit(change))
  }

  // A compaction that takes a file meanwhile may carry its deleted rows over into another.
  for (let hasLostFiles = true; hasLostFiles; ) {
    hasLostFiles = false
    await rows.match()
    // Rows that are deleted from now on are other people's.
    const thinned = [...table.files].flatMap(([path, { deletes }]) => (deletes && !clean.has(path) ? path : []))
    const hits = await rows.hits()
    for (const path of new Set([...hits.keys(), ...thinned])) {
      const outcome = await retryFenced(table, () => rewrite(path, hits.get(path) ?? NO_ROWS)).finally(() =>
        made.discard(),
      )
      if (outcome === 'gone') hasLostFiles = true
    }
  }
}
