import { mapLimited } from '../../core/concurrency.ts'
import { OffsetSet } from '../../core/offset-set.ts'
import { sumOf } from '../../core/sum.ts'
import { type RowFile, rowFileOf } from '../../lake/snapshot.ts'
import { cutBetween, ofSameTopic } from '../../table/epochs.ts'
import { Erasures } from '../../table/erased.ts'
import { acceptedKey } from '../../table/marks.ts'
import { epochName, partitionKey } from '../../table/positions.ts'
import { readRowPositions } from '../../tasks/rows/row-positions.ts'
import { type Census, FILES_AT_ONCE } from './census.ts'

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
  /** The events of which a commit took a row by choice, and not by taking the table back in time. */
  chosen: Map<string, OffsetSet>
}

export const noDeletions = (): Deletions => ({ commits: [], offsets: new Map(), chosen: new Map() })

/** Keeps the deleted events from landing again, but for those of which only a second copy was deleted. */
export function erasuresOf(census: Census, { chosen }: Deletions): Erasures {
  const erasures = new Erasures(census.snapshot.home)
  for (const [name, { position }] of census.epochs) {
    const offsets = chosen.get(name)
    if (!offsets) continue
    const epochs = ofSameTopic(census.partitions.get(partitionKey(position)) ?? [], position.epoch)
    const own = epochs.findIndex(({ epoch }) => epoch === position.epoch)
    const copies = epochs.map((epoch, at) => ({ found: census.of(epoch).found, cut: cutBetween(epochs, at, own) }))
    for (const offset of offsets)
      if (!copies.some(({ found, cut }) => offset < cut && found.has(offset))) erasures.add(position, offset)
  }
  return erasures
}

/** The deletions that the logs still show, and that nobody has accepted. */
export async function findDeletions(census: Census): Promise<Deletions> {
  const { home, tables } = census.snapshot
  const deletions = noDeletions()
  const taken: Taken = new Map()
  for (const table of tables) {
    const rowCounts = new Map<string, number | undefined>()
    for await (const commit of table.history({ since: (home.mark(acceptedKey(table)) ?? -1) + 1 })) {
      const { version, operation, added, removed, thinned } = commit
      for (const { path, rows } of added) rowCounts.set(path, rows)
      if (removed.length + thinned.length === 0 || !operation || commit.isOwn) continue
      const unthinned = thinned.map((file) => ({ ...file, deletes: file.deletesBefore }))
      const [before, after] = [removed.concat(unthinned), added.concat(thinned)].map((files) =>
        files.map((file) => rowFileOf(table, file)),
      )
      const chosen = operation === 'RESTORE' ? new Map() : deletions.chosen
      const named = await nameDeleted(before, after, census, { ...deletions, chosen }, taken)
      const countIn = (files: RowFile[]) =>
        sumOf(files, ({ path, deleted }) => (deleted ? undefined : rowCounts.get(path)) ?? Number.NaN)
      const rows = named ?? (countIn(before) - countIn(after) || commit.deletedRows)
      const time = commit.time ? new Date(commit.time).toISOString() : null
      if (rows > 0)
        deletions.commits.push({ table: table.store.url, version, operation, time, rows, isNamed: named !== undefined })
    }
  }
  return deletions
}

/** Of one epoch: the absent offsets that some files have rows of. */
interface Absent {
  offsets: OffsetSet
  /** Apart from those, the events of several rows: how many the files have, and how many the event made. */
  rowSets: Map<number, { rows: number; count: number }>
}

/** By `epochName` and offset, how many rows of an event of several the commits so far have taken. */
type Taken = Map<string, number>

/** Notes the absent offsets that were in the one set of files and are not in the other. Undefined if a file is gone. */
async function nameDeleted(
  before: RowFile[],
  after: RowFile[],
  census: Census,
  { offsets: deleted, chosen }: Deletions,
  taken: Taken,
) {
  const [had, kept] = [await absentOffsetsIn(before, census), await absentOffsetsIn(after, census)]
  if (!had || !kept) return undefined
  let count = 0
  for (const [name, { offsets, rowSets }] of had) {
    const [all, hit] = [deleted, chosen].map((sets) => {
      const set = sets.get(name) ?? new OffsetSet()
      sets.set(name, set)
      return set
    })
    for (const offset of offsets) {
      if (kept.get(name)?.offsets.has(offset)) continue
      hit.add(offset)
      if (all.add(offset)) count++
    }
    for (const [offset, set] of rowSets) {
      const rows = Math.max(set.rows - (kept.get(name)?.rowSets.get(offset)?.rows ?? 0), 0)
      const total = (taken.get(`${name}/${offset}`) ?? 0) + rows
      taken.set(`${name}/${offset}`, total)
      count += rows
      if (rows > 0) hit.add(offset)
      // With fewer, the event had lost a row before, and is either missing or already accepted.
      if (total + (census.epochs.get(name)?.rowSets.foundOf(offset) ?? 0) >= set.count) all.add(offset)
    }
  }
  return count
}

async function absentOffsetsIn(
  files: RowFile[],
  { epochs, snapshot }: Census,
): Promise<Map<string, Absent> | undefined> {
  const absent = new Map<string, Absent>()
  const failures = await mapLimited(files, FILES_AT_ONCE, (file) =>
    readRowPositions(file, snapshot.added, ({ source, offsets, numbers }) => {
      const epoch = source && epochs.get(epochName(source))
      if (!epoch) return
      const own = absent.get(epochName(source)) ?? { offsets: new OffsetSet(), rowSets: new Map() }
      absent.set(epochName(source), own)
      for (let row = 0; row < offsets.length; row++) {
        const offset = offsets[row]
        if (!epoch.hasRead(offset) || epoch.found.has(offset)) continue
        const count = numbers?.counts[row] ?? 1
        if (count > 1) own.rowSets.set(offset, { rows: (own.rowSets.get(offset)?.rows ?? 0) + 1, count })
        else own.offsets.add(offset)
      }
    }),
  )
  return failures.some(Boolean) ? undefined : absent
}
