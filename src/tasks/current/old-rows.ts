import { unionOf } from '../../table/deleted-rows.ts'
import type { RowDeletion } from '../../table/table.ts'
import type { CommittedFile } from '../../table/table-format.ts'
import type { ChangeTable, Group } from './change-table.ts'
import type { KeySet, Matches } from './key-set.ts'

export interface GroupMatches extends Matches {
  group: Group
}

/** Which of a group's kept rows a truncate takes. */
type Truncated = (group: Group, kept: Uint32Array | undefined) => Promise<Uint32Array>

interface Located {
  of: ChangeTable
  file: CommittedFile
  matches: GroupMatches[]
  /** Positions in the file. */
  truncated: Uint32Array[]
}

/** Where a current table has the rows that a step may replace. Its key column is streamed past the step's keys. */
export class OldRows {
  /** Is set if the step has truncates. */
  truncated: Truncated | undefined
  private readonly byPath = new Map<string, Located>()

  constructor(private readonly keys: KeySet) {}

  get matches(): GroupMatches[] {
    return [...this.byPath.values()].flatMap(({ matches }) => matches)
  }

  /** Asked again after a compaction, it reads only the new files. */
  async locate(current: ChangeTable): Promise<void> {
    const { byPath, keys, truncated } = this
    for (const [path, { file }] of byPath)
      if (!current.files.has(path) || current.files.get(path)?.deletes !== file.deletes) byPath.delete(path)
    if (keys.size === 0 && !truncated) return
    const unread = [...current.files.values()].filter(({ path }) => !byPath.has(path))
    for (const file of unread) byPath.set(file.path, { of: current, file, matches: [], truncated: [] })
    const groups = await current.groupsOf(unread)
    await current.eachMatch(groups, keys, (group, matches) => {
      if (matches.rows.length > 0) byPath.get(group.file.path)?.matches.push({ ...matches, group })
    })
    if (!truncated) return
    await current.each(groups, async (group, kept) => {
      const rows = await truncated(group, kept)
      byPath.get(group.file.path)?.truncated.push(rows.map((row) => group.firstRow + row))
    })
  }

  /**
   * For each file, the positions of the rows that go. Of a key that keeps its row, any second row goes too.
   * @param keeps 1 for each such key
   */
  async deletions(keeps: Uint8Array): Promise<RowDeletion[]> {
    const deletions = []
    const unmet = keeps.slice()
    for (const [path, { of, file, matches, truncated }] of this.byPath) {
      const gone = matches.sort((a, b) => a.group.firstRow - b.group.firstRow).map((each) => replaced(each, unmet))
      if ([...gone, ...truncated].some(({ length }) => length > 0))
        deletions.push({ path, was: file, positions: unionOf([await of.deletedIn(file), ...gone, ...truncated]) })
    }
    return deletions
  }
}

function replaced({ group, rows, keys }: GroupMatches, keeps: Uint8Array): Uint32Array {
  const positions = new Uint32Array(rows.length)
  let count = 0
  for (let at = 0; at < rows.length; at++) {
    if (keeps[keys[at]]) keeps[keys[at]] = 0
    else positions[count++] = group.firstRow + rows[at]
  }
  return positions.subarray(0, count)
}
