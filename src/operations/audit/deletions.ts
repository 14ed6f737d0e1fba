import { mapLimited } from '../../core/concurrency.ts'
import { sumOf } from '../../core/sum.ts'
import { type Action, decodeCommit, fromLogPath } from '../../table/delta/actions.ts'
import { commitPath, isCommit, LOG_FOLDER, versionOf, versionPrefix } from '../../table/delta/log-files.ts'
import { acceptedKey } from '../../table/marks.ts'
import { epochName } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { type Census, FILES_AT_ONCE } from './census.ts'
import { OffsetSet } from './offset-set.ts'
import { type RowFile, readRowPositions } from './row-positions.ts'

/** A commit by which another engine took rows out of a table. */
export interface Deletion {
  table: string
  version: number
  /** As the table's history calls it, such as `DELETE`. */
  operation: string
  time: string | null
  rows: number
  /** False if its files have been vacuumed, so that the log tells only how many rows went. */
  isNamed: boolean
}

export interface Deletions {
  commits: Deletion[]
  /** The offsets that they removed and that are still absent, by `epochName`. */
  offsets: Map<string, OffsetSet>
}

const COMMITS_AT_ONCE = 64
/** Where delta-rs and Spark count them. */
const DELETED_ROWS = ['num_deleted_rows', 'num_target_rows_deleted', 'numDeletedRows', 'numTargetRowsDeleted']

/** The deletions that the logs still show, and that nobody has accepted. */
export async function findDeletions(census: Census): Promise<Deletions> {
  const { home, tables } = census.snapshot
  const deletions: Deletions = { commits: [], offsets: new Map() }
  for (const table of tables) {
    const rowCounts = new Map<string, number | undefined>()
    for await (const { version, actions } of commitsOf(table, (home.mark(acceptedKey(table)) ?? -1) + 1)) {
      for (const { add } of actions) if (add) rowCounts.set(add.path, JSON.parse(add.stats ?? '{}').numRecords)
      const info = actions.find(({ commitInfo }) => commitInfo)?.commitInfo
      const removed = actions.flatMap(({ remove }) => (remove?.dataChange ? remove : []))
      if (removed.length === 0 || !info?.operation || info.engineInfo === 'Sluice') continue
      const added = actions.flatMap(({ add }) => add ?? [])
      const [before, after] = [removed, added].map((files) =>
        files.map(({ path, size = 0, partitionValues = {} }) => ({
          store: table.store,
          path: fromLogPath(path),
          size,
          partitionValues,
        })),
      )
      const named = await nameDeleted(before, after, census, deletions.offsets)
      const countIn = (files: { path: string }[]) => sumOf(files, ({ path }) => rowCounts.get(path) ?? Number.NaN)
      const metrics = (info as { operationMetrics?: Record<string, unknown> }).operationMetrics ?? {}
      const rows =
        named ?? (countIn(removed) - countIn(added) || sumOf(DELETED_ROWS, (key) => Number(metrics[key] ?? 0)))
      const time = info.timestamp ? new Date(info.timestamp).toISOString() : null
      const { operation } = info
      if (rows > 0)
        deletions.commits.push({ table: table.store.url, version, operation, time, rows, isNamed: named !== undefined })
    }
  }
  return deletions
}

async function* commitsOf({ store, version: latest }: Table, first: number) {
  const versions = (await store.list(LOG_FOLDER, versionPrefix(first)))
    .flatMap(({ path }) => (isCommit(path) ? versionOf(path) : []))
    .filter((version) => version <= latest)
  for (let from = 0; from < versions.length; from += COMMITS_AT_ONCE) {
    yield* await Promise.all(
      versions.slice(from, from + COMMITS_AT_ONCE).map(async (version) => {
        const bytes = await store.get(commitPath(version))
        return { version, actions: bytes ? decodeCommit(bytes) : ([] as Action[]) }
      }),
    )
  }
}

/** Notes the absent offsets that were in the one set of files and are not in the other. Undefined if a file is gone. */
async function nameDeleted(before: RowFile[], after: RowFile[], census: Census, deleted: Map<string, OffsetSet>) {
  const [had, kept] = [await absentOffsetsIn(before, census), await absentOffsetsIn(after, census)]
  if (!had || !kept) return undefined
  let count = 0
  for (const [name, offsets] of had) {
    const all = deleted.get(name) ?? new OffsetSet()
    deleted.set(name, all)
    for (const offset of offsets) if (!kept.get(name)?.has(offset) && all.add(offset)) count++
  }
  return count
}

async function absentOffsetsIn(files: RowFile[], { epochs }: Census): Promise<Map<string, OffsetSet> | undefined> {
  const absent = new Map<string, OffsetSet>()
  const failures = await mapLimited(files, FILES_AT_ONCE, (file) =>
    readRowPositions(file, ({ source, offsets }) => {
      const epoch = source && epochs.get(epochName(source))
      if (!epoch) return
      const { start, next } = epoch.position
      const set = absent.get(epochName(source)) ?? new OffsetSet()
      absent.set(epochName(source), set)
      for (const offset of offsets) if (offset >= start && offset < next && !epoch.found.has(offset)) set.add(offset)
    }),
  )
  return failures.some(Boolean) ? undefined : absent
}
