import { unionOf } from '../../table/deleted-rows.ts'
import type { RowDeletion } from '../../table/table.ts'
import type { ChangeTable, Group } from './change-table.ts'
import { type KeySet, NO_KEY, placesOf, rowsAt } from './keys.ts'

/** The rows of a row group that have one of a step's keys, and the number of each one's key. */
export interface Matches {
  group: Group
  rows: Uint32Array
  keys: Int32Array
}

export function matchesOf(group: Group, numbers: Int32Array, kept: Uint32Array | undefined): Matches {
  const places = placesOf(numbers, (key) => key !== NO_KEY)
  const keys = new Int32Array(places.length)
  for (let at = 0; at < places.length; at++) keys[at] = numbers[places[at]]
  return { group, rows: rowsAt(places, kept), keys }
}

/** Which of a group's kept rows a truncate takes, beside those of the step's keys, whose numbers are given. */
type Truncated = (group: Group, kept: Uint32Array | undefined, keys: Int32Array) => Promise<Uint32Array>

/** Where a current table has the rows that a step may replace. Its key column is streamed past the step's keys. */
export class OldRows {
  private readonly byFile = new Map<string, (Matches & { truncated: Uint32Array })[]>()

  constructor(
    private readonly keys: KeySet,
    private readonly truncated: Truncated | undefined,
  ) {}

  get matches(): Matches[] {
    return [...this.byFile.values()].flat().filter(({ rows }) => rows.length > 0)
  }

  /** Asked again after a compaction, it reads only the new files. */
  async locate(current: ChangeTable): Promise<void> {
    const { byFile } = this
    for (const [path, [first]] of byFile)
      if (!current.files.has(path) || current.files.get(path)?.deletes !== first?.group.file.deletes)
        byFile.delete(path)
    const unread = [...current.files.values()].filter(({ path }) => !byFile.has(path))
    if (this.keys.size === 0 && !this.truncated) return
    await current.each(await current.groupsOf(unread), async (group, kept) => {
      const numbers = this.keys.find(await current.keys(group, kept))
      const truncated = (await this.truncated?.(group, kept, numbers)) ?? new Uint32Array()
      const found = { ...matchesOf(group, numbers, kept), truncated }
      byFile.set(group.file.path, [...(byFile.get(group.file.path) ?? []), found])
    })
  }

  /** For each file, the positions of the rows that go. Of a key that keeps its row, any second row goes too. */
  async deletions(keepsRow: (key: number) => boolean): Promise<RowDeletion[]> {
    const deletions = []
    const isKept = new Uint8Array(this.keys.size)
    const stays = (key: number) => keepsRow(key) && isKept[key]++ === 0
    for (const [path, groups] of this.byFile) {
      const gone = groups
        .sort((a, b) => a.group.firstRow - b.group.firstRow)
        .flatMap(({ group, rows, keys, truncated }) =>
          [rows.filter((_, at) => !stays(keys[at])), truncated].map((some) => some.map((row) => row + group.firstRow)),
        )
      if (gone.every(({ length }) => length === 0)) continue
      const { of, file } = groups[0].group
      deletions.push({ path, was: file, positions: unionOf([await of.deletedIn(file), ...gone]) })
    }
    return deletions
  }
}
