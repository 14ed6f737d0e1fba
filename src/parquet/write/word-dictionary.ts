import { MAX_DICTIONARY_ENTRIES, rarelyRepeat } from '../../engine/dictionary.ts'
import type { FixedColumn } from '../../engine/fixed-column.ts'

export interface WordDictionary {
  words: Int32Array
  entries: number
  ids: Uint16Array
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
export function wordDictionary({ words, count, width }: FixedColumn): WordDictionary | null {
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
