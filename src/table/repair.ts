import { NeedsAttentionError } from '../core/errors.ts'
import type { Store } from '../store/store.ts'
import type { Change, RowDeletion } from './change.ts'
import { retryFenced } from './commit.ts'
import { COUNT_MARK, isOwnMark, isOwnProperty, LAST_COMMIT_MARK } from './marks.ts'
import { Table, type TableOptions } from './table.ts'
import { acceptMissingCommand, REPAIR, type TableSnapshot } from './table-format.ts'

/** What was put back, or would be. */
export interface Repair {
  /** The versions of the commits that were truncated, unreadable or missing. */
  commits: number[]
  /** Marks and data files that the table had lost. */
  marks: number
  files: number
  /** The newest checkpoint was damaged, and a new one takes its place. */
  checkpoint?: true
}

/**
 * Puts back what a table has lost: first its damaged commits, then in a new commit what was overwritten or left out.
 * Undefined if nothing is wrong. It can be killed and run again at any point.
 */
export async function repairTable(
  store: Store,
  options: TableOptions & { preview?: boolean },
): Promise<Repair | undefined> {
  const table = await Table.inspect(store, options)
  if (!table.isDamaged) return repairCheckpoint(table, options)
  const commits = await table.recovery.restoreCommits(options)
  if (!commits) throw beyondRepair(table, options)
  // What the table says once they are back cannot be read before.
  if (options.preview && commits.length > 0) return { commits, marks: 0, files: 0 }

  const mended = await Table.inspect(store, options)
  if (mended.version < 0)
    throw new NeedsAttentionError(`${refusalOf(mended)}. Sluice has no copy of that file: put it back from a backup`)
  if (!mended.isDamaged) return { marks: 0, files: 0, ...(await repairCheckpoint(mended, options)), commits }
  mended.assertWritable({ operation: REPAIR, acceptRestore: true })
  const whole = await mended.recovery.rebuild()
  if (!whole) throw beyondRepair(mended, options)
  const change = await differenceOf(whole, mended)
  if (!options.preview && (await mended.commit(change)) === 'fenced') {
    if (mended.version > whole.version) return repairTable(store, options)
    throw beyondRepair(mended, options)
  }
  return { commits, marks: change.marks.length - 1, files: change.add.length }
}

/**
 * Has a damaged checkpoint followed by a new one, if the table has such. That takes an empty commit, as the damaged one
 * may be of the newest version, and a checkpoint is never replaced.
 */
async function repairCheckpoint(table: Table, { preview }: { preview?: boolean } = {}): Promise<Repair | undefined> {
  if (!table.recovery.checkpointDamage) return undefined
  table.assertWritable()
  if (!preview) {
    await retryFenced(table, () => table.commit({ operation: 'CHECKPOINT', dataChange: false, marks: [] }))
    await table.checkpoint()
    await table.refresh()
    // A checkpoint that cannot be written is only logged.
    if (table.recovery.checkpointDamage) throw table.recovery.checkpointDamage
  }
  return { commits: [], marks: 0, files: 0, checkpoint: true }
}

async function differenceOf(whole: TableSnapshot, table: Table) {
  const lost = [...whole.marks.all.keys()]
    .filter((key) => isOwnMark(key) && key !== LAST_COMMIT_MARK && key !== COUNT_MARK)
    .map((key) => ({ key, expect: table.mark(key), next: whole.marks.get(key) }))
    .filter(({ expect, next }) => expect !== next)
  // They were committed once, so the horizon does not apply.
  const add = [...whole.files]
    .filter(([path]) => !table.files.has(path))
    .map(([path, { size, partitionValues, stats }]) => ({ path, size, partitionValues, stats, stamp: Infinity }))
  const remove = [...table.files].flatMap(([path, was]) => (whole.files.has(path) ? [] : { path, was }))
  const deleteRows: RowDeletion[] = []
  for (const [path, file] of whole.files) {
    const was = table.files.get(path)
    if (file.deletes !== was?.deletes) deleteRows.push({ path, was, positions: await table.deletedIn(path, file) })
  }
  const properties = Object.entries(whole.properties).filter(
    ([key]) => isOwnProperty(key) && !(key in table.properties),
  )
  return {
    operation: REPAIR,
    acceptRestore: true,
    schema: whole.schema ?? undefined,
    properties: Object.fromEntries(properties),
    add,
    remove,
    deleteRows,
    marks: [...lost, { key: LAST_COMMIT_MARK, expect: table.mark(LAST_COMMIT_MARK) }],
  } satisfies Change
}

const refusalOf = (table: Table) => table.writeRefusal()?.message

function beyondRepair(table: Table, { datasetName }: TableOptions): NeedsAttentionError {
  const reason = `${refusalOf(table)}. What is lost is neither in the log nor in Sluice's copies of its newest commits`
  return table.writeRefusal({ acceptRestore: true })
    ? new NeedsAttentionError(
        `${reason}: put the earlier log files back from a backup and repair again, or copy the rows into a new table and let a new dataset take that over`,
      )
    : new NeedsAttentionError(`${reason}: put the commit back from a backup, or give its rows up`, {
        remedy: acceptMissingCommand(datasetName),
      })
}
