import { constants } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { whenUnused } from '../core/garbage.ts'
import { sumOf } from '../core/sum.ts'

/** Returns the count of bytes. As it names the position, it may be repeated after a failure. */
export async function writeAll(handle: FileHandle, chunks: readonly Uint8Array[], position: number): Promise<number> {
  const size = sumOf(chunks, (chunk) => chunk.length)
  if (size === 0) return 0
  const { bytesWritten } = await handle.writev(chunks as Uint8Array[], position)
  // A disk that fills up gives a short count, and its error only on the next write.
  if (bytesWritten < size)
    await writeAll(handle, [Buffer.concat(chunks).subarray(bytesWritten)], position + bytesWritten)
  return size
}

/** Direct I/O takes whole blocks, from memory that starts at one. */
const BLOCK = 4096
const ROOM_BYTES = 1 << 20
const ROOMS = 16
const LEAST_DIRECT_BYTES = 256 << 10

let freeRooms: Uint8Array[] | undefined
const noteUse = whenUnused(() => {
  freeRooms = undefined
  return ROOMS * ROOM_BYTES
})

/** WebAssembly's is the only memory that Node aligns. */
function makeRooms(): Uint8Array[] {
  const { buffer } = new WebAssembly.Memory({ initial: (ROOMS * ROOM_BYTES) >> 16 })
  return Array.from({ length: ROOMS }, (_, index) => new Uint8Array(buffer, index * ROOM_BYTES, ROOM_BYTES))
}

/**
 * As `writeAll`, but large writes bypass the page cache. A data file is synced at once and not read again soon, and the
 * kernel can spend a fifth of a run on finding and clearing pages for it.
 */
export async function writeUncached(file: string, handle: FileHandle, chunks: readonly Uint8Array[], position: number) {
  const size = sumOf(chunks, (chunk) => chunk.length)
  if (size < LEAST_DIRECT_BYTES || !constants.O_DIRECT) return writeAll(handle, chunks, position)
  freeRooms ??= makeRooms()
  noteUse()
  const rooms = freeRooms
  // No write waits for a room, as those that have one may be on a disk that hangs.
  const room = rooms.pop()
  if (!room) return writeAll(handle, chunks, position)
  // Not every file system has direct I/O. Whatever else is wrong, the usual way will meet it too.
  const direct = await open(file, constants.O_WRONLY | constants.O_DIRECT).catch(() => undefined)
  try {
    let start = position - (position % BLOCK)
    let [from, filled] = [position - start, position - start]
    const flush = async () => {
      const first = Math.min(Math.ceil(from / BLOCK) * BLOCK, filled)
      const blocks = room.subarray(first, Math.max(first, filled - (filled % BLOCK)))
      await writeAll(handle, [room.subarray(from, first)], start + from)
      const written = await direct?.write(blocks, 0, blocks.length, start + first).catch(() => undefined)
      const rest = first + (written?.bytesWritten ?? 0)
      await writeAll(handle, [room.subarray(rest, filled)], start + rest)
      start += filled
      from = filled = 0
    }
    for (const chunk of chunks) {
      for (let at = 0; at < chunk.length; ) {
        const part = chunk.subarray(at, at + ROOM_BYTES - filled)
        room.set(part, filled)
        at += part.length
        filled += part.length
        if (filled === ROOM_BYTES) await flush()
      }
    }
    await flush()
    return size
  } finally {
    rooms.push(room)
    await direct?.close()
  }
}
