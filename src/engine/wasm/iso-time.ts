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
  if (length >= USUAL_LENGTH && readUsualStart(start))
    return readFraction() && readOffset() && readZoneName() && at === end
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

/** That of `2026-03-05T10:00:00`. */
const USUAL_LENGTH: usize = 19

/** Reads a valid date and time of that form at once. */
function readUsualStart(start: usize): bool {
  const least = i8x16(48, 48, 48, 48, 45, 48, 48, 45, 48, 48, 84, 48, 48, 58, 48, 48)
  const range = i8x16(9, 9, 9, 9, 0, 9, 9, 0, 9, 9, 0, 9, 9, 0, 5, 9)
  const digits = i8x16.sub(v128.load(start), least)
  const tens = u32(load<u8>(start, 17)) - 48
  const ones = u32(load<u8>(start, 18)) - 48
  if (v128.any_true(i8x16.sub_sat_u(digits, range)) || load<u8>(start, 16) !== COLON || tens > 5 || ones > 9)
    return false
  const paired = i8x16.shuffle(digits, digits, 0, 1, 2, 3, 5, 6, 8, 9, 11, 12, 14, 15, 4, 4, 4, 4)
  const parts = i16x8.shr_u(i16x8.mul(paired, i16x8.splat(10 * 0x100 + 1)), 8)
  const year = i32(i16x8.extract_lane_u(parts, 0)) * 100 + i16x8.extract_lane_u(parts, 1)
  const month = u32(i16x8.extract_lane_u(parts, 2))
  const day = u32(i16x8.extract_lane_u(parts, 3))
  const hour = u32(i16x8.extract_lane_u(parts, 4))
  if (month - 1 >= 12 || day - 1 >= daysIn(year, month) || hour > 23) return false
  const seconds = hour * 3600 + u32(i16x8.extract_lane_u(parts, 5)) * 60 + tens * 10 + ones
  isoTime.seconds = i64(daysSince1970(year, month, day)) * 86_400 + seconds
  isoTime.hasTime = true
  at = start + USUAL_LENGTH
  return true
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
  return !hasSeconds || readFraction()
}

/** What the last of so many places stands for. */
const NANOS_PER_DIGIT = memory.data<u32>([0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1])

function readFraction(): bool {
  if (!(take(POINT) || take(COMMA))) return true
  const last = min(end, at + 9)
  let p = at
  let nanos: u32 = 0
  for (; p < last && u32(load<u8>(p)) - 48 < 10; p++) nanos = nanos * 10 + load<u8>(p) - 48
  if (p === at) return false
  isoTime.nanos = nanos * load<u32>(NANOS_PER_DIGIT + ((p - at) << 2))
  at = p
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
