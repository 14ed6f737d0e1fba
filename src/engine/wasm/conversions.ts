import { copy } from './bytes'
import { Column } from './column'
import { make } from './memory'
import { reading } from './wire'

// Values that change their form on the way into a column, whatever format they came in.

const HEX = memory.data<u8>([48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 97, 98, 99, 100, 101, 102])
const UUID_PLACES = memory.data<u8>([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34])
const DASH: u8 = 0x2d
const POINT: u8 = 0x2e

/** Adds 16 bytes as text. */
export function addUuid(column: Column, p: usize): void {
  const text = make(36)
  for (let place: usize = 8; place <= 23; place += 5) store<u8>(text + place, DASH)
  for (let index: usize = 0; index < 16; index++) {
    const at = text + load<u8>(UUID_PLACES + index)
    store<u8>(at, load<u8>(HEX + (load<u8>(p + index) >> 4)))
    store<u8>(at, load<u8>(HEX + (load<u8>(p + index) & 15)), 1)
  }
  column.note(text, 36)
}

/** An integer of 128 bits. */
@unmanaged
export class Wide {
  low: u64
  high: i64
}

/** What `readDigits` has read, and its absolute value. */
const digits = changetype<Wide>(memory.data(16, 8))
const magnitude = changetype<Wide>(memory.data(16, 8))

/** Reads the digits of a decimal from a big-endian integer. Returns false if it has none, or over 127 bits. */
export function readDigits(start: usize, length: usize): bool {
  if (length - 1 >= 32) return false
  const end = start + length
  const low = bigEndianBefore(end, min<usize>(length, 8))
  const high = length > 8 ? bigEndianBefore(end - 8, min<usize>(length - 8, 8)) : low >> 63
  for (let p = start; p + 16 < end; p++) if (i64(load<i8>(p)) !== high >> 63) return false
  digits.low = low
  digits.high = high
  magnitude.low = high < 0 ? -low : low
  magnitude.high = high < 0 ? ~high + i64(!low) : high
  return magnitude.high >= 0
}

function bigEndianBefore(end: usize, size: usize): i64 {
  return bswap(load<i64>(end - size)) >> i64(64 - (size << 3))
}

/** Adds the digits that were read to a decimal column, if their absolute value is below `limit`. */
export function addDecimal(column: Column, limit: Wide): bool {
  if (magnitude.high === limit.high ? magnitude.low >= limit.low : magnitude.high > limit.high) return false
  if (column.width < 16) column.add(digits.low)
  else {
    column.values.push<i64>(bswap(digits.high))
    column.values.push<u64>(bswap(digits.low))
  }
  return true
}

const MOST_PLACES: u32 = 40
const TEXT_ROOM: usize = 48
const TEXT = memory.data(48 + 64)

/** Adds the digits that were read as text, if they have at most 64 bits, and a usual scale. */
export function addDecimalText(column: Column, scale: u32): bool {
  if (magnitude.high || scale > MOST_PLACES) return false
  let at = TEXT + TEXT_ROOM
  for (let rest = magnitude.low, place: u32 = 0; rest || place <= scale; rest /= 10, place++) {
    if (place === scale && scale) store<u8>(--at, POINT)
    store<u8>(--at, load<u8>(HEX + usize(rest % 10)))
  }
  if (digits.high < 0) store<u8>(--at, DASH)
  const length = TEXT + TEXT_ROOM - at
  if (!reading.charge(length)) return false
  const text = make(length)
  copy(text, at, length)
  column.note(text, length)
  return true
}

/** Adds what a converter has made: a string, or the bytes of a value. */
export function addMade(column: Column, start: usize, length: usize): void {
  if (column.width) column.values.append(start, column.width)
  else column.note(start, length)
}
