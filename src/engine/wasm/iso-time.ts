import { report } from './memory'

/** A time as it was written. */
@unmanaged
class IsoTime {
  /** Whole seconds since 1970 on the writer's clock. */
  seconds: i64
  nanos: u32
  /** The seconds by which that clock is ahead of UTC; 0 unless `hasOffset`. */
  offset: i32
  hasOffset: bool
  /** False for a date alone. */
  hasTime: bool
  /** Whether digits other than zeros follow the nanoseconds. */
  isFiner: bool
}

/** What `readIsoTime` has read. */
export const isoTime = changetype<IsoTime>(memory.data(offsetof<IsoTime>(), 8))

const PLUS: u32 = 0x2b
const COMMA: u32 = 0x2c
const DASH: u32 = 0x2d
const POINT: u32 = 0x2e
const SLASH: u32 = 0x2f
const COLON: u32 = 0x3a
const SPACE: u32 = 0x20
const OPENING: u32 = 0x5b
const CLOSING: u32 = 0x5d
const UNDERSCORE: u32 = 0x5f
const LOWER_A: u32 = 0x61
const LOWER_T: u32 = 0x74
const LOWER_Z: u32 = 0x7a
const TO_LOWER: u32 = 0x20

/** Above what any part of a time may be. */
const NO_NUMBER: u32 = 100

let at: usize = 0
let end: usize = 0

/** Reads ISO 8601 as Java and SQL databases write it. Returns whether the whole text is a date or a time. */
export function readIsoTime(start: usize, length: usize): bool {
  at = start
  end = start + length
  isoTime.nanos = isoTime.offset = 0
  isoTime.hasOffset = isoTime.isFiner = false
  if (!readDate()) return false
  isoTime.hasTime = at < end
  if (!isoTime.hasTime) return true
  return (takeLetter(LOWER_T) || take(SPACE)) && readTime() && readOffset() && readZoneName() && at === end
}

/** For TypeScript: reports the seconds, whether there is an offset, and that. */
export function reportIsoTime(start: usize, length: usize): bool {
  const isTime = readIsoTime(start, length)
  report(0, isoTime.seconds)
  report(1, u32(isoTime.hasOffset))
  report(2, isoTime.offset)
  return isTime
}

function readDate(): bool {
  const sign = takeSign()
  const first = at
  let year = 0
  while (digit() < 10 && at - first < 6) year = year * 10 + takeDigit()
  if (at - first < 4 || (!sign && at - first > 4)) return false
  if (sign < 0) year = -year
  const month = take(DASH) ? takeTwoDigits() : NO_NUMBER
  const day = take(DASH) ? takeTwoDigits() : NO_NUMBER
  if (month - 1 >= 12 || day - 1 >= daysIn(year, month)) return false
  isoTime.seconds = i64(daysSince1970(year, month, day)) * 86_400
  return true
}

function readTime(): bool {
  const hour = takeTwoDigits()
  const minute = take(COLON) ? takeTwoDigits() : NO_NUMBER
  const hasSeconds = take(COLON)
  const second = hasSeconds ? takeTwoDigits() : 0
  if (hour > 23 || minute > 59 || second > 59) return false
  isoTime.seconds += hour * 3600 + minute * 60 + second
  if (!hasSeconds || !(take(POINT) || take(COMMA))) return true
  if (digit() > 9) return false
  let nanos: u32 = 0
  for (let place = 0; place < 9; place++) nanos = nanos * 10 + (digit() < 10 ? takeDigit() : 0)
  isoTime.nanos = nanos
  while (digit() < 10) if (takeDigit()) isoTime.isFiner = true
  return true
}

function readOffset(): bool {
  if (takeLetter(LOWER_Z)) {
    isoTime.hasOffset = true
    return true
  }
  const isSpaced = take(SPACE)
  const sign = takeSign()
  if (!sign) return !isSpaced
  const hours = takeTwoDigits()
  const hasMinutes = take(COLON) || digit() < 10
  const minutes = hasMinutes ? takeTwoDigits() : 0
  const seconds = hasMinutes && take(COLON) ? takeTwoDigits() : 0
  isoTime.offset = sign * i32(hours * 3600 + minutes * 60 + seconds)
  isoTime.hasOffset = true
  return hours < 24 && minutes < 60 && seconds < 60
}

/** Java adds one in brackets, such as `[Europe/Paris]`. */
function readZoneName(): bool {
  if (!take(OPENING)) return true
  const first = at
  while (digit() < 10 || (peek() | TO_LOWER) - LOWER_A < 26 || isZoneMark(peek())) at++
  return at > first && take(CLOSING)
}

function isZoneMark(byte: u32): bool {
  return byte === UNDERSCORE || byte === SLASH || byte === PLUS || byte === COLON || byte === DASH
}

function peek(): u32 {
  return at < end ? load<u8>(at) : 0
}

function take(byte: u32): bool {
  const isThere = peek() === byte
  at += usize(isThere)
  return isThere
}

function takeLetter(lower: u32): bool {
  return take(lower - TO_LOWER) || take(lower)
}

function takeSign(): i32 {
  return take(DASH) ? -1 : i32(take(PLUS))
}

/** Above 9 if no digit is next. */
function digit(): u32 {
  return peek() - 0x30
}

function takeDigit(): u32 {
  return load<u8>(at++) - 0x30
}

function takeTwoDigits(): u32 {
  if (digit() > 9) return NO_NUMBER
  const tens = takeDigit()
  return digit() > 9 ? NO_NUMBER : tens * 10 + takeDigit()
}

export function daysIn(year: i32, month: u32): u32 {
  if (month !== 2) return 30 + ((month + (month >> 3)) & 1)
  return year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 29 : 28
}

/** Years are counted from March, which puts the leap day last, and from so far back that none is negative. */
export function daysSince1970(year: i32, month: u32, day: u32): i32 {
  const years = u32(year + 1_000_000) - u32(month <= 2)
  const dayOfYear = (153 * ((month + 9) % 12) + 2) / 5 + day - 1
  return i32(years * 365 + years / 4 - years / 100 + years / 400 + dayOfYear) - 365_961_968
}
