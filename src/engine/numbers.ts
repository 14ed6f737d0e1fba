import { viewOf } from '../core/bytes.ts'
import { widthOf } from './column.ts'
import { decimalOf, type ScalarType } from './types.ts'

// Numbers as a column's bytes, which last until the next call; or undefined if the column does not hold them exactly.

const bytes = new Uint8Array(16)
const view = viewOf(bytes)

const NARROW_BITS: Partial<Record<ScalarType, number>> = { byte: 8, short: 16 }

/** The bits of a column's integers; 0 if it has none. */
export const integerBitsOf = (type: ScalarType) =>
  type === 'float' || type === 'double' ? 0 : (NARROW_BITS[type] ?? widthOf(type) * 8)

/** An integer times ten to the power of `shift`. */
export function scaledValue(type: ScalarType, value: bigint, shift: number): Uint8Array | undefined {
  const factor = 10n ** BigInt(Math.abs(shift))
  if (shift >= 0) return exactValue(type, value * factor)
  return value % factor === 0n ? exactValue(type, value / factor) : undefined
}

export function exactValue(type: ScalarType, value: number | bigint): Uint8Array | undefined {
  if (type === 'float' || type === 'double') {
    const real = type === 'float' ? Math.fround(Number(value)) : Number(value)
    view[type === 'float' ? 'setFloat32' : 'setFloat64'](0, real, true)
    // Comparing a number with a bigint is exact, and NaN is neither less nor greater.
    return real < value || real > value ? undefined : bytes
  }
  if (typeof value === 'number' && (!Number.isInteger(value) || Object.is(value, -0))) return undefined
  const integer = BigInt(value)
  return BigInt.asIntN(integerBitsOf(type), integer) === integer ? integerValue(8, integer) : undefined
}

/** For an integer that is known to fit a column of this width. */
export function integerValue(width: number, integer: bigint): Uint8Array {
  if (width < 16) view.setBigInt64(0, integer, true)
  else {
    view.setBigInt64(0, integer >> 64n)
    view.setBigInt64(8, integer)
  }
  return bytes
}

/** For a decimal column: converts the digits of decimals that have this scale. */
export function decimalValue(type: ScalarType, scale: number): (digits: bigint) => Uint8Array | undefined {
  const column = decimalOf(type) ?? { precision: 0, scale: 0 }
  // No decimal column tells apart shifts that are this far out.
  const shift = Math.max(-200_000, Math.min(40, column.scale - scale))
  const factor = 10n ** BigInt(Math.abs(shift))
  const limit = 10n ** BigInt(column.precision)
  const width = widthOf(type)
  return (digits) => {
    const unscaled = shift < 0 ? digits / factor : digits * factor
    const fits = (shift >= 0 || unscaled * factor === digits) && unscaled < limit && unscaled > -limit
    return fits ? integerValue(width, unscaled) : undefined
  }
}
