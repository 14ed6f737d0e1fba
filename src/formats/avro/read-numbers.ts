import type { FixedColumn } from '../../engine/fixed-column.ts'
import { addExact, addScaled, addThousandfold, INTEGER_BITS } from '../../engine/numbers.ts'
import { stage } from '../../engine/stage.ts'
import { BAD_BOOLEAN, DOES_NOT_FIT, TRUNCATED } from './causes.ts'
import type { NumberKind } from './conversion.ts'
import { lastLong, type Reader, readInt, readLong, result } from './wire.ts'

// Constants of this module, unlike imports, are built into optimised code.
const words = result
const { bytes, view } = stage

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
