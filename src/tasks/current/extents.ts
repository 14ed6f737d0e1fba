import { BOUND_BYTES, type Bound, boundOf } from '../../engine/stats.ts'
import type { ColumnTree } from '../../engine/tree.ts'
import type { FileGroup } from '../rows/stored-rows.ts'
import { compareRanks, NO_RANK, type Rank, rankOf } from './changes.ts'
import type { ChangeColumns } from './shape.ts'

/** What none of a row group's events exceeds. */
export interface Extent {
  offset: number
  time: number
  /** For each part. */
  position: Rank[]
}

export async function extentOf(group: FileGroup, tree: ColumnTree, columns: ChangeColumns): Promise<Extent> {
  const greatest = async (leaf: number | undefined, rank: (value: Bound | null) => Rank) => {
    if (leaf === undefined || !group.origin.sources[leaf].element) return NO_RANK
    const stated = statedMax(group, tree, leaf)
    const isLogName = columns.order === 'binlog' && leaf === columns.position[0]
    if (stated !== undefined && (!isLogName || sortsByNumber(group, leaf))) return rank(stated)
    const [values] = await group.values([leaf])
    let most: Rank = NO_RANK
    for (let row = 0; row < values.entries; row++) {
      const each = rank(values.valueAt(row))
      if (compareRanks(each, most) > 0) most = each
    }
    return most
  }
  const [offset, time, ...position] = await Promise.all([
    ...[columns.added.offset, columns.added.timestamp].map((leaf) =>
      greatest(leaf, (value) => Number(value ?? NO_RANK)),
    ),
    ...columns.position.map((leaf, part) => greatest(leaf, (value) => rankOf(value, columns, part))),
  ])
  return { offset: Number(offset), time: Number(time), position }
}

/** Undefined unless the footer tells exactly. Other writers may count in other units. */
function statedMax({ origin, chunks }: FileGroup, tree: ColumnTree, leaf: number): Bound | undefined {
  const { column, isRetyped } = origin.sources[leaf]
  const max: Uint8Array | undefined = chunks[column].statistics?.field_5
  return origin.isOwn && !isRetyped && max && max.length < BOUND_BYTES
    ? boundOf(max, tree.leaves[leaf].type)
    : undefined
}

/** Whether the names of binary logs sort as their numbers do, which takes one stem and one count of digits. */
function sortsByNumber({ origin, chunks }: FileGroup, leaf: number): boolean {
  const { field_5: max, field_6: min } = chunks[origin.sources[leaf].column].statistics ?? {}
  const formOf = (name: Uint8Array) =>
    Buffer.from(name)
      .toString('latin1')
      .replace(/\d(?=\d*$)/g, '0')
  return !!min && !!max && formOf(min) === formOf(max)
}
