import { viewOf } from '../../core/bytes.ts'
import type { LeafValues } from '../rows/leaf-values.ts'
import type { FileGroup } from '../rows/stored-rows.ts'
import { placesOf, rowsAt } from './arrays.ts'
import type { KeySource } from './shape.ts'

/**
 * The keys of some rows, as bytes that are equal where the values are. Nothing stores this form. A key of one part is
 * that value as its column has it, and so costs no copy.
 */
export type Keys = Pick<LeafValues, 'view' | 'width' | 'starts'>

/** Starts that stand for no bytes: of a row without a key, and of a key whose only part is null. */
export const KEYLESS = -1
export const NULL_KEY = -2

/** -1 for the null key. */
export const lengthAt = ({ view, width }: Keys, start: number) =>
  start < 0 ? -1 : width || view.getInt32(start - 4, true)

/** @param kept the rows to read, if not all */
export async function readKeys(
  group: Pick<FileGroup, 'rows' | 'values'>,
  [source, ...others]: KeySource[],
  kept?: Uint32Array,
): Promise<Keys> {
  const rows = kept?.length ?? group.rows
  if (!source?.parts.length) return noKeys(rows)
  const read = await group.values(
    source.parts.flatMap(({ leaf }) => leaf ?? []),
    kept,
  )
  const { defs } = read[0]
  const parts = source.parts.map((part) => ({
    ...part,
    ...partOf(part, part.leaf === undefined ? undefined : read.shift(), rows),
  }))
  const keys = parts.length === 1 ? parts[0] : joinParts(parts, defs)
  // The definition level tells a null key from one whose parts are null.
  if (parts.length === 1 && parts[0].isOptional)
    for (let row = 0; row < rows; row++) if (keys.starts[row] < 0 && defs[row] > 0) keys.starts[row] = NULL_KEY
  const keyless = others.length > 0 && placesOf(keys.starts, (start) => start === KEYLESS)
  if (!keyless || keyless.length === 0) return keys
  const more = await readKeys(group, others, rowsAt(keyless, kept))
  for (const [at, row] of keyless.entries())
    if (more.starts[at] >= 0) keys.starts[row] = keys.view.byteLength + more.starts[at]
  return { ...keys, view: viewOf(Buffer.concat([keys, more].map(bytesOf))) }
}

const bytesOf = ({ view }: Keys) => Buffer.from(view.buffer, view.byteOffset, view.byteLength)

const noKeys = (rows: number): Keys => ({
  view: viewOf(Buffer.alloc(0)),
  width: 0,
  starts: new Int32Array(rows).fill(KEYLESS),
})

type Part = KeySource['parts'][number]

function partOf({ isNanos, isInteger, conversion }: Part, values: LeafValues | undefined, rows: number): Keys {
  if (!values) return noKeys(rows)
  if (conversion) return converted(values, conversion)
  const { view, width, starts } = values
  if (isInteger && width !== 8) return asLongs(values)
  if (!isNanos) return { view, width, starts }
  // Rows from before the column have a null where later ones have 0.
  const nanos = values.numbers()
  return { view, width, starts: starts.map((start, row) => (nanos[row] ? start : KEYLESS)) }
}

/** A row's field may be an integer, and its key a long. */
function asLongs(values: LeafValues): Keys {
  const view = new DataView(new ArrayBuffer(values.entries * 8))
  const starts = values.starts.slice()
  for (let row = 0; row < starts.length; row++) {
    if (starts[row] < 0) continue
    const value = values.view.getInt32(starts[row], true)
    view.setInt32(row * 8, value, true)
    view.setInt32(row * 8 + 4, value >> 31, true)
    starts[row] = row * 8
  }
  return { view, width: 8, starts }
}

/** A value that the row's field cannot have counts as null. */
function converted(values: LeafValues, { convert, width }: NonNullable<Part['conversion']>): Keys {
  const texts = Array.from(values.starts, (_, row) => {
    const stored = values.bytesAt(row)
    const value = stored && convert(stored)
    return value ? `=${Buffer.from(value).toString('latin1', 0, width || value.length)}` : ''
  })
  return { ...keysOf(texts), width }
}

/** Far enough below zero that no other part makes up for it. */
const ABSENT = -(2 ** 30)

/** A column at a time. Each part is its length, or -1, and then its bytes in whole words. */
function joinParts(parts: (Part & Keys)[], defs: Uint8Array): Keys {
  const lengths = new Int32Array(defs.length)
  for (const part of parts) {
    const { starts, isOptional } = part
    for (let row = 0; row < lengths.length; row++)
      lengths[row] =
        starts[row] < 0 && !isOptional ? ABSENT : lengths[row] + 4 + ((lengthAt(part, starts[row]) + 3) & ~3)
  }
  const starts = new Int32Array(lengths.length)
  let size = 0
  for (let row = 0; row < lengths.length; row++) {
    const hasKey = lengths[row] > 0 && defs[row] > 0
    starts[row] = hasKey ? size + 4 : KEYLESS
    if (hasKey) size += 4 + lengths[row]
  }
  const words = new Int32Array(size >> 2)
  const ends = starts.map((start) => start >> 2)
  for (let row = 0; row < lengths.length; row++) if (starts[row] >= 0) words[ends[row] - 1] = lengths[row]
  for (const part of parts)
    for (let row = 0; row < lengths.length; row++)
      if (starts[row] >= 0) ends[row] = putKey(words, ends[row], part, part.starts[row])
  return { view: viewOf(words), width: 0, starts }
}

/** The word at a place of a key that has so many bytes left. */
export const wordAt = (view: DataView, at: number, left: number) =>
  view.getInt32(at, true) & (left >= 4 ? -1 : (1 << (left << 3)) - 1)

/** Writes a key's length and then its bytes, and returns where they end. */
export function putKey(words: Int32Array, from: number, keys: Keys, start: number): number {
  const length = lengthAt(keys, start)
  let end = from
  words[end++] = length
  for (let at = 0; at < length; at += 4) words[end++] = wordAt(keys.view, start + at, length - at)
  return end
}

/** For sets of a few keys. Empty for a row without one. */
export function textsOf(keys: Keys): string[] {
  const bytes = bytesOf(keys)
  return Array.from(keys.starts, (start) =>
    start < 0
      ? start === NULL_KEY
        ? 'null'
        : ''
      : `=${bytes.toString('latin1', start, start + lengthAt(keys, start))}`,
  )
}

export function keysOf(texts: string[]): Keys {
  const bytes = Buffer.alloc(texts.reduce((size, { length }) => size + 4 + length, 4))
  let end = 0
  const starts = Int32Array.from(texts, (text) => {
    if (!text.startsWith('=')) return text ? NULL_KEY : KEYLESS
    const start = bytes.writeInt32LE(text.length - 1, end)
    end = start + bytes.write(text.slice(1), start, 'latin1')
    return start
  })
  return { view: viewOf(bytes), width: 0, starts }
}
