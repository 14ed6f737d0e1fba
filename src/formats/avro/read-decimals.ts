import type { BytesColumn } from '../../engine/bytes-column.ts'
import type { FixedColumn } from '../../engine/fixed-column.ts'
import { viewOf } from '../../engine/grow.ts'
import { LIMITS } from '../../engine/limits.ts'
import { addInteger } from '../../engine/numbers.ts'
import { stage } from '../../engine/stage.ts'
import { decimalOf, decimalText } from '../../engine/types.ts'
import { BAD_DECIMAL, DOES_NOT_FIT, HUGE_DECIMAL } from './causes.ts'
import { addText } from './read-bytes.ts'
import { type Reader, readInt, readSpan, result, SIZED } from './wire.ts'

const { bytes } = stage
const wide = new Int32Array(4)
const wideView = viewOf(wide)

/** Below this, another byte keeps an integer exact in a double. */
const ROOM_FOR_A_BYTE = 2 ** 45

function readDigits(at: number, end: number, size: number): number {
  const start = readSpan(bytes, at, end, size)
  if (start < 0) return start
  return result[0] === 0 ? BAD_DECIMAL : result[0] > LIMITS.decimalBytes ? HUGE_DECIMAL : start
}

function unscaledOf(start: number, end: number): bigint {
  const hex = bytes.toString('hex', start, end)
  return BigInt.asIntN((end - start) * 8, BigInt(`0x${hex}`))
}

export function decimalReader(column: FixedColumn, size: number, scale: number): Reader {
  const { precision, scale: columnScale } = decimalOf(column.leaf.type) as { precision: number; scale: number }
  // No decimal column tells apart shifts that are this far out.
  const shift = Math.max(-200_000, Math.min(40, columnScale - scale))
  const factor = 10n ** BigInt(Math.abs(shift))
  const limit = 10n ** BigInt(precision)
  const smallLimit = shift === 0 ? Math.min(Number(limit), ROOM_FOR_A_BYTE * 256) : 0

  return (at, end) => {
    const start = readDigits(at, end, size)
    if (start < 0) return start
    const next = start + result[0]
    let small = (bytes[start] << 24) >> 24
    let read = start + 1
    while (read < next && Math.abs(small) < ROOM_FOR_A_BYTE) small = small * 256 + bytes[read++]
    if (read === next && Math.abs(small) < smallLimit) {
      addSmall(column, small)
      return next
    }

    const written = unscaledOf(start, next)
    const unscaled = shift < 0 ? written / factor : written * factor
    if ((shift < 0 && unscaled * factor !== written) || unscaled >= limit || unscaled <= -limit) return DOES_NOT_FIT
    if (column.width < 4) addInteger(column, unscaled)
    else {
      wideView.setBigInt64(0, unscaled >> 64n)
      wideView.setBigInt64(8, BigInt.asIntN(64, unscaled))
      column.addWords(wide)
    }
    return next
  }
}

function addSmall(column: FixedColumn, value: number): void {
  if (column.width === 1) column.add32(value)
  else if (column.width === 2) column.addSafeInteger(value)
  else {
    wide[0] = value < 0 ? -1 : 0
    wide[1] = wide[0]
    wideView.setInt32(8, Math.floor(value / 2 ** 32))
    wideView.setInt32(12, value | 0)
    column.addWords(wide)
  }
}

export const decimalTextReader =
  (column: BytesColumn, size: number, scale: number): Reader =>
  (at, end) =>
    readDecimalText(column, at, end, size, scale)

export const variableDecimalReader =
  (column: BytesColumn): Reader =>
  (at, end) => {
    const next = readInt(bytes, at, end)
    return next < 0 ? next : readDecimalText(column, next, end, SIZED, result[0])
  }

function readDecimalText(column: BytesColumn, at: number, end: number, size: number, scale: number) {
  const start = readDigits(at, end, size)
  if (start < 0) return start
  const next = start + result[0]
  return addText(column, decimalText(unscaledOf(start, next), scale), next)
}
