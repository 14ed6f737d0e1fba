import { widthOf } from '../../engine/column.ts'
import { exactValue, integerBitsOf, integerValue } from '../../engine/numbers.ts'
import { decimalOf, MAX_PRECISION, type ScalarType } from '../../engine/types.ts'
import { WHEN_NEEDED, widerScalar } from '../../engine/widening.ts'

// Numbers as JSON writes them. Time is linear in the length of the text, whatever its exponent.

export const NUMBER = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/

/** `digits` times ten to the power of `exponent`. The digits neither start nor end with a zero, so zero has none. */
function partsOf(text: string): { sign: string; digits: string; exponent: number } {
  const [, sign, whole, fraction = '', power = 0] = NUMBER.exec(text) as RegExpExecArray
  const all = whole + fraction
  let end = all.length
  while (all[end - 1] === '0') end--
  const digits = all.slice(0, end).replace(/^0+/, '')
  return { sign, digits, exponent: digits ? Number(power) + whole.length - end : 0 }
}

const isIntegerText = (text: string) => !/[.eE]/.test(text)

/** The number times ten to the power of `scale`, if that is whole and has at most so many digits. */
export function scaledInteger(text: string, scale: number, mostDigits: number): bigint | undefined {
  const { sign, digits, exponent } = partsOf(text)
  const zeros = exponent + scale
  if (!digits) return 0n
  return zeros < 0 || digits.length + zeros > mostDigits ? undefined : BigInt(sign + digits + '0'.repeat(zeros))
}

const LONG_DIGITS = 19
const DOUBLE_DIGITS = 309
const UNSIGNED_LONG = 'decimal(20,0)'

/** The type of a new column for it. */
export function typeOfNumber(text: string): ScalarType {
  const integer = isIntegerText(text) ? scaledInteger(text, 0, MAX_PRECISION) : undefined
  if (integer === undefined) return 'double'
  if (BigInt.asIntN(64, integer) === integer) return 'long'
  return scaledInteger(text, 0, 20) === undefined ? `decimal(${MAX_PRECISION},0)` : UNSIGNED_LONG
}

/**
 * As a column's bytes; undefined if the column does not hold it. A real column takes the nearest value for a fraction, but
 * not for an integer, nor zero or infinity in place of another number.
 * @param scale the power of ten by which an integer column's unit is finer
 */
export function numberValue(text: string, type: ScalarType, scale = 0): Uint8Array | undefined {
  if (type === 'double' || type === 'float') {
    const real = type === 'double' ? Number(text) : nearestFloat(text)
    if (!Number.isFinite(real) || (real === 0 && partsOf(text).digits)) return undefined
    const isRounded = isIntegerText(text) && scaledInteger(text, 0, DOUBLE_DIGITS) !== BigInt(real)
    return isRounded ? undefined : exactValue(type, real)
  }
  const decimal = decimalOf(type)
  const integer = scaledInteger(text, decimal?.scale ?? scale, decimal?.precision ?? LONG_DIGITS)
  if (integer === undefined) return undefined
  if (decimal) return integerValue(widthOf(type), integer)
  const isMinusZero = integer === 0n && text.startsWith('-') && !isIntegerText(text)
  return isMinusZero || integerBitsOf(type) === 0 ? undefined : exactValue(type, integer)
}

/** The same for a column whose type no schema has asked for: a float must then equal the double. */
export const inferredValue = (text: string, type: ScalarType) =>
  type === 'float' && Math.fround(Number(text)) !== Number(text) ? undefined : numberValue(text, type)

/** For a number that the column does not hold: the wider type that does, if there is one. */
export function widerFor(text: string, type: ScalarType): ScalarType | undefined {
  const wider = widerScalar(type, typeOfNumber(text), WHEN_NEEDED)
  return wider !== type && numberValue(text, wider) ? wider : undefined
}

/** Enough for any double that lies halfway between two floats. */
const HALFWAY_PLACES = 160

/** Rounding the nearest double is right, unless that lies halfway between two floats and the number does not. */
function nearestFloat(text: string): number {
  const double = Number(text)
  const float = Math.fround(double)
  const other = 2 * double - float
  if (!Number.isFinite(float) || other === float || Math.fround(other) !== other) return float
  const exact = BigInt(Math.abs(double) * 2 ** HALFWAY_PLACES) * 5n ** BigInt(HALFWAY_PLACES)
  const halfway = partsOf(`${exact}e-${HALFWAY_PLACES}`).digits
  // Both are so near that their first digits have the same place.
  const { digits } = partsOf(text)
  if (digits === halfway) return float
  return digits > halfway === Math.abs(float) > Math.abs(other) ? float : other
}
