import { BAD_INTEGER, TRUNCATED } from './codes'

/** The state of the event that is being read. Readers return the position after a value, or 0 and leave a defect here. */
@unmanaged
export class Reading {
  /** What the last read gave: an integer, a length or a count. */
  number: i64
  /** What is left of the memory that the event may take. A few bytes can declare any number of items, so each is charged for. */
  allowance: i64
  defect: i32
  /** Where in its program the step that failed is, and where its value starts. */
  step: usize
  position: usize

  fail(defect: i32): usize {
    this.defect = defect
    return 0
  }

  @inline
  charge(bytes: i64): bool {
    const isCovered = bytes <= this.allowance
    this.allowance = isCovered ? this.allowance - bytes : -1
    return isCovered
  }
}

export const reading = changetype<Reading>(memory.data(offsetof<Reading>()))

/** Whether the byte at `p` is a whole zigzag varint that is not negative. Most lengths and indexes are. */
export function isShort(p: usize, end: usize): bool {
  return !((load<u8>(p) & 0x81) | u32(p >= end))
}

const EACH_BYTE: u64 = u64.MAX_VALUE / 0xff
const EACH_PAIR: u64 = u64.MAX_VALUE / 0xffff
const EACH_HALF: u64 = u64.MAX_VALUE / 0xffffffff

/** Reads the zigzag varint that Avro and Kafka share. */
export function readLong(p: usize, end: usize): usize {
  return inline.always(readVarint<i64>(p, end))
}

/** With zigzag if the type is signed. Up to eight bytes take no branch on their count. */
export function readVarint<T>(p: usize, end: usize): usize {
  const word = load<u64>(p)
  const lastBytes = ~word & (EACH_BYTE * 0x80)
  const next = p + usize(ctz(lastBytes) >> 3) + 1
  if (u32(!lastBytes) | u32(next > end)) return readLongest<T>(p, end)
  let bits = word & (lastBytes ^ (lastBytes - 1))
  bits = (bits & (EACH_PAIR * 0x7f)) | ((bits >> 1) & (EACH_PAIR * 0x3f80))
  bits = (bits & (EACH_HALF * 0x3fff)) | ((bits >> 2) & (EACH_HALF * 0xfffc000))
  bits = u64(u32(bits)) | ((bits >> 32) << 28)
  reading.number = isSigned<T>() ? i64(bits >> 1) ^ -i64(bits & 1) : bits
  return next
}

function readLongest<T>(start: usize, end: usize): usize {
  let bits: u64 = 0
  for (let p = start, shift: u64 = 0; p < end; shift += 7) {
    const byte = u64(load<u8>(p++))
    if (shift === 63 && byte > 1) return reading.fail(BAD_INTEGER)
    bits |= (byte & 0x7f) << shift
    if (byte >= 0x80) continue
    reading.number = isSigned<T>() ? i64(bits >> 1) ^ -i64(bits & 1) : bits
    return p
  }
  return reading.fail(TRUNCATED)
}

export function readInt(p: usize, end: usize): usize {
  const next = readLong(p, end)
  return next && reading.number !== i64(i32(reading.number)) ? reading.fail(BAD_INTEGER) : next
}
