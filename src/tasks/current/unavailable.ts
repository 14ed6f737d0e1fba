import { equalsAt } from '../../core/bytes.ts'
import { UNAVAILABLE_SPELLINGS } from '../../engine/meanings.ts'
import type { ColumnNode, ColumnTree } from '../../engine/tree.ts'
import { isStruct } from '../../engine/types.ts'
import { UNAVAILABLE } from '../../engine/wasm/codes.ts'
import type { LeafValues } from '../rows/leaf-values.ts'
import type { FileGroup } from '../rows/stored-rows.ts'

// Postgres leaves a large value that an update has not touched out of its log, and Debezium puts a placeholder there.

/** A set of the row's columns, with a bit for the place of each. */
export type ColumnSet = bigint

const PLACEHOLDER = Buffer.from(UNAVAILABLE)
const SPELLINGS = UNAVAILABLE_SPELLINGS.map((spelling) => Buffer.from(spelling))

/** For each of the rows that has a placeholder, the columns that do. */
export async function readUnavailable(
  group: FileGroup,
  tree: ColumnTree,
  columns: ColumnNode[],
  kept?: Uint32Array,
): Promise<Map<number, ColumnSet>> {
  const found = new Map<number, ColumnSet>()
  for (const [place, { type, from, to }] of columns.entries()) {
    if (from === to || isStruct(type)) continue
    const leaf = tree.leaves[from]
    const holdsText = leaf.rep <= 1 && (leaf.type === 'string' || leaf.type === 'binary')
    const holdsNumbers = leaf.rep === 1 && ['integer', 'long', 'date'].includes(leaf.type)
    if (!holdsText && !holdsNumbers) continue
    const [values] = await group.values([from], kept)
    const { reps, entries } = values
    for (let row = 0, start = 0, end = 1; start < entries; row++, start = end++) {
      while (reps && end < entries && reps[end] > 0) end++
      if (holdsText ? end - start === 1 && isSpelling(values, start) : areItsBytes(values, start, end))
        found.set(row, (found.get(row) ?? 0n) | (1n << BigInt(place)))
    }
  }
  return found
}

function isSpelling(values: LeafValues, entry: number): boolean {
  const start = values.starts[entry]
  if (start < 0) return false
  const length = values.lengthAt(entry)
  for (const spelling of SPELLINGS) if (equalsAt(values.bytes, start, length, spelling)) return true
  return false
}

const areItsBytes = (values: LeafValues, start: number, end: number) =>
  end - start === PLACEHOLDER.length && PLACEHOLDER.every((byte, at) => Number(values.valueAt(start + at)) === byte)
