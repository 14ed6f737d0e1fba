import type { BytesColumn } from '../../engine/bytes-column.ts'
import { charge } from '../../engine/limits.ts'
import { StagedBytes, stage } from '../../engine/stage.ts'
import { BAD_INDEX, BAD_UTF8, NOT_TEXT, TOO_LARGE, TRUNCATED, UNKNOWN_SYMBOL } from './causes.ts'
import { JsonRenderer } from './json.ts'
import type { AvroType } from './schema.ts'
import { type Reader, readInt, readSpan, result } from './wire.ts'

// Constants of this module, unlike imports, are built into optimised code.
const words = result
const { bytes } = stage

export function bytesReader(column: BytesColumn, size: number, isText: boolean): Reader {
  const notUtf8 = isText ? BAD_UTF8 : NOT_TEXT
  return (at, end) => {
    const start = readSpan(bytes, at, end, size)
    if (start < 0) return start
    const length = words[0]
    return column.noteChecked(start, length) ? start + length : notUtf8
  }
}

export function enumReader(column: BytesColumn, symbols: (string | null)[]): Reader {
  // One by one, as the lone surrogates of two symbols would join into one character.
  const staged = new StagedBytes(Buffer.concat(symbols.map((symbol) => Buffer.from(symbol ?? ''))))
  const starts = new Int32Array(symbols.length + 1)
  for (const [index, symbol] of symbols.entries()) starts[index + 1] = starts[index] + Buffer.byteLength(symbol ?? '')
  const accepted = Uint8Array.from(symbols, (symbol) => Number(symbol !== null))
  return (at, end) => {
    const next = readInt(bytes, at, end)
    if (next < 0) return next
    const index = words[0]
    if (index < 0 || index >= accepted.length) return BAD_INDEX
    if (accepted[index] === 0) return UNKNOWN_SYMBOL
    column.note(staged.start + starts[index], starts[index + 1] - starts[index])
    return next
  }
}

const HEX = Buffer.from('0123456789abcdef')
const UUID_LENGTH = 36
const DASH = 0x2d
const UUID_PLACES = Uint8Array.of(0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34)

export const uuidReader =
  (column: BytesColumn): Reader =>
  (at, end) => {
    if (end - at < 16) return TRUNCATED
    const start = stage.reserve(UUID_LENGTH)
    for (let place = 8; place <= 23; place += 5) bytes[start + place] = DASH
    for (let i = 0; i < 16; i++) {
      bytes[start + UUID_PLACES[i]] = HEX[bytes[at + i] >> 4]
      bytes[start + UUID_PLACES[i] + 1] = HEX[bytes[at + i] & 15]
    }
    column.note(start, UUID_LENGTH)
    return at + 16
  }

export const jsonReader =
  (column: BytesColumn, type: AvroType): Reader =>
  (at, end) => {
    const json = new JsonRenderer(bytes, at, end).render(type)
    return json.at < 0 ? json.at : addText(column, json.text, json.at)
  }

/** Adds text that was made from the bytes up to `next`, and returns `next` or a defect. */
export function addText(column: BytesColumn, text: string, next: number): number {
  if (!charge(text.length)) return TOO_LARGE
  const start = stage.reserve(Buffer.byteLength(text))
  column.note(start, bytes.write(text, start))
  return next
}
