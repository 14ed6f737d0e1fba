import { AVRO_JSON, DECIMAL_TEXT, isTimeName, meaningOf, TIME_TYPES, timeOfColumn } from '../../engine/meanings.ts'
import type { ColumnNode } from '../../engine/tree.ts'
import { decimalOf, type ScalarType } from '../../engine/types.ts'
import type { JulianTime } from './julian.ts'
import type { Logical } from './logical.ts'
import type { AvroType, EnumType } from './schema.ts'
import { sizeOf } from './wire.ts'

type NumberKind = 'int' | 'long' | 'float' | 'double'

/** How one Avro value becomes one column value. */
export type Conversion =
  | { kind: 'boolean' | 'present' | 'uint32' | 'uuid' | 'variable-decimal' | 'zoned-timestamp' }
  | { kind: 'big-decimal'; size: number }
  /** Multiplied by ten to the power of `shift`. */
  | { kind: 'number'; from: NumberKind; shift: number; julian?: JulianTime; endsAreInfinite?: boolean }
  /** `isText`: the writer promised UTF-8. */
  | { kind: 'bytes'; size: number; isText: boolean }
  /** A symbol that the dataset does not accept is null. */
  | { kind: 'enum'; symbols: (string | null)[] }
  | { kind: 'decimal'; size: number; scale: number }
  | { kind: 'json'; type: AvroType }

const PLAIN_NUMBERS = new Set(['byte', 'short', 'integer', 'long', 'float', 'double'])

/**
 * What a value means. A pinned schema gives its logical type to a plain value, but no unit finer than milliseconds,
 * which a plain long of time is taken to count.
 */
export function logicalBetween(writer: AvroType, { logical }: AvroType): Logical | undefined {
  return writer.logical ?? (isTimeName(logical?.name) && TIME_TYPES[logical.name].digits > 3 ? undefined : logical)
}

/** Null if no value of the writer's type belongs in the column. */
export function conversionFor(writer: AvroType, reader: AvroType, node: ColumnNode): Conversion | null {
  const column = node.type as ScalarType
  const meaning = meaningOf(node.field)
  const logical = logicalBetween(writer, reader)
  if (meaning === AVRO_JSON) return { kind: 'json', type: writer }
  const takesBytes = meaning === undefined && (column === 'string' || column === 'binary')
  switch (writer.kind) {
    case 'boolean':
      return column === 'boolean' && meaning === undefined ? { kind: 'boolean' } : null
    case 'int':
    case 'long':
    case 'float':
    case 'double':
      return numberConversion(writer.kind, logical, node)
    case 'enum':
      return takesBytes ? { kind: 'enum', symbols: acceptedSymbols(writer, reader as EnumType) } : null
    case 'record':
      if (logical?.name === 'variable-decimal') return meaning === DECIMAL_TEXT ? { kind: 'variable-decimal' } : null
      return column === 'boolean' && meaning !== undefined && writer.fields.length === 0 ? { kind: 'present' } : null
    case 'string':
    case 'bytes':
    case 'fixed':
      if (logical?.name === 'decimal') {
        const takesDecimals = writer.kind !== 'string' && (meaning === DECIMAL_TEXT || decimalOf(column))
        return takesDecimals ? { kind: 'decimal', size: sizeOf(writer), scale: logical.scale } : null
      }
      // The columns that earlier releases made for it take its bytes.
      if (logical?.name === 'big-decimal' && meaning === DECIMAL_TEXT)
        return writer.kind === 'bytes' ? { kind: 'big-decimal', size: sizeOf(writer) } : null
      if (logical?.name === 'zoned-timestamp' && writer.kind === 'string' && column === 'timestamp')
        return { kind: 'zoned-timestamp' }
      if (logical?.name === 'duration') return null
      if (logical?.name === 'uuid' && takesBytes && column === 'string') return { kind: 'uuid' }
      return takesBytes ? { kind: 'bytes', size: sizeOf(writer), isText: writer.kind === 'string' } : null
    default:
      return null
  }
}

function numberConversion(from: NumberKind, logical: Logical | undefined, node: ColumnNode): Conversion | null {
  const columnTime = timeOfColumn(node)
  // Nothing says which unit the other numbers of a plain column have, so a time cannot join them.
  if (!columnTime) return !logical && PLAIN_NUMBERS.has(node.type as string) ? { kind: 'number', from, shift: 0 } : null
  if (!logical || !isTimeName(logical.name)) return null
  const written = TIME_TYPES[logical.name]
  const stored = TIME_TYPES[columnTime]
  if (written.family !== stored.family) return null
  const zone = 'julian' in logical ? logical.julian : undefined
  const julian = zone === undefined ? undefined : { name: logical.name, zone }
  return {
    kind: 'number',
    from,
    shift: stored.digits - written.digits,
    julian,
    endsAreInfinite: 'endsAreInfinite' in logical,
  }
}

function acceptedSymbols(writer: EnumType, reader: EnumType): (string | null)[] {
  const known = new Set(reader.symbols)
  return writer.symbols.map((symbol) => (known.has(symbol) ? symbol : (reader.default ?? null)))
}
