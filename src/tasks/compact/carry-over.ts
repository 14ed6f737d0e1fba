import { mapLimited } from '../../core/concurrency.ts'
import type { SealedFile } from '../../sink/rows/data-files.ts'
import { between, unionOf } from '../../table/deleted-rows.ts'
import type { Change, Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'

// A table of current rows loses rows of every file every few seconds, so a compaction that started over for that would
// never end. Copying keeps the order of rows, so what was deleted meanwhile is deleted in the copy, by the same commit.

/** A file as it was when its rows were copied. */
export interface Source {
  path: string
  was: LiveFile
  deleted: Uint32Array
  copiedRows: number
}

/** The rows of the sources, in order, are those of the outputs, in order. */
export interface Copy {
  sources: Source[]
  outputs: SealedFile[]
}

const READS_AT_ONCE = 16

/** The change that swaps the copies for their sources as the table now has them. Undefined if there is none. */
export async function swapFor(table: Table, copies: Copy[]) {
  const swap: Required<Pick<Change, 'add' | 'remove' | 'deleteRows'>> = { add: [], remove: [], deleteRows: [] }
  for (const { sources, outputs } of copies) {
    let firstRow = 0
    const placed = sources.map((source) => {
      firstRow += source.copiedRows
      return { source, firstRow: firstRow - source.copiedRows, now: table.files.get(source.path) }
    })
    const gained = await mapLimited(placed, READS_AT_ONCE, async ({ source, firstRow, now }) => {
      // Its rows could be deleted in the copy too, but an erasure that has removed it must leave no trace of them.
      if (!now) return undefined
      swap.remove.push({ path: source.path, was: now })
      const deleted = now.deletes === source.was.deletes ? source.deleted : await table.deletedIn(source.path, now)
      return deletedSince(source.deleted, deleted, firstRow)
    })
    if (!gained.every((each) => each !== undefined)) return undefined
    swap.add.push(...outputs)
    swap.deleteRows.push(...shareOut(table, unionOf(gained), outputs))
  }
  return swap
}

/** Where the rows that have been deleted since are in the copy. Undefined if some have come back, as by a restore. */
function deletedSince(before: Uint32Array, after: Uint32Array, firstRow: number): Uint32Array | undefined {
  const gained = new Uint32Array(Math.max(after.length - before.length, 0))
  let passed = 0
  for (let at = 0; at < after.length; at++) {
    if (passed < before.length && after[at] === before[passed]) passed++
    else gained[at - passed] = firstRow + after[at] - passed
  }
  return passed === before.length ? gained : undefined
}

function shareOut({ format }: Table, deleted: Uint32Array, outputs: SealedFile[]) {
  let end = 0
  return outputs.flatMap(({ path, stats }) => {
    const start = end
    end += format.rowsIn(stats) as number
    const positions = between(deleted, start, end)
    return positions.length > 0 ? { path, positions: positions.map((position) => position - start) } : []
  })
}
