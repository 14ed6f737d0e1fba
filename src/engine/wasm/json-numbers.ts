import { BAD_NUMBER } from './json-codes'
import { peek, unexpected } from './json-text'

// JSON's numbers. What the functions here cannot convert exactly is left to a converter.

/** Its magnitude is `digits` times ten to the power of `exponent`. */
@unmanaged
class Written {
  digits: u64
  exponent: i32
  isNegative: bool
  /** Whether it has neither a point nor an exponent. */
  isInteger: bool
  /** Whether `digits` and `exponent` hold it. */
  isShort: bool
}

/** The number that was read last. */
export const written = changetype<Written>(memory.data(offsetof<Written>()))

export const MINUS = 0x2d
const PLUS = 0x2b
const POINT = 0x2e
const ZERO = 0x30
const LETTER_E = 0x65

const MOST_DIGITS: usize = 19
/** The greatest power of ten that a double holds exactly. */
const MOST_PLACES = 22

const TENS = memory.data(20 * 8, 8)
const FIVES = memory.data(23 * 8, 8)
const REAL_TENS = memory.data(23 * 8, 8)
for (let power = 0, five: u64 = 1; power <= MOST_PLACES; power++, five *= 5) {
  if (power <= i32(MOST_DIGITS)) store<u64>(TENS + (power << 3), five << u64(power))
  store<u64>(FIVES + (power << 3), five)
  store<f64>(REAL_TENS + (power << 3), f64(five) * f64(1 << power))
}

const EACH_BYTE: u64 = u64.MAX_VALUE / 0xff
const EACH_PAIR: u64 = u64.MAX_VALUE / 0xffff
const EACH_HALF: u64 = u64.MAX_VALUE / 0xffffffff

/** Appends digits to those written so far, eight at a time. */
function readDigits(start: usize, end: usize): usize {
  let p = start
  while (true) {
    const word = load<u64>(p) ^ (EACH_BYTE * ZERO)
    const others = ((word + EACH_BYTE * 0x76) | word) & (EACH_BYTE * 0x80)
    const count = min(usize(ctz(others) >> 3), end - p)
    if (!count) return p
    let value = word << u64(64 - (count << 3))
    value = ((value * (10 * 0x100 + 1)) >> 8) & (EACH_PAIR * 0xff)
    value = ((value * (100 * 0x10000 + 1)) >> 16) & (EACH_HALF * 0xffff)
    value = (value * ((u64(10000) << 32) + 1)) >> 32
    written.digits = written.digits * load<u64>(TENS + (count << 3)) + value
    p += count
    if (count < 8) return p
  }
}

/** For a `start` before the end. Most numbers have no exponent and under 16 characters, and take no branch on their length. */
export function readNumber(start: usize, end: usize): usize {
  const isNegative = load<u8>(start) === MINUS
  const first = start + usize(isNegative)
  written.isNegative = isNegative
  const block = i8x16.sub(v128.load(first), i8x16.splat(i8(ZERO)))
  const others = i8x16.bitmask(i8x16.add_sat_u(block, i8x16.splat(0x76))) | (3 << 16)
  const whole = ctz(others)
  const point = i32(load<u8>(first + whole) === POINT)
  const length = ctz(others & (others - point))
  const places = length - whole - point
  const next = first + length
  const isOdd = i32(whole === 0) | (i32(load<u8>(first) === ZERO) & i32(whole > 1)) | i32(places < point)
  if (isOdd | (length >> 4) | i32(next > end) | i32((load<u8>(next) | 0x20) === LETTER_E))
    return readAnyNumber(first, end)
  // The digits move to the block's end, over the point.
  const from = i8x16.add(
    i8x16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
    i8x16.splat(i8(whole + places - 16)),
  )
  const digits = i8x16.swizzle(block, i8x16.sub(from, i8x16.gt_s(from, i8x16.splat(i8(whole - 1)))))
  const pairs = i16x8.shr_u(i16x8.mul(digits, i16x8.splat(10 * 0x100 + 1)), 8)
  const fours = i32x4.dot_i16x8_s(pairs, i32x4.splat(0x10000 + 100))
  const eights = i32x4.dot_i16x8_s(i16x8.narrow_i32x4_s(fours, fours), i32x4.splat(0x10000 + 10_000))
  written.digits = u64(i32x4.extract_lane(eights, 0)) * 100_000_000 + u64(i32x4.extract_lane(eights, 1))
  written.exponent = -places
  written.isInteger = !point
  written.isShort = true
  return next
}

function readAnyNumber(first: usize, end: usize): usize {
  written.digits = 0
  written.exponent = 0
  let p = inline.always(readDigits(first, end))
  let count = p - first
  if (!count) return unexpected(BAD_NUMBER, p, end)
  if (u32(load<u8>(first) === ZERO) & u32(count > 1)) return unexpected(BAD_NUMBER, first, end)
  const integerEnd = p
  if (peek(p, end) === POINT) {
    const fraction = p + 1
    p = inline.always(readDigits(fraction, end))
    if (p === fraction) return unexpected(BAD_NUMBER, p, end)
    written.exponent = i32(fraction - p)
    count += p - fraction
    for (let at = first; count > MOST_DIGITS && (load<u8>(at) === ZERO || load<u8>(at) === POINT); at++)
      count -= usize(load<u8>(at) === ZERO)
  }
  written.isShort = count <= MOST_DIGITS
  if ((peek(p, end) | 0x20) === LETTER_E) p = readExponent(p + 1, end)
  written.isInteger = p === integerEnd
  return p
}

function readExponent(start: usize, end: usize): usize {
  const sign = peek(start, end)
  const first = start + usize(sign === MINUS || sign === PLUS)
  let p = first
  let exponent = 0
  for (; peek(p, end) - ZERO < 10; p++) exponent = exponent * 10 + i32(load<u8>(p)) - ZERO
  if (p === first) return unexpected(BAD_NUMBER, p, end)
  if (p - first > 4) written.isShort = false
  written.exponent += sign === MINUS ? -exponent : exponent
  return p
}

/** Stands for a number that needs a converter, which the least long does too. */
export const NO_INTEGER = i64.MIN_VALUE

/** The written number times ten to the power of `scale`, if that is whole, and at most `most` from zero. */
export function writtenInteger(scale: i32, most: u64): i64 {
  const shift = u32(written.exponent + scale)
  let digits = written.digits
  if (!written.isShort || (written.isNegative && !digits)) return NO_INTEGER
  if (shift) {
    if (shift >= u32(MOST_DIGITS) || digits >= load<u64>(TENS + ((MOST_DIGITS - shift) << 3))) return NO_INTEGER
    digits *= load<u64>(TENS + (shift << 3))
  }
  return digits > most ? NO_INTEGER : written.isNegative ? -i64(digits) : i64(digits)
}

const HIDDEN_BIT: u64 = u64(1) << 52

/** The nearest double, which for an integer must be equal; or NaN. */
export function writtenDouble(): f64 {
  const digits = written.digits
  const exponent = written.exponent
  const places = abs(exponent)
  if (!written.isShort || places > MOST_PLACES) return Number.NaN
  const ten = load<f64>(REAL_TENS + (places << 3))
  // Where both operands are exact, so is the rounding of the result.
  let value = exponent > 0 ? f64(i64(digits)) * ten : f64(i64(digits)) / ten
  if (digits > HIDDEN_BIT << 1) value = exponent < 0 ? corrected(f64(digits) / ten, digits, places) : Number.NaN
  return written.isNegative ? -value : value
}

/**
 * The double nearest to digits / 10^places, given one that is a few steps from it; or NaN. With that one as m * 2^e, it is
 * off by (digits * 2^(-e - places) - m * 5^places) / 5^places steps. That numerator is small, so its low 64 bits are all
 * of it; and the denominator is odd, so there is no tie.
 */
function corrected(near: f64, digits: u64, places: i32): f64 {
  const bits = reinterpret<u64>(near)
  const mantissa = (bits & (HIDDEN_BIT - 1)) | HIDDEN_BIT
  const shift = 1075 - i32(bits >> 52) - places
  // Steps change their size at a power of two.
  if (shift < 0 || mantissa < HIDDEN_BIT + 4 || mantissa > (HIDDEN_BIT << 1) - 4) return Number.NaN
  const five = load<i64>(FIVES + (places << 3))
  const twice = (i64(shift < 64 ? digits << u64(shift) : 0) - i64(mantissa) * five) << 1
  const up = i64(twice > five) + i64(twice > 3 * five)
  const down = i64(twice < -five) + i64(twice < -3 * five)
  return reinterpret<f64>(bits + up - down)
}

/** The bits of a double that a float lacks. */
const BELOW_FLOAT: u64 = (1 << 29) - 1

/** The same as a float. A double that lies halfway between two does not tell on which side the number was. */
export function writtenFloat(): f32 {
  const value = writtenDouble()
  const float = f32(value)
  const isHalfway = (reinterpret<u64>(value) & BELOW_FLOAT) === (BELOW_FLOAT + 1) >> 1
  return isHalfway || !Number.isFinite(float) || (written.isInteger && f64(float) !== value) ? f32.NaN : float
}
