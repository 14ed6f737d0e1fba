import { type FixedColumn, joinWords } from './fixed-column.ts'

const real = new Float64Array(1)
const realWords = new Int32Array(real.buffer)
const single = new Float32Array(real.buffer)

export const INTEGER_BITS: Record<string, number> = { byte: 8, short: 16 }
const POWERS_OF_TEN = Array.from({ length: 10 }, (_, power) => 10n ** BigInt(power))

/** Adds a 64-bit integer times 1000; false if that overflows. */
export function addThousandfold(column: FixedColumn, low: number, high: number): boolean {
  if (high >= 2_147_483 || high < -2_147_483) return addExact(column, joinWords(low, high) * 1000n)
  const carry = ((low >>> 16) * 1000 + (((low & 0xffff) * 1000) >>> 16)) >>> 16
  column.add64(Math.imul(low, 1000), (Math.imul(high, 1000) + carry) | 0)
  return true
}

/** Adds an integer times ten to the power of `shift`; false if the column does not hold that exactly. */
export function addScaled(column: FixedColumn, value: bigint, shift: number): boolean {
  const factor = POWERS_OF_TEN[Math.abs(shift)]
  return shift < 0 ? value % factor === 0n && addExact(column, value / factor) : addExact(column, value * factor)
}

/** False if the column does not hold the value exactly. */
export function addExact(column: FixedColumn, value: number | bigint): boolean {
  const { type } = column.leaf
  if (type === 'float' || type === 'double') {
    const target = type === 'float' ? single : real
    target[0] = Number(value)
    // Comparing a number with a bigint is exact, and NaN is neither less nor greater.
    if (target[0] < value || target[0] > value) return false
    column.addWords(realWords)
    return true
  }
  if (typeof value === 'number' && (!Number.isInteger(value) || Object.is(value, -0))) return false
  const integer = BigInt(value)
  if (BigInt.asIntN(INTEGER_BITS[type] ?? column.width * 32, integer) !== integer) return false
  addInteger(column, integer)
  return true
}

/** Adds an integer that is known to fit one or two words. */
export function addInteger(column: FixedColumn, integer: bigint): void {
  const low = Number(BigInt.asIntN(32, integer))
  if (column.width === 1) column.add32(low)
  else column.add64(low, Number(integer >> 32n))
}
