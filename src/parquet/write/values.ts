import type { ByteList } from '../../engine/byte-list.ts'
import { BytesColumn } from '../../engine/bytes-column.ts'
import type { Column } from '../../engine/column.ts'
import type { FixedColumn } from '../../engine/fixed-column.ts'
import { NO_IDS } from '../../engine/grow.ts'
import { type Bounds, byteBounds, wordBounds } from './bounds.ts'
import type { Page } from './page.ts'
import { appendHybrid, appendRun, bitWidth } from './rle.ts'
import { wordDictionary } from './word-dictionary.ts'

/** A column's values in the encoding chosen for them. */
export interface Values {
  /** Undefined if there are no values. */
  bounds: Bounds | undefined
  dictionary?: { entries: number; bytes: Uint8Array }
  /** About how many bytes all the values take in pages. */
  bytes: number
  write(page: Page, from: number, to: number): void
}

export function valuesOf(column: Column): Values {
  if (column.count === 0) return { bounds: undefined, bytes: 0, write() {} }
  return column instanceof BytesColumn ? byteValues(column) : wordValues(column as FixedColumn)
}

function byteValues(column: BytesColumn): Values {
  const { list } = column
  const bounds = byteBounds(list)
  // A dictionary in which no value repeats is the plain values, in order.
  if (list.count < column.count) return dictionaryValues(bounds, list.count, plainBytes(list, 0, list.count), column)
  return { bounds, bytes: list.used, write: (page, from, to) => page.append(plainBytes(list, from, to)) }
}

const plainBytes = ({ bytes, starts }: ByteList, from: number, to: number) => bytes.subarray(starts[from], starts[to])

function wordValues(column: FixedColumn): Values {
  const { words, count, width } = column
  const { type } = column.leaf
  const bytesOf = (source: Int32Array, from: number, to: number) =>
    new Uint8Array(source.buffer, from * width * 4, (to - from) * width * 4)
  // Values are all the same if they equal themselves moved by one, which the system compares far quicker than a loop.
  const isConstant = Buffer.compare(bytesOf(words, 0, count - 1), bytesOf(words, 1, count)) === 0
  if (type === 'boolean') {
    const bounds = isConstant ? wordBounds(type, words, 1) : { min: false, max: true }
    return { bounds, bytes: count / 8, write: (...range) => writeBits(words, ...range) }
  }
  if (isConstant && width <= 2 && count > 1)
    return dictionaryValues(wordBounds(type, words, 1), 1, bytesOf(words, 0, 1), { ids: NO_IDS, count })
  const dictionary = width <= 2 ? wordDictionary(column) : null
  if (!dictionary) {
    const bounds = wordBounds(type, words, count)
    return { bounds, bytes: column.plainBytes, write: (page, from, to) => page.append(bytesOf(words, from, to)) }
  }
  const { entries, ids } = dictionary
  const bounds = wordBounds(type, dictionary.words, entries)
  return dictionaryValues(bounds, entries, bytesOf(dictionary.words, 0, entries), { ids, count })
}

function dictionaryValues(
  bounds: Bounds,
  entries: number,
  bytes: Uint8Array,
  { ids, count }: { ids: Uint16Array; count: number },
): Values {
  const width = bitWidth(entries - 1)
  return {
    bounds,
    dictionary: { entries, bytes },
    bytes: (count * width) / 8,
    write(page, from, to) {
      page.reserve(1).setUint8(page.size++, width)
      if (from === to) return
      if (entries === 1) appendRun(page, 0, to - from, width)
      else appendHybrid(page, ids.subarray(from, to), width)
    },
  }
}

function writeBits(words: Int32Array, page: Page, from: number, to: number): void {
  const out = page.reserve(((to - from) >> 3) + 1)
  let at = page.size
  let index = from
  const four = (index: number) =>
    words[index] | (words[index + 1] << 1) | (words[index + 2] << 2) | (words[index + 3] << 3)
  for (; index + 8 <= to; index += 8) out.setUint8(at++, four(index) | (four(index + 4) << 4))
  if (index < to)
    out.setUint8(
      at++,
      words.subarray(index, to).reduce((byte, bit, place) => byte | (bit << place), 0),
    )
  page.size = at
}
