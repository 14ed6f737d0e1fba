import { crc32c } from '@node-rs/crc32'
import { ATTRIBUTES, batchEnd, CRC, HEADER_SIZE, MAGIC } from './batch-header.ts'

/** The four bytes, little-endian, that take the CRC-32C register from zero to its initial value. */
const RESTART = 0x641f6454
const WORDS = 5

/** How many bytes of batches one call checks, give or take a batch: few enough to stay in the cache. */
const RUN_BYTES = 256 << 10
const saved = new Int32Array(Math.ceil(RUN_BYTES / HEADER_SIZE) * (WORDS + 1))

/**
 * Checks a run of the whole batches from `start` on, and returns where the sound ones end: `start` if the first is not.
 *
 * A native call for each batch would cost more than all else when batches hold one record, so one call checks the run.
 * For its duration, the 21 unchecked bytes that open each batch become a bridge: the complement of the previous
 * batch's checksum, which clears the register if that batch is sound, then zeros, then RESTART. A fault leaves a
 * remainder that carries through to the end, so the run yields the last batch's checksum only if all are sound.
 */
export function checkBatches(bytes: Buffer, view: DataView, start: number): number {
  let expected = view.getInt32(start + CRC)
  let end = batchEnd(view, start)
  let count = 0
  while (end < bytes.length && end - start < RUN_BYTES) {
    const at = end
    const checksum = view.getInt32(at + CRC)
    end = batchEnd(view, at)
    saved[count++] = at
    for (let word = 0; word < 16; word += 4) {
      saved[count++] = view.getInt32(at + word, true)
      view.setInt32(at + word, 0)
    }
    saved[count++] = checksum
    view.setInt32(at, ~expected, true)
    view.setUint8(at + MAGIC, 0)
    view.setUint32(at + CRC, RESTART, true)
    expected = checksum
  }
  const sound = (crc32c(bytes.subarray(start + ATTRIBUTES, end)) | 0) === expected
  for (let index = 0; index < count; ) {
    const at = saved[index++]
    for (let word = 0; word < 16; word += 4) view.setInt32(at + word, saved[index++], true)
    view.setUint8(at + MAGIC, 2)
    view.setInt32(at + CRC, saved[index++])
  }
  return sound ? end : firstUnsound(bytes, view, start, end)
}

function firstUnsound(bytes: Buffer, view: DataView, start: number, end: number): number {
  let at = start
  while (at < end && crc32c(bytes.subarray(at + ATTRIBUTES, batchEnd(view, at))) === view.getUint32(at + CRC)) {
    at = batchEnd(view, at)
  }
  return at
}
