import type { Compression } from '../../core/codecs/compress.ts'
import { SluiceError } from '../../core/errors.ts'
import { discardFiles } from '../../store/discard.ts'
import { pathsOf } from '../../store/paths.ts'
import type { Pending } from '../../table/commit.ts'
import type { TableFile } from '../../table/live-files.ts'
import type { Change, DataFile, Table } from '../../table/table.ts'
import { copyWithout } from './copy-rows.ts'
import { explainUnreadable } from './unreadable.ts'

/** The part of a commit that takes rows out of a table, by putting copies without them in their files' place. */
export class RowRemoval implements Pending {
  readonly removed: TableFile[] = []
  readonly copies: DataFile[] = []

  constructor(
    private readonly table: Table,
    private readonly compression: Compression,
  ) {}

  /**
   * Rejects as fenced if the file is no longer live, and with a `DamagedFileError` if it is damaged.
   * @param places rising
   */
  async remove(file: TableFile, places: Uint32Array): Promise<void> {
    const { table, compression } = this
    try {
      const isEmptied = places.length + (file.deletedRows ?? 0) === file.rows
      if (!isEmptied) this.copies.push(...(await copyWithout(table, file.path, places, { compression, file })))
      this.removed.push(file)
    } catch (error) {
      throw error instanceof SluiceError && table.files.has(file.path)
        ? error
        : await explainUnreadable(table, file.path, error)
    }
  }

  prepare(): Change {
    return { add: this.copies, remove: this.removed.map((was) => ({ path: was.path, was })), marks: [] }
  }

  discard(): Promise<void> {
    return discardFiles(this.table.store, pathsOf(this.copies))
  }
}
