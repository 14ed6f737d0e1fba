import type { ByteList } from '../../engine/byte-list.ts'
import { BytesColumn } from '../../engine/bytes-column.ts'
import type { Column } from '../../engine/column.ts'
import { MAX_DICTIONARY_ENTRIES, rarelyRepeat } from '../../engine/dictionary.ts'
import type { FixedColumn } from '../../engine/fixed-column.ts'
import { NO_IDS } from '../../engine/grow.ts'
import { type Bounds, byteBounds, wordBounds } from './bounds.ts'
import type { Page } from './page.ts'
import { appendHybrid, appendRun, bitWidth } from './rle.ts'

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

const MAX_PROBES = 32
const BLOCK = 1 << 12
// Constants, which optimised code reaches several times quicker than arrays that are handed to it.
const SLOTS = new Int32Array(MAX_DICTIONARY_ENTRIES * 4)
const DISTINCT = new Int32Array(MAX_DICTIONARY_ENTRIES * 2)
const BLOCK_WORDS = new Int32Array(BLOCK * 2)
const BLOCK_IDS = new Uint16Array(BLOCK)
let idScratch = new Uint16Array(0)

/** A dictionary of a one- or two-word column, valid until the next call; null if plain values are the better deal. */
function wordDictionary({ words, count, width }: FixedColumn) {
  if (idScratch.length < count) idScratch = new Uint16Array(count * 2)
  const ids = idScratch
  const mostEntries = Math.min(count >> 1, MAX_DICTIONARY_ENTRIES)
  const bits = Math.min(18, 33 - Math.clz32(count))
  SLOTS.fill(0, 0, 1 << bits)
  let entries = 0
  for (let from = 0; from < count; from += BLOCK) {
    const size = Math.min(BLOCK, count - from)
    BLOCK_WORDS.set(words.subarray(from * width, (from + size) * width))
    entries = numberBlock(size, width - 1, bits, entries, mostEntries)
    if (entries < 0 || rarelyRepeat(entries, from + size)) return null
    ids.set(BLOCK_IDS.subarray(0, size), from)
  }
  return { words: DISTINCT, entries, ids }
}

/** Returns how many entries there are now, or -1 to give up. A one-word value stands in for both words. */
function numberBlock(size: number, lastWord: number, bits: number, known: number, mostEntries: number): number {
  const words = BLOCK_WORDS
  const ids = BLOCK_IDS
  const slots = SLOTS
  const distinct = DISTINCT
  const last = lastWord | 0
  const shift = (32 - bits) | 0
  const mask = ((1 << bits) - 1) | 0
  let entries = known | 0
  for (let index = 0, end = size | 0; index < end; index++) {
    const low = words[index << last]
    const high = words[(index << last) | last]
    let slot = (Math.imul(low + Math.imul(high ^ (high >>> 15), 0x85ebca6b), 0x9e3779b1) >>> shift) | 0
    let id = (slots[slot] - 1) | 0
    for (
      let probes = 0;
      id >= 0 && ((distinct[id << last] ^ low) | (distinct[(id << last) | last] ^ high)) !== 0;
      probes++
    ) {
      if (probes === MAX_PROBES) return -1
      slot = (slot + 1) & mask
      id = (slots[slot] - 1) | 0
    }
    if (id < 0) {
      if (entries === mostEntries) return -1
      id = entries++
      distinct[id << last] = low
      distinct[(id << last) | last] = high
      slots[slot] = entries
    }
    ids[index] = id
  }
  return entries
}
