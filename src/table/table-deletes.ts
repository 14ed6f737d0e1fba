import { mapLimited } from '../core/concurrency.ts'
import { messageOf, NeedsAttentionError, SluiceError } from '../core/errors.ts'
import { discardFiles } from '../store/discard.ts'
import type { Store } from '../store/store.ts'
import { type Change, changedFileOf, readFileOf } from './change.ts'
import { checkPositions, DeletesCache, NO_ROWS } from './deleted-rows.ts'
import type { DataFile, LiveFile, StoredDeletes, TableFormat, Thinning } from './table-format.ts'

const FILES_AT_ONCE = 16

/** The files that hold a data file's deletes are missing or damaged, so its rows cannot be told. */
class UnreadableDeletes extends NeedsAttentionError {}

/** Whether an error in reading a data file's rows says nothing about that file. */
export const isStoreFailure = (error: unknown) => error instanceof SluiceError && !(error instanceof UnreadableDeletes)

type Outcome = 'landed' | 'fenced'

/** A table's rows that are deleted by position, whichever format stores them. */
export class TableDeletes {
  private readonly cache = new DeletesCache()

  constructor(
    private readonly store: Store,
    private readonly format: TableFormat,
  ) {}

  async read(path: string, { deletes, rows }: Pick<LiveFile, 'deletes' | 'rows'>): Promise<Uint32Array> {
    if (deletes === undefined) return NO_ROWS
    const cached = this.cache.get(path, deletes)
    if (cached) return cached
    try {
      const positions = await this.format.readDeletes(path, deletes)
      checkPositions(positions, rows)
      if (this.format.snapshot.files.get(path)?.deletes === deletes) this.cache.set(path, { deletes, positions })
      return positions
    } catch (error) {
      if (error instanceof SluiceError) throw error
      throw new UnreadableDeletes(`the deleted rows of ${this.store.url}/${path} cannot be read: ${messageOf(error)}`)
    }
  }

  /** Stores a change's deletes once, however often `land` has to race for a version. */
  async commit(wanted: Change, stamp: number, land: (change: Change, thin: StoredDeletes[]) => Promise<Outcome>) {
    const { change, thinnings } = await this.sortOut(wanted)
    const thin = thinnings.length > 0 ? await this.format.writeDeletes(thinnings, stamp) : []
    const oldestStamp = Math.min(change.oldestStamp ?? Infinity, thin.length > 0 ? stamp : Infinity)
    const outcome = await land({ ...change, oldestStamp }, thin)
    if (outcome === 'fenced') {
      await discardFiles(this.store, new Set(thin.map(({ file }) => file)))
      return outcome
    }
    for (const file of change.remove ?? []) this.cache.set(readFileOf(file).path, undefined)
    for (const [at, { path, deletes }] of thin.entries())
      this.cache.set(path, { deletes, positions: thinnings[at].positions })
    return outcome
  }

  /** Finds the files that keep some of their rows. The change is left without those that keep none. */
  private async sortOut(change: Change): Promise<{ change: Change; thinnings: Thinning[] }> {
    const { add = [], remove = [], deleteRows = [] } = change
    if (deleteRows.length === 0) return { change, thinnings: [] }
    const named = [...remove.map(readFileOf), ...deleteRows].map(({ path }) => path)
    if (new Set(named).size < named.length) throw new RangeError('a change removes or thins a file twice')
    const { snapshot } = this.format
    // It is fenced however the table goes on, as it would land without its deletes.
    if (changedFileOf(snapshot, change)) return { change: { ...change, holds: () => false }, thinnings: [] }

    const added = new Map(add.map((file) => [file.path, file]))
    const files = deleteRows.map(({ path }) => added.get(path) ?? (snapshot.files.get(path) as LiveFile))
    const all = await mapLimited(deleteRows.entries(), FILES_AT_ONCE, async ([at, { path, was, positions }]) => {
      if (positions.length === 0 && was?.deletes) throw new RangeError('deleted rows cannot be brought back')
      const rows = await this.rowsOf(path, files[at])
      checkPositions(positions, rows)
      return { path, positions, rows }
    })
    const thinned = all.filter(({ positions }) => positions.length > 0)
    const emptied = new Set(thinned.filter(({ positions, rows }) => positions.length === rows).map(({ path }) => path))
    const removed = deleteRows.filter(({ path }) => emptied.has(path) && !added.has(path))
    return {
      change: {
        ...change,
        add: add.filter(({ path }) => !emptied.has(path)),
        remove: remove.concat(removed.map(({ path, was = {} }) => ({ path, was }))),
        deleteRows: deleteRows.filter(({ path }) => !emptied.has(path)),
      },
      thinnings: thinned.filter(({ path }) => !emptied.has(path)),
    }
  }

  /** Another engine may not have counted them. */
  private async rowsOf(path: string, file: DataFile | LiveFile): Promise<number> {
    const count = ({ stats }: typeof file) => (typeof stats === 'object' ? stats.rows : this.format.rowsIn(stats))
    const known = 'rows' in file ? file.rows : count(file)
    if (known !== undefined) return known
    const { openStoredFile } = await import('../parquet/read/stored-file.ts')
    return (await openStoredFile(this.store, path, file.size)).footer.rows
  }
}
