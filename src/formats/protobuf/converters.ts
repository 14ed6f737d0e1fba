import { isUtf8 } from 'node:buffer'
import { signedInteger } from '../../core/bytes.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { decimalValue, exactValue } from '../../engine/numbers.ts'
import type { Converter } from '../../engine/program.ts'
import { decimalOf, decimalText, MAX_PRECISION, type ScalarType } from '../../engine/types.ts'
import { DOES_NOT_FIT, HUGE_DECIMAL, NOT_TEXT, TOO_LARGE } from '../../engine/wasm/codes.ts'
import { HAS_UNKNOWN, LACKS_REQUIRED } from '../../engine/wasm/protobuf-codes.ts'
import { jsonText } from './json-text.ts'
import { Reader, ValueDefect } from './reader.ts'
import type { EnumType, MessageType, ProtoField } from './schema.ts'
import { hasRequired, Tree, type Value } from './tree.ts'
import { encodeTree } from './writer.ts'

// The conversions that the engine leaves to TypeScript: those that are rare, or that need bigints.

/** Gives text, a column's bytes, or a defect. */
export type Conversion = (value: Value) => string | Uint8Array | number

export const converter =
  (field: ProtoField, path: string, convert: Conversion): Converter =>
  (bytes, add) => {
    const reader = new Reader(bytes, path)
    try {
      const made = convert(reader.value(field, bytes.length))
      if (typeof made === 'number') return made
      if (!charge(made.length)) return TOO_LARGE
      add(made)
      return reader.at
    } catch (error) {
      if (error instanceof ValueDefect) return error.defect
      throw error
    }
  }

export const merger =
  (type: MessageType, path: string): Converter =>
  (bytes, add) => {
    add(encodeTree(new Reader(bytes, path).message(new Tree(type), bytes.length)))
    return bytes.length
  }

/** A copy, as adding it may move the engine's memory, in which the event lies. */
export const asBytes: Conversion = (value) =>
  isUtf8(value as Uint8Array) ? Buffer.from(value as Uint8Array) : NOT_TEXT

export const asBoolean: Conversion = (value) => Uint8Array.of(Number(value))

export const asName =
  ({ names }: EnumType): Conversion =>
  (value) =>
    names.get(Number(value)) ?? String(value)

export function asNumber(type: ScalarType): Conversion {
  const exact = decimalOf(type) ? decimalValue(type, 0) : (value: bigint) => exactValue(type, value)
  return (value) => exact(value as bigint) ?? DOES_NOT_FIT
}

export const asJson: Conversion = (value) => (hasRequired(value as Tree) ? jsonText(value as Tree) : LACKS_REQUIRED)

/** The engine takes every time and date that is good, once it is merged. */
export const asMisfit: Conversion = (value) => ((value as Tree).unknown.length > 0 ? HAS_UNKNOWN : DOES_NOT_FIT)

export const asDecimal =
  (type: ScalarType): Conversion =>
  (value) => {
    const tree = value as Tree
    if (tree.unknown.length > 0) return HAS_UNKNOWN
    const digits = Buffer.from(tree.get(1) as Uint8Array)
    if (digits.length > LIMITS.decimalBytes) return HUGE_DECIMAL
    const unscaled = signedInteger(digits)
    const scale = Number(tree.get(3))
    if (!decimalOf(type)) return decimalText(unscaled, scale)
    // Else a few bytes could ask for a vast power of ten.
    const most = MAX_PRECISION + 3 * digits.length
    return decimalValue(type, Math.min(scale, most + 1))(unscaled) ?? DOES_NOT_FIT
  }
