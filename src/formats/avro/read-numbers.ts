import { type FixedColumn, joinWords } from '../../engine/fixed-column.ts'
import { stage } from '../../engine/stage.ts'
import type { NumberKind } from './conversion.ts'
import { BAD_BOOLEAN, DOES_NOT_FIT, TRUNCATED } from './faults.ts'
import { lastLong, type Reader, readInt, readLong, result } from './wire.ts'

// Constants of this module, unlike imports, are built into optimised code.
const words = result
const { bytes, view } = stage

const real = new Float64Array(1)
const realWords = new Int32Array(real.buffer)
const single = new Float32Array(real.buffer)

const INTEGER_BITS: Record<string, number> = { byte: 8, short: 16 }
const POWERS_OF_TEN = Array.from({ length: 10 }, (_, power) => 10n ** BigInt(power))

export const booleanReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    if (at >= end) return TRUNCATED
    if (bytes[at] > 1) return BAD_BOOLEAN
    column.add32(bytes[at])
    return at + 1
  }

/** Copies four bytes: a float, or an unsigned part of a duration. */
export const wordReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    if (end - at < 4) return TRUNCATED
    if (column.width === 1) column.add32(view.getInt32(at, true))
    else column.add64(view.getInt32(at, true), 0)
    return at + 4
  }

export function numberReader(column: FixedColumn, from: NumberKind, shift: number): Reader {
  const { type } = column.leaf
  if (from === 'float' && type === 'float') return wordReader(column)
  if (from === 'double' && type === 'double') return doubleReader(column)
  const betweenIntegers =
    (from === 'int' || from === 'long') && type !== 'float' && type !== 'double' && !(type in INTEGER_BITS)
  if (betweenIntegers && shift === 0 && from === 'int')
    return column.width === 1 ? intReader(column) : intAsLongReader(column)
  if (betweenIntegers && shift === 0 && column.width === 2) return longReader(column)
  if (betweenIntegers && shift === 3 && from === 'long' && column.width === 2) return millisReader(column)
  return exactReader(column, from, shift)
}

const intReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    const next = readInt(bytes, at, end)
    if (next >= 0) column.add32(words[0])
    return next
  }

const intAsLongReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    const next = readInt(bytes, at, end)
    if (next >= 0) column.add64(words[0], words[0] >> 31)
    return next
  }

const longReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    const next = readLong(bytes, at, end)
    if (next >= 0) column.add64(words[0], words[1])
    return next
  }

const doubleReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    if (end - at < 8) return TRUNCATED
    column.add64(view.getInt32(at, true), view.getInt32(at + 4, true))
    return at + 8
  }

const millisReader =
  (column: FixedColumn): Reader =>
  (at, end) => {
    const next = readLong(bytes, at, end)
    return next < 0 || addThousandfold(column, words[0], words[1]) ? next : DOES_NOT_FIT
  }

/** Adds a 64-bit integer times 1000; false if that overflows. */
export function addThousandfold(column: FixedColumn, low: number, high: number): boolean {
  if (high >= 2_147_483 || high < -2_147_483) return addExact(column, joinWords(low, high) * 1000n)
  const carry = ((low >>> 16) * 1000 + (((low & 0xffff) * 1000) >>> 16)) >>> 16
  column.add64(Math.imul(low, 1000), (Math.imul(high, 1000) + carry) | 0)
  return true
}

/** Any number into any numeric column, if the column holds it exactly. */
function exactReader(column: FixedColumn, from: NumberKind, shift: number): Reader {
  if (from === 'float' || from === 'double') {
    const size = from === 'float' ? 4 : 8
    return (at, end) => {
      if (end - at < size) return TRUNCATED
      return addExact(column, size === 4 ? view.getFloat32(at, true) : view.getFloat64(at, true))
        ? at + size
        : DOES_NOT_FIT
    }
  }
  return (at, end) => {
    const next = from === 'int' ? readInt(bytes, at, end) : readLong(bytes, at, end)
    if (next < 0) return next
    return addScaled(column, from === 'int' ? BigInt(words[0]) : lastLong(), shift) ? next : DOES_NOT_FIT
  }
}

/** Adds an integer times ten to the power of `shift`; false if the column does not hold that exactly. */
export function addScaled(column: FixedColumn, value: bigint, shift: number): boolean {
  const factor = POWERS_OF_TEN[Math.abs(shift)]
  return shift < 0 ? value % factor === 0n && addExact(column, value / factor) : addExact(column, value * factor)
}

function addExact(column: FixedColumn, value: number | bigint): boolean {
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
