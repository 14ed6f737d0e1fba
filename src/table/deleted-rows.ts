import { BoundedPool } from '../core/bounded-pool.ts'
import { countBelow } from '../core/search.ts'
import { sumOf } from '../core/sum.ts'
import type { EncodedDeletes } from './table-format.ts'

// A row is deleted by its position in its data file, counted from 0. Sets of positions are ascending arrays, which are
// shared and so never changed.

export const NO_ROWS: Uint32Array = new Uint32Array()

function ascends(positions: Uint32Array): boolean {
  for (let at = 1; at < positions.length; at++) if (positions[at] <= positions[at - 1]) return false
  return true
}

/** Throws unless the positions ascend, and lie in a file of so many rows. */
export function checkPositions(positions: Uint32Array, rows = Infinity): void {
  if (!ascends(positions)) throw new RangeError('the deleted positions do not ascend')
  if ((positions.at(-1) ?? -1) >= rows) throw new RangeError(`a deleted position is past the file's ${rows} rows`)
}

/** The positions from the one up to the other. */
export const between = (positions: Uint32Array, from: number, to: number) =>
  positions.subarray(countBelow(positions, from), countBelow(positions, to))

/** The rows of a row group that are not deleted, counted from its first. Undefined if that is all of them. */
export function keptRows(deleted: Uint32Array, firstRow: number, rows: number): Uint32Array | undefined {
  const within = between(deleted, firstRow, firstRow + rows)
  if (within.length === 0) return undefined
  const kept = new Uint32Array(rows - within.length)
  for (let row = 0, next = 0; row < rows; row++) {
    if (next < within.length && within[next] === firstRow + row) next++
    else kept[row - next] = row
  }
  return kept
}

/** Gives each of a file's row groups its `kept` rows, and leaves out those that have none. */
export function withoutDeleted<Group extends { rows: number }>(groups: Group[], deleted: Uint32Array) {
  let end = 0
  return groups.flatMap((group) => {
    end += group.rows
    const kept = keptRows(deleted, end - group.rows, group.rows)
    return (kept?.length ?? group.rows) > 0 ? { group, kept } : []
  })
}

/** The positions that are in any of the lists, which need not be in order. */
export function unionOf(lists: Uint32Array[]): Uint32Array {
  // The longest is mostly a file's deletes so far, to which the others add few. It need not be sorted again.
  const [longest = NO_ROWS, ...others] = lists.toSorted((a, b) => b.length - a.length)
  const known = ascends(longest) ? longest : NO_ROWS
  const more = joined(known === longest ? others : lists).sort()
  const union = new Uint32Array(known.length + more.length)
  let [length, next] = [0, 0]
  for (const position of more) {
    while (next < known.length && known[next] <= position) union[length++] = known[next++]
    if (length === 0 || union[length - 1] !== position) union[length++] = position
  }
  union.set(known.subarray(next), length)
  return union.subarray(0, length + known.length - next)
}

function joined(lists: Uint32Array[]): Uint32Array {
  const all = new Uint32Array(sumOf(lists, ({ length }) => length))
  let end = 0
  for (const list of lists) {
    all.set(list, end)
    end += list.length
  }
  return all
}

interface Known {
  deletes: EncodedDeletes
  positions: Uint32Array
}

interface Slot {
  known?: Known
  bytes: number
  free(): void
}

/** Enough for a table of 50 million rows, of which compaction leaves at most a quarter deleted. */
const CACHED_BYTES = 64 << 20
const SLOT_BYTES = 256
const pool = new BoundedPool<Slot>(CACHED_BYTES, (slot) => slot.free())

/** The deletes that were last read or written for each of a table's files. All tables share one limit. */
export class DeletesCache {
  private readonly slots = new Map<string, Slot>()

  get(path: string, deletes: EncodedDeletes): Uint32Array | undefined {
    const { known } = this.slots.get(path) ?? {}
    return known?.deletes === deletes ? known.positions : undefined
  }

  set(path: string, known: Known | undefined): void {
    if (!known && !this.slots.has(path)) return
    const slot = this.slots.get(path) ?? { bytes: 0, free: () => this.slots.delete(path) }
    const bytes = SLOT_BYTES + (known?.positions.buffer.byteLength ?? 0)
    const growth = bytes - slot.bytes
    this.slots.set(path, Object.assign(slot, { known, bytes }))
    pool.add(slot, growth)
  }
}
