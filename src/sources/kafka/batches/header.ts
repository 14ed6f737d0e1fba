import { crc32c } from '@node-rs/crc32'
import { viewOf } from '../../../core/bytes.ts'

// Places in the header of a record batch (message format 2). A message of formats 0 and 1 has the same offset, length and
// magic byte, and counts as a batch here. Its offset is that of the last message inside it.
export const BASE_OFFSET = 0
export const LENGTH = 8
export const LEADER_EPOCH = 12
export const MAGIC = 16
export const CRC = 17
/** The checksum covers everything from here to the end of the batch. */
export const ATTRIBUTES = 21
export const LAST_OFFSET_DELTA = 23
export const BASE_TIMESTAMP = 27
export const MAX_TIMESTAMP = 35
export const PRODUCER_ID = 43
export const RECORD_COUNT = 57
export const HEADER_SIZE = 61

// Bits of the attributes.
export const CODEC = 7
export const LOG_APPEND_TIME = 8
export const TRANSACTIONAL = 16
export const CONTROL = 32

/** Stands for a leader epoch that is not known. */
export const NO_EPOCH = -1
/** With neither key nor value, in format 0. */
export const SMALLEST_MESSAGE = 26

export const int64At = (view: DataView, at: number) => view.getInt32(at) * 2 ** 32 + view.getUint32(at + 4)

export const batchEnd = (view: DataView, start: number) => start + LEADER_EPOCH + view.getInt32(start + LENGTH)

export const isOldFormat = (view: DataView, start: number) => view.getUint8(start + MAGIC) < 2

export const leaderEpochAt = (view: DataView, start: number) =>
  isOldFormat(view, start) ? NO_EPOCH : Math.max(view.getInt32(start + LEADER_EPOCH), NO_EPOCH)

export const offsetAfter = (view: DataView, start: number) =>
  int64At(view, start + BASE_OFFSET) + (isOldFormat(view, start) ? 0 : view.getInt32(start + LAST_OFFSET_DELTA)) + 1

/** Where a message of the old formats has its one byte of attributes. */
export const MESSAGE_ATTRIBUTES = 17

/** The time of the first record of a batch of format 2. Under LogAppendTime it is that of all. */
export const firstTimestamp = (view: DataView, start: number) =>
  int64At(view, start + (view.getInt16(start + ATTRIBUTES) & LOG_APPEND_TIME ? MAX_TIMESTAMP : BASE_TIMESTAMP))

/** What the headers of a reply's batches say: enough to send the next fetch before any record is read. */
export interface Survey {
  /** The length of the whole batches. A reply may end in part of another. Old formats never share it with the new. */
  size: number
  largestBatch: number
  /** Bit n is set if a batch uses codec n. */
  codecs: number
  nextOffset: number
  firstEpoch: number
  lastEpoch: number
  /** Why the batch after these cannot be read, if it cannot. */
  damage: string | undefined
}

/** @param until ends the survey with the batch that reaches this offset */
export function surveyBatches(records: Buffer, from: number, until = Infinity): Survey {
  const view = viewOf(records)
  const isOld = records[MAGIC] < 2
  const [smallest, codecAt] = isOld ? [SMALLEST_MESSAGE, MESSAGE_ATTRIBUTES] : [HEADER_SIZE, ATTRIBUTES + 1]
  let [size, last, largestBatch, codecs] = [0, 0, 0, 0]
  let nextOffset = 0
  let damage: string | undefined
  while (size + MAGIC < records.length && nextOffset < until) {
    const magic = records[size + MAGIC]
    if (magic < 2 !== isOld) break
    const end = batchEnd(view, size)
    if (magic > 2) damage = `its message format, ${magic}, is unknown`
    else if (end < size + smallest) damage = 'it is shorter than its header'
    if (damage || end > records.length) break
    const base = int64At(view, size + BASE_OFFSET)
    const after = base + (isOld ? 0 : view.getInt32(size + LAST_OFFSET_DELTA)) + 1
    if (base < nextOffset || after <= base || after <= from || after > Number.MAX_SAFE_INTEGER) {
      damage = 'its offsets are out of order or out of range'
      break
    }
    nextOffset = after
    codecs |= 1 << (records[size + codecAt] & CODEC)
    largestBatch = Math.max(largestBatch, end - size)
    last = size
    size = end
  }
  const [firstEpoch, lastEpoch] = [0, last].map((start) => (size > 0 ? leaderEpochAt(view, start) : NO_EPOCH))
  return { size, largestBatch, codecs, nextOffset: Math.max(nextOffset, from), firstEpoch, lastEpoch, damage }
}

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
 * batch's checksum, which clears the register if that batch is sound, then zeros, then RESTART. Damage leaves a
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
