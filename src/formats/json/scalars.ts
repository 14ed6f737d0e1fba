import { signedInteger } from '../../core/bytes.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { DECIMAL_TEXT, meaningOf, TIME_TYPES, timeOfColumn } from '../../engine/meanings.ts'
import { exactValue, integerBitsOf } from '../../engine/numbers.ts'
import type { Converter } from '../../engine/program.ts'
import type { ColumnNode } from '../../engine/tree.ts'
import { decimalOf, decimalText, type ScalarType } from '../../engine/types.ts'
import { DOES_NOT_FIT, HUGE_DECIMAL, TOO_LARGE } from '../../engine/wasm/codes.ts'
import * as json from '../../engine/wasm/json-codes.ts'
import { isNumber } from '../../engine/widening.ts'
import type { DeclaredScalar } from '../declaration.ts'
import { inferredValue, NUMBER, numberValue, scaledInteger, widerFor } from './numbers.ts'

/** How a scalar column takes JSON's strings and numbers: the fields of `Scalar` in engine/wasm/json.ts. */
export interface ScalarReading {
  strings?: number
  numbers?: number
  fromString?: Converter
  fromNumber?: Converter
  scale?: number
  most?: bigint
}

/** Gives text or a column's bytes, or a defect. */
type Conversion = (text: string) => string | Uint8Array | number | undefined

/** Every text that converts is ASCII. */
const converter =
  (convert: Conversion): Converter =>
  (bytes, add) => {
    const value = convert(bytes.toString('latin1')) ?? DOES_NOT_FIT
    if (typeof value === 'number') return value
    if (!charge(value.length)) return TOO_LARGE
    add(value)
    return 0
  }

const MOST_LONG = 2n ** 63n - 1n
const LONG_ENDS = [MOST_LONG, -MOST_LONG - 1n].map(String)
const mostOf = (type: ScalarType) => 2n ** BigInt(integerBitsOf(type) - 1) - 1n

/** @param mayWiden whether a number that the column cannot hold may ask for a wider one */
export function readingOf(node: ColumnNode, declared: DeclaredScalar | undefined, mayWiden: boolean): ScalarReading {
  const type = node.type as ScalarType
  const meaning = meaningOf(node.field)
  if (timeOfColumn(node)) return timeReading(node, declared)
  if (meaning === DECIMAL_TEXT) return decimalReading(declared, plainDecimal)
  if (type === 'string') return declared?.type === 'binary' ? {} : { strings: json.AS_TEXT }
  if (type === 'binary') {
    if (declared?.type !== 'binary') return { strings: json.AS_TEXT }
    const sized = (bytes?: Buffer) => (bytes?.length === (declared.size ?? bytes?.length) ? bytes : undefined)
    return { strings: json.CONVERTED, fromString: converter((text) => sized(fromBase64(text))) }
  }
  const decimal = decimalOf(type)
  // Nothing says which unit the other numbers of a plain column have, so a time cannot join them.
  if (meaning !== undefined || declared?.time || !(decimal || isNumber(type))) return {}
  const isDeclared = declared?.type === type
  const convert = (text: string) =>
    (isDeclared ? numberValue : inferredValue)(text, type) ??
    (mayWiden && widerFor(text, type) ? json.NEEDS_WIDER : undefined)
  const fromNumber = converter(convert)
  if (decimal) {
    const most = 10n ** BigInt(decimal.precision) - 1n
    const isDecimal = declared && (decimalOf(declared.type) || declared.meaning === DECIMAL_TEXT)
    const numbers = { numbers: json.AS_INTEGER, scale: decimal.scale, most: most < MOST_LONG ? most : MOST_LONG }
    return { ...(isDecimal && decimalReading(declared, (text) => numberValue(text, type))), ...numbers, fromNumber }
  }
  if (integerBitsOf(type) > 0) return { numbers: json.AS_INTEGER, most: mostOf(type), fromNumber }
  const numbers = type === 'double' ? json.AS_DOUBLE : isDeclared ? json.AS_FLOAT : json.CONVERTED
  if (declared?.type !== 'double' && declared?.type !== 'float') return { numbers, fromNumber }
  // Jackson, and so Connect, writes these as strings.
  const named = (text: string) => (/^(NaN|-?Infinity)$/.test(text) ? exactValue(type, Number(text)) : undefined)
  return { numbers, fromNumber, strings: json.CONVERTED, fromString: converter(named) }
}

const TIME_TEXTS: Partial<Record<ScalarType, number>> = {
  date: json.AS_DATE,
  timestamp: json.AS_INSTANT,
  timestamp_ntz: json.AS_LOCAL_TIME,
}

/** A number is taken only where a schema says what it counts. */
function timeReading(node: ColumnNode, declared: DeclaredScalar | undefined): ScalarReading {
  const type = node.type as ScalarType
  const strings = TIME_TEXTS[type]
  const stored = TIME_TYPES[timeOfColumn(node) ?? 'date']
  const written = declared?.time && TIME_TYPES[declared.time]
  if (written?.family !== stored.family) return { strings }
  const scale = stored.digits - written.digits
  const scaled = (text: string) => numberValue(text, type, scale)
  if (!type.startsWith('timestamp'))
    return { strings, numbers: json.AS_INTEGER, scale, most: mostOf(type), fromNumber: converter(scaled) }
  const infinite = (text: string) =>
    declared?.endsAreInfinite && LONG_ENDS.includes(text)
      ? exactValue(type, text.startsWith('-') ? -MOST_LONG : MOST_LONG)
      : undefined
  const fromNumber = converter((text) => infinite(text) ?? scaled(text))
  return { strings, numbers: json.AS_TIME_COUNT, scale: written.digits, most: MOST_LONG - 1n, fromNumber }
}

/** A decimal is a number; or a string of its text, or of its digits as base64 where the schema is Connect's. */
function decimalReading(declared: DeclaredScalar | undefined, convert: Conversion): ScalarReading {
  const scale = declared?.scale
  function fromString(text: string) {
    if (scale === undefined) return NUMBER.test(text) ? convert(text) : undefined
    const bytes = fromBase64(text)
    if (!bytes?.length) return undefined
    if (bytes.length > LIMITS.decimalBytes) return HUGE_DECIMAL
    return convert(decimalText(signedInteger(bytes), scale))
  }
  return {
    strings: json.CONVERTED,
    numbers: json.CONVERTED,
    fromString: converter(fromString),
    fromNumber: converter(convert),
  }
}

/** As the other formats write a decimal's text: without an exponent, unless that is far out. */
function plainDecimal(text: string): string {
  const [, , , fraction = '', power] = NUMBER.exec(text) as RegExpExecArray
  const scale = fraction.length - Number(power)
  const digits = Math.abs(scale) < LIMITS.decimalBytes ? scaledInteger(text, scale, LIMITS.decimalBytes) : undefined
  return digits === undefined ? text : decimalText(digits, scale)
}

/** Node passes over what is not base64. */
function fromBase64(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, 'base64')
  const canonical = bytes.toString('base64')
  return canonical === text || canonical.replace(/==?$/, '') === text ? bytes : undefined
}
