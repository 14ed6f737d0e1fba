import { isUtf8 } from 'node:buffer'

export const HEX_ROW_BYTES = 16
const MOST_ROWS = 16

/** The part of an event's value that is worth looking at: whole rows, around the failing byte if there is one. */
function hexWindow(length: number, failing = 0): { start: number; end: number } {
  // A value that ends too soon fails at the byte after its last, which may open a row of its own.
  const rows = Math.ceil(Math.max(length, failing + 1) / HEX_ROW_BYTES)
  const first = Math.max(0, Math.min(Math.floor(failing / HEX_ROW_BYTES) - MOST_ROWS / 2, rows - MOST_ROWS))
  return { start: first * HEX_ROW_BYTES, end: Math.min(rows, first + MOST_ROWS) * HEX_ROW_BYTES }
}

export interface HexRow {
  /** The place of its first byte. */
  at: number
  /** Two digits for each byte. */
  hex: string[]
  /** A character for each byte: printable ASCII, or a dot. */
  text: string
}

export function hexRows(bytes: Buffer, failing?: number): HexRow[] {
  const { start, end } = hexWindow(bytes.length, failing)
  return Array.from({ length: (end - start) / HEX_ROW_BYTES }, (_, row) => {
    const at = start + row * HEX_ROW_BYTES
    const part = bytes.subarray(at, at + HEX_ROW_BYTES)
    return { at, hex: part.toString('hex').match(/../g) ?? [], text: part.toString('latin1').replace(/[^ -~]/g, '.') }
  })
}

const MOST_PREVIEW_BYTES = 200

/** A key or a header's value for people: quoted if it is text, else in hex. */
export function previewBytes(base64: string | null): string {
  if (base64 === null) return 'null'
  const bytes = Buffer.from(base64, 'base64')
  const rest = bytes.length > MOST_PREVIEW_BYTES ? `… (${bytes.length} bytes)` : ''
  const part = bytes.subarray(0, MOST_PREVIEW_BYTES)
  return (isUtf8(bytes) && !bytes.includes(0) ? JSON.stringify(part.toString()) : `0x${part.toString('hex')}`) + rest
}

/** The bytes that a text stands for if it is in quotes or in hex, as keys and headers are printed. */
export function printedBytes(text: string): Buffer | undefined {
  if (/^0x([\da-f]{2})+$/i.test(text)) return Buffer.from(text.slice(2), 'hex')
  if (!/^".*"$/s.test(text)) return undefined
  try {
    return Buffer.from(JSON.parse(text))
  } catch {
    return Buffer.from(text.slice(1, -1))
  }
}

/** Drops single or curly quotes, in which a text may come from a command line or a word processor. */
export const unquoted = (text: string) => /^['‘“](.+)['’”]$/s.exec(text)?.[1] ?? text
