import type { ColumnNode, Leaf } from '../engine/tree.ts'
import { COLUMN_SIZE, GAP_NULLS, GAP_REQUIRED, GAP_VALUE } from '../engine/wasm/codes.ts'
import type { Site } from './causes.ts'
import { leavesToMark, type ProgramWriter } from './program-writer.ts'

/** What a struct's member gives when an event leaves it out. */
export type Gap =
  /** `empty` is for an array or a map. */
  | { fill: 'null' | 'empty'; node: ColumnNode }
  /** A string's bytes, or those of a value as its column stores it. */
  | { fill: 'value'; node: ColumnNode; bytes: Uint8Array }
  /** Fails the event, with the site's `detail` as the message. */
  | { fill: 'required'; site: Site }
  /** For a member that has no column. */
  | { fill: 'nothing' }

export const NO_GAP: Gap = { fill: 'nothing' }

const GAP_WORDS = 5

/**
 * Lays out the `Members` of engine/wasm/members.ts, and returns their place. A gap's index is the one by which the loop
 * marks its member as seen. Columns that no member feeds need a gap too.
 */
export function addMembers(out: ProgramWriter, leaves: Leaf[], gaps: Gap[]): number {
  const entries = gaps.map((gap) => wordsOf(out, leaves, gap))
  const sets = Array.from({ length: Math.ceil(gaps.length / 64) }, () => [0n, 0n])
  for (const [index, words] of entries.entries()) if (words) sets[index >> 6][1] |= 1n << BigInt(index & 63)
  const table = out.add(entries.flatMap((words) => words ?? Array(GAP_WORDS).fill(0)))
  return out.add([sets.length, table, ...sets.flat()])
}

/** Undefined if there is nothing to do. */
function wordsOf(out: ProgramWriter, leaves: Leaf[], gap: Gap): number[] | undefined {
  if (gap.fill === 'nothing') return undefined
  if (gap.fill === 'required') return [GAP_REQUIRED, 0, out.addStep(gap.site, [0]), 0, 0]
  const { node } = gap
  if (gap.fill === 'value') return [GAP_VALUE, node.from * COLUMN_SIZE, out.addBytes(gap.bytes), gap.bytes.length, 0]
  const def = gap.fill === 'empty' ? node.def : node.def - 1
  const [from, to] = leavesToMark(leaves, node.from, node.to, def)
  return from === to ? undefined : [GAP_NULLS, from * COLUMN_SIZE, to * COLUMN_SIZE, 0, def]
}

/** The most memory that the gaps take in one row or item. */
export const weightOfGaps = (gaps: Gap[]) =>
  gaps.reduce(
    (sum, gap) =>
      sum + (gap.fill === 'value' ? gap.bytes.length + 10 : 'node' in gap ? 2 * (gap.node.to - gap.node.from) : 0),
    0,
  )
