import { Column } from './column'
import { addDecimal, addDecimalText, readDigits, Wide } from './conversions'
import { daysIn, daysSince1970 } from './iso-time'
import { LEN, VARINT } from './protobuf-codes'
import { readSized } from './protobuf-wire'
import { addTime } from './times'
import { reading, readVarint } from './wire'

// The well-known messages that land as one value. Each function returns false, and adds nothing, unless the message is
// of the usual kind and fits the column.

/** The values of the fields 1 to 3, which follow the place of the first's bytes. */
const PARTS = memory.data(32, 16)

function part(number: usize): i64 {
  return load<i64>(PARTS + (number << 3))
}

/**
 * All fields are varints, but the first may have bytes, whose length is then its value. None may come twice, as only
 * the last would be checked.
 */
function readParts(start: usize, end: usize, count: u32, hasBytes: bool): bool {
  v128.store(PARTS, i64x2.splat(0))
  v128.store(PARTS, i64x2.splat(0), 16)
  let seen: u32 = 0
  for (let p = start; p < end; ) {
    const tag = u32(load<u8>(p++))
    const number = tag >> 3
    const isBytes = hasBytes && number === 1
    if (number - 1 >= count || i32(tag & 7) !== (isBytes ? LEN : VARINT)) return false
    if (seen & (1 << number)) return false
    seen |= 1 << number
    p = isBytes ? readSized(p, end) : inline.always(readVarint<u64>(p, end))
    if (!p) return false
    store<i64>(PARTS + (number << 3), reading.number)
    if (!isBytes) continue
    store<usize>(PARTS, p)
    p += usize(reading.number)
  }
  return true
}

export function addTimestamp(column: Column, start: usize, end: usize): bool {
  return (
    inline.always(readParts(start, end, 2, false)) &&
    u64(part(2)) < 1_000_000_000 &&
    addTime(column, part(1), u32(part(2)))
  )
}

export function addDate(column: Column, start: usize, end: usize): bool {
  if (!readParts(start, end, 3, false) || u64(part(1) - 1) >= 9999 || u64(part(2) - 1) >= 12) return false
  if (u64(part(3) - 1) >= u64(daysIn(i32(part(1)), u32(part(2))))) return false
  column.add(daysSince1970(i32(part(1)), u32(part(2)), u32(part(3))))
  return true
}

/** `scale` and `limit` are those of a decimal column. A text column takes any. */
export function addConfluentDecimal(column: Column, start: usize, end: usize, scale: i32, limit: Wide): bool {
  if (!readParts(start, end, 3, true) || (part(2) | part(3)) >> 31) return false
  if (!readDigits(load<usize>(PARTS), usize(part(1)))) return false
  return column.width ? part(3) === scale && addDecimal(column, limit) : addDecimalText(column, u32(part(3)))
}
