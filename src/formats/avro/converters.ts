import { signedInteger } from '../../core/bytes.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { decimalValue, exactValue, scaledValue } from '../../engine/numbers.ts'
import type { Converter } from '../../engine/program.ts'
import { decimalOf, decimalText, type ScalarType } from '../../engine/types.ts'
import { BAD_DECIMAL, DOES_NOT_FIT, HUGE_DECIMAL, SIZED, TOO_LARGE, TRUNCATED } from '../../engine/wasm/codes.ts'
import type { Conversion } from './conversion.ts'
import { JsonRenderer } from './json.ts'
import { toGregorian } from './julian.ts'
import type { AvroType } from './schema.ts'
import { lastLong, readInt, readLong, readSpan, result } from './wire.ts'

// The conversions that the engine leaves to TypeScript: those that are rare, or that need bigints.

type Add = Parameters<Converter>[1]

/** These two add what was made from the bytes up to `next`, and return `next` or a defect. */
function addText(add: Add, text: string, next: number): number {
  if (!charge(text.length)) return TOO_LARGE
  add(text)
  return next
}

function addValue(add: Add, value: Uint8Array | undefined, next: number): number {
  if (!value) return DOES_NOT_FIT
  add(value)
  return next
}

export const jsonConverter =
  (type: AvroType): Converter =>
  (bytes, add) => {
    const json = new JsonRenderer(bytes, 0, bytes.length).render(type)
    return json.at < 0 ? json.at : addText(add, json.text, json.at)
  }

export const POSTGRES_INFINITY = 9_223_372_036_825_200_000n

/** What connectors write for Postgres's infinite timestamps, in any unit. DuckDB cannot read either negative one. */
const POSTGRES_INFINITIES = [POSTGRES_INFINITY, -9_223_372_036_832_400_000n]
const LONG_ENDS = [2n ** 63n - 1n, -(2n ** 63n)]
/** It reads this and its negative as its own infinities. */
const INFINITY = 2n ** 63n - 1n

/** Any number into any numeric column, if the column holds it exactly. */
export function numberConverter(
  { from, shift, julian, endsAreInfinite }: Conversion & { kind: 'number' },
  type: ScalarType,
  path: string,
): Converter {
  if (from === 'float' || from === 'double') {
    const size = from === 'float' ? 4 : 8
    return (bytes, add) =>
      bytes.length < size
        ? TRUNCATED
        : addValue(add, exactValue(type, size === 4 ? bytes.readFloatLE() : bytes.readDoubleLE()), size)
  }
  const correct = julian ? toGregorian(julian, path) : (value: bigint) => value
  return (bytes, add) => {
    const next = (from === 'int' ? readInt : readLong)(bytes, 0, bytes.length)
    if (next < 0) return next
    const value = from === 'int' ? BigInt(result[0]) : lastLong()
    const isInfinite = POSTGRES_INFINITIES.includes(value) || (endsAreInfinite && LONG_ENDS.includes(value))
    if (isInfinite && type.startsWith('timestamp'))
      return addValue(add, exactValue(type, value < 0 ? -INFINITY : INFINITY), next)
    return addValue(add, scaledValue(type, correct(value), shift), next)
  }
}

/** Returns what `use` does, or a defect. */
function readDigits(bytes: Buffer, at: number, size: number, use: (unscaled: bigint, next: number) => number): number {
  const start = readSpan(bytes, at, bytes.length, size)
  if (start < 0) return start
  const length = result[0]
  if (length === 0 || length > LIMITS.decimalBytes) return length === 0 ? BAD_DECIMAL : HUGE_DECIMAL
  const next = start + length
  return use(signedInteger(bytes, start, next), next)
}

export function decimalConverter({ size, scale }: Conversion & { kind: 'decimal' }, type: ScalarType): Converter {
  if (!decimalOf(type)) return (bytes, add) => readDecimalText(bytes, 0, size, scale, add)
  const fit = decimalValue(type, scale)
  return (bytes, add) => readDigits(bytes, 0, size, (written, next) => addValue(add, fit(written), next))
}

export const variableDecimalConverter: Converter = (bytes, add) => {
  const next = readInt(bytes, 0, bytes.length)
  return next < 0 ? next : readDecimalText(bytes, next, SIZED, result[0], add)
}

/** Its bytes hold the digits as Avro bytes, and then the scale as an int. */
export const bigDecimalConverter =
  (size: number): Converter =>
  (bytes, add) => {
    const start = readSpan(bytes, 0, bytes.length, size)
    if (start < 0) return start
    const end = start + result[0]
    return readDigits(bytes.subarray(0, end), start, SIZED, (unscaled, at) => {
      const next = readInt(bytes, at, end)
      if (next !== end) return next < 0 ? next : DOES_NOT_FIT
      return addText(add, decimalText(unscaled, result[0]), end)
    })
  }

const readDecimalText = (bytes: Buffer, at: number, size: number, scale: number, add: Add) =>
  readDigits(bytes, at, size, (unscaled, next) => addText(add, decimalText(unscaled, scale), next))
