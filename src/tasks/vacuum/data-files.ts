import { posix } from 'node:path'
import { DAY } from '../../core/clock.ts'
import { type PostedOutbox, readOutboxes } from '../../sink/rows/outbox.ts'
import { isAbsolute } from '../../store/paths.ts'
import type { StoredObject } from '../../store/store.ts'
import { raiseHorizon, writtenAt } from '../../table/horizon.ts'
import { PathSet } from '../../table/path-set.ts'
import { stampOf, type Table } from '../../table/table.ts'
import type { Window } from '../../table/table-format.ts'

interface Unneeded {
  /** Taken out of the table by a commit. */
  removed: StoredObject[]
  /** Not in the log: never committed, or removed so long ago that it has been forgotten. */
  orphans: StoredObject[]
}

/** How many files are judged at a time. The log's removals are read once for each such batch. */
export const FILES_AT_ONCE = 200_000
/** No horizon holds another engine back, so its files get the usual week to be committed. */
const FOREIGN_GRACE = 7 * DAY

/** In the table's own folder, or in its partitions' folders. */
const DATA_FILE = /^(?:[^/=]+=[^/]*\/)*part-[^/]+\.parquet$/
/** The log, Sluice's side files, and what engines keep from readers. A partition's folder may start with `_` too. */
const HIDDEN = /^[_.][^/=]*\/|(?:^|\/)[_.][^/]*$/

/** Finds the data files, and the files of their deletes, that no version within retention holds. */
export class DataFileSweep {
  /** @param home the table whose outboxes feed this one, if there is one */
  constructor(
    private readonly table: Table,
    private readonly window: Window,
    private readonly home?: Table,
  ) {}

  /** Other engines write beside it, below the same top folder. */
  private get ownFolder(): string {
    return this.table.format.folderOf({})
  }

  /** A commit may still add one of the `orphans`, until `fenceOff` has had them. */
  async *unneeded(): AsyncGenerator<Unneeded> {
    for await (const batch of this.candidates()) {
      const { removed, unknown } = await this.sortOut(batch)
      const forgotten = await this.searchCommits(unknown)
      yield { removed: removed.concat(forgotten.removed), orphans: forgotten.orphans }
    }
  }

  /** Raises the horizon over these files (see table/horizon.ts), and returns those that did not land just before. */
  async fenceOff(orphans: StoredObject[]): Promise<StoredObject[]> {
    const { table, home } = this
    const newest = orphans.reduce((latest, { path }) => Math.max(latest, this.stampOf(path) ?? -Infinity), -Infinity)
    if (newest === -Infinity) return orphans
    for (const each of home ? [home, table] : [table]) await raiseHorizon(each, newest)
    const { removed, unknown } = await this.sortOut(orphans)
    return removed.concat(unknown)
  }

  /** The files in the table's folder that are not plainly needed. They come in batches, as there may be millions. */
  private async *candidates(): AsyncGenerator<StoredObject[]> {
    const { table, window } = this
    const needed = new PathSet()
    for (const path of table.format.deleteFiles()) needed.add(path)
    for await (const removals of table.format.removedFiles()) {
      for (const { path, removedAt } of removals)
        if (removedAt > window.cutoff && removedAt <= window.now) needed.add(path)
    }
    let batch: StoredObject[] = []
    for await (const page of table.store.listPages(this.ownFolder.split('/')[0])) {
      for (const file of page)
        if (!HIDDEN.test(file.path) && !table.files.has(file.path) && !needed.has(file.path)) batch.push(file)
      if (batch.length < FILES_AT_ONCE) continue
      yield batch
      batch = []
    }
    if (batch.length > 0) yield batch
  }

  /** Goes by the table as it is now, after the files were listed. What it does not name at all is `unknown`. */
  private async sortOut(files: StoredObject[]) {
    const { table, home, window } = this
    // The outboxes come first: what has left them since is in the table by the time that it is refreshed.
    const outboxes = home ? await outboxesOf(home) : []
    await table.refresh()
    table.assertWritable()
    const unapplied = outboxes.flatMap(({ outbox, isAppliedTo }) => (isAppliedTo(table) ? [] : outbox))
    const verdicts = new Verdicts(files)
    for (const { add } of unapplied) for (const { path } of add) verdicts.keep(path)
    for (const path of table.files.keys()) verdicts.keep(path)
    for (const path of table.format.deleteFiles()) verdicts.keep(path)
    for await (const { added, removed, thinned } of table.heldHistory()) {
      const files = [...added, ...removed, ...thinned]
      const deletes = [
        ...files.flatMap((file) => file.deletes ?? []),
        ...thinned.flatMap((file) => file.deletesBefore ?? []),
      ]
      for (const path of [...files.map((file) => file.path), ...table.format.deleteFiles(deletes)]) verdicts.keep(path)
    }
    for await (const paths of table.format.heldFiles?.(window) ?? []) for (const path of paths) verdicts.keep(path)
    for await (const removals of table.format.removedFiles()) {
      // Only its commit tells the time of a removal that is dated in the future.
      for (const { path, removedAt } of removals)
        if (removedAt <= window.now) verdicts.noteRemoval(path, removedAt > window.cutoff)
    }
    return verdicts.result()
  }

  /**
   * The table forgets removals: after its own retention, or all at once when a clock is ahead. Only its
   * commits then tell which files were removed lately, and which of those that Sluice would never name were the table's.
   */
  private async searchCommits(unknown: StoredObject[]): Promise<Unneeded> {
    const { now, cutoff } = this.window
    const files = unknown.filter((file) => !this.isWrittenForTable(file) || this.isOld(file))
    const since = files.every((file) => this.isWrittenForTable(file)) ? cutoff : -Infinity
    const verdicts = new Verdicts(files)
    for await (const removals of files.length > 0 ? this.table.format.removedSince({ now, cutoff: since }) : [])
      for (const { path, removedAt } of removals) verdicts.noteRemoval(path, removedAt > cutoff)
    const { removed, unknown: rest } = verdicts.result()
    return { removed, orphans: this.mayHaveStrayWriter ? [] : rest.filter((file) => this.isWrittenForTable(file)) }
  }

  /** What was in the folder before the table is not the table's to delete. */
  private isWrittenForTable({ path, modifiedAt }: StoredObject): boolean {
    const { createdAt } = this.table.format.snapshot
    const { ownFolder } = this
    const isDataFile = path.startsWith(ownFolder) && DATA_FILE.test(path.slice(ownFolder.length))
    if (!isDataFile && !this.table.format.parseDeletesPath?.(path)) return false
    return this.stampOf(path) !== undefined || modifiedAt > (createdAt ?? Infinity)
  }

  private stampOf(path: string): number | undefined {
    return stampOf(path) ?? this.table.format.parseDeletesPath?.(path)?.stamp
  }

  private isOld({ path, modifiedAt }: StoredObject): boolean {
    const { now, cutoff } = this.window
    const stamp = this.stampOf(path)
    return stamp === undefined
      ? modifiedAt <= Math.min(cutoff, now - FOREIGN_GRACE)
      : writtenAt(stamp, modifiedAt, now) <= cutoff
  }

  /** Whether a commit that no horizon of these tables can fence may be on its way, through another home table. */
  private get mayHaveStrayWriter(): boolean {
    const { table, home, window } = this
    const { sharedAt } = table.format.snapshot.marks
    return (home !== undefined && table.owner !== home.id) || sharedAt > window.now - FOREIGN_GRACE
  }
}

async function outboxesOf(home: Table): Promise<PostedOutbox[]> {
  await home.refresh()
  home.assertWritable()
  for (;;) {
    const outboxes = await readOutboxes(home)
    if (outboxes) return outboxes
  }
}

/** What the log says about some files. */
class Verdicts {
  private readonly byName = new Map<string, StoredObject[]>()
  private readonly kept = new Set<StoredObject>()
  private readonly removed = new Set<StoredObject>()
  /** Another engine may escape a file's folders in another way, so these may be needed. */
  private readonly namesakes = new Set<StoredObject>()

  constructor(private readonly files: StoredObject[]) {
    for (const file of files) {
      const namesakes = this.byName.get(posix.basename(file.path))
      if (namesakes) namesakes.push(file)
      else this.byName.set(posix.basename(file.path), [file])
    }
  }

  keep(path: string): void {
    // An absolute address may be that of a file of this table.
    for (const file of this.named(path)) (file.path === path || isAbsolute(path) ? this.kept : this.namesakes).add(file)
  }

  noteRemoval(path: string, isRecent: boolean): void {
    if (isRecent) this.keep(path)
    else for (const file of this.named(path)) if (file.path === path) this.removed.add(file)
  }

  result(): { removed: StoredObject[]; unknown: StoredObject[] } {
    const unneeded = this.files.filter((file) => !this.kept.has(file))
    return {
      removed: unneeded.filter((file) => this.removed.has(file)),
      unknown: unneeded.filter((file) => !this.removed.has(file) && !this.namesakes.has(file)),
    }
  }

  private named(path: string): StoredObject[] {
    return this.byName.get(posix.basename(path)) ?? []
  }
}
