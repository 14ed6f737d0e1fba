import { type Block, type ByteWindow, type Damage, damageAt } from '../../container.ts'
import { lastNumber, readLong } from '../wire.ts'
import { LONGEST_LONG, SYNC_SIZE } from './header.ts'

// Offsets are stored in tables, and follow from these two limits: changing either would renumber damaged files.
const MAX_RECORDS = 1 << 28
/** Bytes that belong to no block are handed out in pieces of at most this size. */
const PIECE_BYTES = 16 << 20

/** For a block as it is stored, and once it is decompressed. */
export const MAX_BLOCK_BYTES = 256 << 20

/** Splits the rest of a file into blocks, and the stretches up to the next sync marker where there is none. */
export async function* readBlocks(window: ByteWindow, sync: Buffer): AsyncGenerator<Block> {
  while (window.left > 0) {
    const { position } = window
    if (window.bytes.length < 2 * LONGEST_LONG) await window.fill(2 * LONGEST_LONG)
    const frame = readFrame(window)
    if (typeof frame === 'string') {
      yield* readToSync(window, sync, damageAt(position, frame))
      continue
    }
    const { count, start, end } = frame
    if (!sync.equals(await window.peek(end, SYNC_SIZE))) {
      yield* readToSync(window, sync, damageAt(position, 'no sync marker follows it'))
      continue
    }
    if (end - start > MAX_BLOCK_BYTES) {
      throw new Error(`the block at byte ${position} is larger than the limit of ${MAX_BLOCK_BYTES >> 20} MiB`)
    }
    if (window.bytes.length < end + SYNC_SIZE) await window.fill(end + SYNC_SIZE)
    const raw = window.take(end + SYNC_SIZE)
    yield { position, raw, count, data: raw.subarray(start, end) }
  }
}

/** Where the next block's data lies, or why it cannot be a block. */
export function readFrame({
  bytes,
  left,
}: Pick<ByteWindow, 'bytes' | 'left'>): { count: number; start: number; end: number } | string {
  const afterCount = readLong(bytes, 0, bytes.length)
  const count = lastNumber()
  const start = afterCount < 0 ? afterCount : readLong(bytes, afterCount, bytes.length)
  const size = lastNumber()
  if (start < 0) return 'its count and size cannot be read'
  if (count < 0 || count > MAX_RECORDS) return 'its count of records is impossible'
  if (size < 0) return 'its size is negative'
  return start + size + SYNC_SIZE > left ? 'it runs past the end of the file' : { count, start, end: start + size }
}

async function* readToSync(window: ByteWindow, sync: Buffer, damage: Damage): AsyncGenerator<Block> {
  for (let isLast = false; !isLast; ) {
    const most = Math.min(PIECE_BYTES + SYNC_SIZE, window.left)
    const find = () => window.bytes.subarray(0, most).indexOf(sync)
    let found = find()
    while (found < 0 && window.bytes.length < most) {
      await window.fill(Math.min(2 * window.bytes.length + 1, most))
      found = find()
    }
    isLast = found >= 0 || most === window.left
    const { position } = window
    const raw = window.take(found >= 0 ? found + SYNC_SIZE : isLast ? most : PIECE_BYTES)
    yield { position, raw, count: 1, data: raw, damage }
  }
}
