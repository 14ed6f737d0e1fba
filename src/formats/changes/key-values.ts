import { DAY } from '../../core/clock.ts'
import { isObject, jsonOf } from '../../core/json.ts'
import { decimalValue, exactValue, scaledValue } from '../../engine/numbers.ts'
import { boundOf } from '../../engine/stats.ts'
import { type ColumnType, decimalOf, decimalText, type ScalarType } from '../../engine/types.ts'
import { isReal } from '../../engine/widening.ts'

// A delete's key may have another type than the row's field that it stands for. Ingest and the merge both go by this
// file, so that no delete lands which a merge could not apply.

/** From a column's bytes to the field's, which last until the next call. Undefined if the field can have no such value. */
export type KeyConversion = (bytes: Buffer) => Uint8Array | undefined

export const isWhole = (type: ColumnType) =>
  type === 'byte' || type === 'short' || type === 'integer' || type === 'long'
export const isBytes = (type: ColumnType) => type === 'string' || type === 'binary'

/** Whether the values of two types compare without a conversion. */
export const areAlike = (a: ColumnType, b: ColumnType) =>
  a === b || (isBytes(a) && isBytes(b)) || (isWhole(a) && isWhole(b))

const OPENING_BRACE = 0x7b

/** Whether a key's bytes are a JSON object in which a field's path begins. */
export function isObjectWith(key: Buffer, path: string): boolean {
  const json = key.includes(OPENING_BRACE) && jsonOf(key)
  return isObject(json) && Object.keys(json).some((name) => `${path}.`.startsWith(`${name}.`))
}

/** For types that are not alike. Undefined if it would be a guess. Any whole field's values come as longs. */
export function keyConversion(key: ColumnType, field: ColumnType): KeyConversion | undefined {
  if (typeof key !== 'string' || typeof field !== 'string') return undefined
  // A fraction has many spellings, so nothing says which of them the row has.
  if (field === 'string' && (isReal(key) || decimalOf(key)?.scale)) return undefined
  const [spell, read] = [spellingOf(key), readingOf(field)]
  if (!spell || !read) return undefined
  return (bytes) => {
    const text = spell(bytes)
    return text === undefined ? undefined : read(text)
  }
}

function spellingOf(type: ScalarType): ((bytes: Buffer) => string | undefined) | undefined {
  if (isBytes(type)) return String
  if (isWhole(type) || type === 'boolean') return (bytes) => String(boundOf(bytes, type))
  const decimal = decimalOf(type)
  if (decimal) return (bytes) => decimalText(boundOf(bytes, type) as bigint, decimal.scale)
  if (!isReal(type)) return undefined
  return (bytes) => {
    const real = boundOf(bytes, type)
    // Any other may have been rounded.
    return Number.isSafeInteger(real) ? String(real) : undefined
  }
}

function readingOf(type: ScalarType): ((text: string) => Uint8Array | undefined) | undefined {
  if (type === 'string') return (text) => Buffer.from(text)
  if (type === 'boolean')
    return (text) => (text === 'true' || text === 'false' ? Uint8Array.of(Number(text === 'true')) : undefined)
  if (type === 'date') return readDate
  return isWhole(type) || isReal(type) || decimalOf(type) ? (text) => readNumber(text, type) : undefined
}

/** Bounded, as the work grows with the digits and the exponent. */
const NUMBER = /^(-?\d{1,400})(?:\.(\d{1,400}))?(?:e([+-]?\d{1,3}))?$/i

function readNumber(text: string, type: ScalarType): Uint8Array | undefined {
  const [, whole, fraction = '', power = '0'] = NUMBER.exec(text) ?? []
  if (whole === undefined) return undefined
  const [digits, scale] = [BigInt(whole + fraction), fraction.length - Number(power)]
  if (isWhole(type)) return scaledValue('long', digits, -scale)
  if (!isReal(type)) return decimalValue(type, scale)(digits)
  // A rounded integer would be another row's key.
  if (text === whole) return exactValue(type, digits)
  return exactValue(type, type === 'float' ? Math.fround(Number(text)) : Number(text))
}

function readDate(text: string): Uint8Array | undefined {
  const time = Date.parse(text)
  const isDate = !Number.isNaN(time) && new Date(time).toISOString() === `${text}T00:00:00.000Z`
  return isDate ? exactValue('date', time / DAY) : undefined
}
