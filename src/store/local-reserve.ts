import { randomBytes } from 'node:crypto'
import { mkdir, readdir, statfs, unlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { ignore, isFull } from './local-errors.ts'
import type { ReserveUse } from './store.ts'

export const RESERVE_FOLDER = '.sluice-reserve'

const PIECES = Array.from({ length: 16 }, (_, index) => String(index))
/** Together they hold a full letter file, which a purge must copy before it can delete it, and the commits for that. */
const PIECE_BYTES = 512 << 10
const LARGEST_SHARE_OF_DISK = 1 / 8
/** Reports are written again and again, and must leave room for the work that ends the trouble. */
const PIECES_KEPT: Record<ReserveUse, number> = { reporting: PIECES.length / 2, freeing: 0 }
/** Another process may take back what was given up before it is used. */
const MOST_TRIES = 20

/**
 * Filler files that keep some disk space free. When the disk is full, a write that reports the trouble or frees space
 * deletes some and tries again. Every other write first recreates them, and fails if it cannot, so data never takes their
 * place. Processes share them without a lock, as each is made with an exclusive create.
 */
export class Reserve {
  private readonly folder: string
  private restoring: Promise<void> | undefined

  constructor(root: string) {
    this.folder = join(root, RESERVE_FOLDER)
  }

  async exists(): Promise<boolean> {
    return (await this.pieces()) !== null
  }

  /** Rejects only for want of room. A store whose root may not be written goes without a reserve. */
  restore(): Promise<void> {
    this.restoring ??= this.takeMissing()
      .catch((error) => (isFull(error) ? Promise.reject(error) : undefined))
      .finally(() => {
        this.restoring = undefined
      })
    return this.restoring
  }

  /** Repeats `write` while it finds the disk full and there is more to give up. */
  async drawFor<T>(use: ReserveUse, write: () => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      try {
        return await write()
      } catch (error) {
        const spare = isFull(error) && tries < MOST_TRIES ? ((await this.pieces()) ?? []).slice(PIECES_KEPT[use]) : []
        if (spare.length === 0) throw error
        for (const name of spare.slice(-tries)) await unlink(join(this.folder, name)).catch(ignore)
      }
    }
  }

  private async pieces(): Promise<string[] | null> {
    const names = await readdir(this.folder).catch(() => null)
    return names && PIECES.filter((name) => names.includes(name))
  }

  private async takeMissing(): Promise<void> {
    const held = await this.pieces()
    if (held?.length === PIECES.length) return
    if (!held) await mkdir(this.folder).catch((error) => error.code === 'EEXIST' || Promise.reject(error))
    const { blocks, bsize } = await statfs(this.folder)
    const share = Math.floor((blocks * LARGEST_SHARE_OF_DISK) / PIECES.length) * bsize
    // Zeros would take no room on a file system that compresses. One that states no size gets the whole reserve.
    const filling = randomBytes(blocks > 0 ? Math.min(share, PIECE_BYTES) : PIECE_BYTES)
    for (const name of PIECES.filter((each) => !held?.includes(each))) {
      const file = join(this.folder, name)
      await writeFile(file, filling, { flag: 'wx' }).catch(async (error) => {
        if (error.code === 'EEXIST') return
        await unlink(file).catch(ignore)
        throw error
      })
    }
  }
}
