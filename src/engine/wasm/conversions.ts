import { Column } from './column'
import { make } from './memory'

// Values that change their form on the way into a column, whatever format they came in.

const HEX = memory.data<u8>([48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 97, 98, 99, 100, 101, 102])
const UUID_PLACES = memory.data<u8>([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34])
const DASH: u8 = 0x2d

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

/** Adds a big-endian integer as a decimal's digits, if it has at most 64 bits and is smaller in size than `limit`. */
export function addSmallDecimal(column: Column, start: usize, length: usize, limit: i64): bool {
  if (length - 1 >= 32) return false
  const size = min<usize>(length, 8)
  const last = start + length - size
  const value = bswap(load<i64>(last)) >> i64(64 - (size << 3))
  for (let p = start; p < last; p++) if (i64(load<i8>(p)) !== value >> 63) return false
  if (value >= limit || value <= -limit) return false
  if (column.width < 16) column.add(value)
  else {
    column.values.push<i64>(value >> 63)
    column.values.push<i64>(bswap(value))
  }
  return true
}

/** Adds what a converter has made: a string, or the bytes of a value. */
export function addMade(column: Column, start: usize, length: usize): void {
  if (column.width) column.values.append(start, column.width)
  else column.note(start, length)
}
