import { BAD_INTEGER, TOO_DEEP, TRUNCATED } from './codes'
import { valueDepth } from './host'
import { BAD_TAG, END_GROUP, I32, I64, LEN, START_GROUP, VARINT } from './protobuf-codes'
import { reading, readVarint } from './wire'

/** Leaves the tag as the number. Which wire types a field may have is for the caller to see. */
export function readTag(p: usize, end: usize): usize {
  const next = readVarint<u64>(p, end)
  if (!next) return reading.fail(reading.defect === BAD_INTEGER ? BAD_TAG : TRUNCATED)
  return next - p > 5 || u64(reading.number) > u64(u32.MAX_VALUE) || !isTag(u32(reading.number))
    ? reading.fail(BAD_TAG)
    : next
}

export function isTag(tag: u32): bool {
  return tag >= 8 && (tag & 7) <= u32(I32)
}

/** Finds a run of bytes that follows its length: returns where it starts, and leaves the length as the number. */
export function readSized(p: usize, end: usize): usize {
  const length = usize(load<u8>(p))
  if (length < 0x80 && length < end - p) {
    reading.number = length
    return p + 1
  }
  const start = readVarint<u64>(p, end)
  return start && u64(reading.number) > u64(end - start) ? reading.fail(TRUNCATED) : start
}

/** Passes over the value that follows a tag. */
export function skipValue(tag: u32, p: usize, end: usize, depth: i32): usize {
  const wireType = i32(tag & 7)
  if (wireType === VARINT) return readVarint<u64>(p, end)
  if (wireType === I64) return end - p < 8 ? reading.fail(TRUNCATED) : p + 8
  if (wireType === I32) return end - p < 4 ? reading.fail(TRUNCATED) : p + 4
  if (wireType === START_GROUP) return skipGroup(tag - START_GROUP + END_GROUP, p, end, depth + 1)
  if (wireType !== LEN) return reading.fail(BAD_TAG)
  const start = readSized(p, end)
  return start ? start + usize(reading.number) : 0
}

/** Where the closing tag is of the group that was passed over last. */
export let groupEnd: usize = 0

function skipGroup(closing: u32, start: usize, end: usize, depth: i32): usize {
  if (depth > valueDepth) return reading.fail(TOO_DEEP)
  for (let p = start; p; ) {
    groupEnd = p
    p = readTag(p, end)
    if (!p || u32(reading.number) === closing) return p
    p = skipValue(u32(reading.number), p, end, depth)
  }
  return 0
}

/** Whether whole fields end `at` a place after which there are only line breaks or zeros that make no field. */
export function isPadding(start: usize, at: usize, end: usize): bool {
  if (at <= start || at >= end) return false
  for (let p = at; p < end; p++) if (load<u8>(p) !== 0 && load<u8>(p) !== 0x0a && load<u8>(p) !== 0x0d) return false
  const defect = reading.defect
  const isPadded = holdsFields(start, at) && !holdsFields(at, end)
  reading.defect = defect
  return isPadded
}

function holdsFields(start: usize, end: usize): bool {
  let p = start
  while (p && p < end) {
    p = readTag(p, end)
    if (p) p = skipValue(u32(reading.number), p, end, 0)
  }
  return p === end
}
