import { randomInt } from 'node:crypto'
import { scratch } from '../../parquet/read/encodings.ts'
import { grown } from './arrays.ts'
import { type Keys, lengthAt, NULL_KEY, putKey, wordAt } from './keys.ts'

export const NO_KEY = -1

/** Some rows, ascending, and the number of each one's key. */
export interface Matches {
  rows: Uint32Array
  keys: Int32Array
}

export function mix(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x85ebca6b)
  return product ^ (product >>> 15)
}

export function hashAt(keys: Keys, start: number, seed: number): number {
  const length = lengthAt(keys, start)
  const { view } = keys
  let hash = seed + length
  for (let at = 0; at < length; at += 4) hash = mix(hash, wordAt(view, start + at, length - at))
  return mix(hash, 0)
}

const hasKey = (start: number) => start >= 0 || start === NULL_KEY
/** Two of a word's bits. The word is picked by the hash's other end. */
const bitsOf = (hash: number) => (1 << (hash >>> 27)) | (1 << (hash >>> 22))

const AHEAD = 256
const rowScratch = scratch()
const hashScratch = scratch()

export class TooManyKeys extends RangeError {}

/** Numbers keys from 0, in the order in which they are added. */
export class KeySet {
  size = 0
  /** Each key's number, length and bytes. The first word is unused. */
  private words: Int32Array
  private end = 1
  /** Pairs of a hash, and where its key is in `words`, or 0. */
  private readonly slots: Int32Array
  /** Most of a table's keys miss here, in far less memory than the slots take. */
  private readonly filter: Int32Array
  private readonly seed = randomInt(2 ** 30)

  /** @param capacity the most keys that it will hold */
  constructor(private readonly capacity: number) {
    const slots = 2 ** Math.ceil(Math.log2(Math.max(capacity * 1.5, 16)))
    this.words = new Int32Array(1 + capacity * 4)
    this.slots = new Int32Array(slots * 2)
    this.filter = new Int32Array(slots / 8)
  }

  /** The number of each row's key, or `NO_KEY`. */
  add(keys: Keys): Int32Array {
    const { slots, filter, seed } = this
    const { starts } = keys
    const numbers = new Int32Array(starts.length)
    for (let row = 0; row < starts.length; row++)
      if (hasKey(starts[row])) numbers[row] = hashAt(keys, starts[row], seed)
    for (let row = 0; row < starts.length; row++) {
      if (row % AHEAD === 0) this.prefetch(numbers, row, Math.min(row + AHEAD, starts.length))
      const hash = numbers[row]
      const slot = hasKey(starts[row]) ? this.slotOf(keys, starts[row], hash) : -1
      if (slot >= 0 && slots[slot + 1] === 0) {
        slots[slot] = hash
        slots[slot + 1] = this.append(keys, starts[row])
        filter[hash & (filter.length - 1)] |= bitsOf(hash)
      }
      numbers[row] = slot < 0 ? NO_KEY : this.words[slots[slot + 1]]
    }
    return numbers
  }

  /** The same, and `NO_KEY` for the keys that it lacks. */
  find(keys: Keys): Int32Array {
    const numbers = new Int32Array(keys.starts.length).fill(NO_KEY)
    const matches = this.match(keys)
    for (let at = 0; at < matches.rows.length; at++) numbers[matches.rows[at]] = matches.keys[at]
    return numbers
  }

  /** The rows that have one of its keys. Each loop is tight, so that its reads of memory overlap. */
  match(keys: Keys): Matches {
    const { slots, filter, seed, words } = this
    const { starts } = keys
    const [rows, hashes] = [rowScratch(starts.length + 1), hashScratch(starts.length + 1)]
    let count = 0
    for (let row = 0; row < starts.length; row++) {
      if (!hasKey(starts[row])) continue
      rows[count] = row
      hashes[count++] = hashAt(keys, starts[row], seed)
    }
    let likely = 0
    for (let at = 0, mask = filter.length - 1; at < count; at++) {
      const hash = hashes[at]
      rows[likely] = rows[at]
      hashes[likely] = hash
      likely += +((~filter[hash & mask] & bitsOf(hash)) === 0)
    }
    let found = 0
    for (let at = 0; at < likely; at++) {
      if (at % AHEAD === 0) this.prefetch(hashes, at, Math.min(at + AHEAD, likely))
      const place = slots[this.slotOf(keys, starts[rows[at]], hashes[at]) + 1]
      if (place === 0) continue
      rows[found] = rows[at]
      hashes[found++] = words[place]
    }
    return { rows: new Uint32Array(rows.buffer, rows.byteOffset, found).slice(), keys: hashes.slice(0, found) }
  }

  /** Touches what `slotOf` will read. In a loop this tight, the processor waits for many places in memory at once. */
  private prefetch(hashes: Int32Array, from: number, to: number): void {
    const { slots, words } = this
    const mask = slots.length - 2
    let sum = 0
    for (let at = from; at < to; at++) sum ^= words[slots[((hashes[at] << 1) & mask) + 1]]
    // Else the loop would be optimised away.
    words[0] = sum
  }

  /** The slot that has the key, or else the one that it would get. */
  private slotOf(keys: Keys, start: number, hash: number): number {
    const { slots } = this
    const mask = slots.length - 2
    let slot = (hash << 1) & mask
    while (slots[slot + 1] !== 0 && !(slots[slot] === hash && this.equals(slots[slot + 1], keys, start)))
      slot = (slot + 2) & mask
    return slot
  }

  private equals(place: number, keys: Keys, start: number): boolean {
    const { words } = this
    const length = lengthAt(keys, start)
    if (words[place + 1] !== length) return false
    for (let at = 0, word = place + 2; at < length; at += 4)
      if (words[word++] !== wordAt(keys.view, start + at, length - at)) return false
    return true
  }

  /** Returns the key's place. */
  private append(keys: Keys, start: number): number {
    if (this.size === this.capacity) throw new TooManyKeys()
    const place = this.end
    this.words = grown(this.words, place + 2 + ((lengthAt(keys, start) + 3) >> 2))
    this.words[place] = this.size++
    this.end = putKey(this.words, place + 1, keys, start)
    return place
  }
}
