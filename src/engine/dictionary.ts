import { randomInt } from 'node:crypto'
import { ByteList } from './byte-list.ts'
import { grown, NO_WORDS, tableOf } from './grow.ts'
import { stage } from './stage.ts'

/** The most values that one call takes. */
export const BATCH = 1024

// Unknown to producers, so that they cannot choose values that all collide. It never shows in the output.
const SEED = randomInt(2 ** 30)
const MIN_SLOTS = 16
/** Shared by all dictionaries that have never had a value, and never written to. */
const NO_SLOTS = new Int32Array(MIN_SLOTS)
/** Entries that take more words than this are unlikely to be in the processor's cache. */
const CACHED_WORDS = 32 << 10
/** An entry is a value's hash, length and id; its last 16 bytes or fewer, padded with zeros; and then the others. */
const HEAD = 7
/** The parts of its work that `find` can do. */
const [WHOLE, ONLY_HASHING, AFTER_HASHING] = [0, 1, 2]

// Constants of this module, unlike imports, are built into optimised code; inside a loop, only through a local name.
const STAGE = stage.view
const SPANS = new Int32Array(BATCH * 2)
const NEW_SPANS = new Int32Array(BATCH * 2)
const HASHES = new Int32Array(BATCH)
const FOUND = new Int32Array(BATCH + 1)
/** At 12 + n, the bits of a word that belong to a value which has n bytes left. */
const MASKS = tableOf(...Array.from({ length: 29 }, (_, at) => 256 ** Math.max(0, Math.min(4, at - 12)) - 1))

const wordsOf = (length: number) => HEAD + ((Math.max(length - 1, 0) >> 4) << 2)

/** Numbers distinct byte strings in the order in which they first appear. */
export class Dictionary {
  readonly values = new ByteList()
  /** Open addressing: where an entry starts, or 0 if free. Only the slots up to `mask` are in use. */
  private slots = NO_SLOTS
  private mask = MIN_SLOTS - 1
  private entries = NO_WORDS
  private end = 1
  private count = 0
  /** The lengths of the values that the last call took, added up. */
  lastBytes = 0

  /** @param limits `values` is a power of two, so that the slots run out just there */
  constructor(private readonly limits = { values: Infinity, bytes: Infinity }) {}

  get heldBytes(): number {
    return this.values.used + (this.count + this.end + this.mask) * 4
  }

  /**
   * Gives the ids of the staged values that `spans` lists from `from` up to `to`, valid until the next call. It stops
   * short at a value that the limits leave no room for.
   */
  intern(spans: Int32Array, from: number, to: number): Int32Array {
    const size = to - from
    SPANS.set(spans.subarray(from * 2, to * 2))
    const part = this.end > CACHED_WORDS ? AFTER_HASHING : WHOLE
    if (part === AFTER_HASHING) this.warm(size)
    this.lastBytes = 0
    let done = this.find(0, size, part)
    while (done < size && this.makeRoom(SPANS[done * 2 + 1])) done = this.find(done, size, part)
    this.values.append(stage, NEW_SPANS, 0, this.count - this.values.count)
    return FOUND.subarray(0, done)
  }

  /** Forgets the values from this id on. */
  truncate(count: number): void {
    this.values.count = count
    this.index(this.mask + 1, count)
  }

  clear(): void {
    // The next values are likely to be about as many as the last.
    const wanted = 2 ** Math.ceil(Math.log2(Math.max(MIN_SLOTS, this.count * 8)))
    this.mask = Math.min(this.mask, wanted - 1)
    this.truncate(0)
  }

  private makeRoom(length: number): boolean {
    const end = this.end + wordsOf(length)
    if (this.count >= this.limits.values || end * 4 > this.limits.bytes) return false
    if (this.slots === NO_SLOTS) this.slots = new Int32Array(MIN_SLOTS)
    if (end > this.entries.length) this.entries = grown(this.entries, end)
    if (this.count > this.mask >> 2) this.index((this.mask + 1) * 2, this.count)
    return true
  }

  /** Touches what `find` will read. In loops this tight, the processor waits for many places in memory at once. */
  private warm(size: number): void {
    const { slots, entries, mask } = this
    const found = FOUND
    const hashes = HASHES
    this.find(0, size, ONLY_HASHING)
    for (let index = 0; index < size; index++) found[index] = slots[hashes[index] & mask]
    let sum = 0
    for (let index = 0; index < size; index++) sum ^= entries[found[index]] ^ entries[(found[index] + 6) | 0]
    found[BATCH] = sum
  }

  /**
   * Finds ids, and returns how far it came before it lacked room. It is one loop that leaves the compiler no calls,
   * because this is where most of the time goes.
   */
  private find(first: number, size: number, part: number): number {
    const view = STAGE
    const spans = SPANS
    const masks = MASKS
    const found = FOUND
    const mix = MIX
    const seed = SEED
    const hashes = HASHES
    const onlyHashing = ONLY_HASHING
    const afterHashing = AFTER_HASHING
    const { slots, entries } = this
    const mask = this.mask | 0
    const last = size | 0
    const mode = part | 0
    let index = first | 0
    let bytes = 0
    for (; index < last; index = (index + 1) | 0) {
      const start = spans[index << 1]
      const length = spans[(index << 1) | 1]
      const lead = Math.max((length - 1) | 0, 0) & ~15
      const at = (start + lead) | 0
      const left = (length - lead) | 0
      const a = view.getInt32(at, true) & masks[(left + 12) | 0]
      const b = view.getInt32((at + 4) | 0, true) & masks[(left + 8) | 0]
      const c = view.getInt32((at + 8) | 0, true) & masks[(left + 4) | 0]
      const d = view.getInt32((at + 12) | 0, true) & masks[left]
      let hash = (seed + length) | 0
      if (mode === afterHashing) hash = hashes[index]
      else {
        for (let from = start; from < at; from = (from + 16) | 0) {
          hash = mix(hash, view.getInt32(from, true), view.getInt32((from + 4) | 0, true))
          hash = mix(hash, view.getInt32((from + 8) | 0, true), view.getInt32((from + 12) | 0, true))
        }
        hash = Math.imul(mix(mix(hash, a, b), c, d), 0x2c1b3c6d)
        hash ^= hash >>> 16
        if (mode === onlyHashing) {
          hashes[index] = hash
          continue
        }
      }

      let slot = hash & mask
      let entry = slots[slot]
      while (entry !== 0) {
        const id = entries[(entry + 2) | 0]
        let difference =
          (entries[(entry + 1) | 0] ^ length) |
          (entries[(entry + 3) | 0] ^ a) |
          (entries[(entry + 4) | 0] ^ b) |
          (entries[(entry + 5) | 0] ^ c) |
          (entries[(entry + 6) | 0] ^ d)
        let word = (entry + 7) | 0
        for (let from = start; from < at && difference === 0; from = (from + 16) | 0, word = (word + 4) | 0) {
          difference =
            (entries[word] ^ view.getInt32(from, true)) |
            (entries[(word + 1) | 0] ^ view.getInt32((from + 4) | 0, true)) |
            (entries[(word + 2) | 0] ^ view.getInt32((from + 8) | 0, true)) |
            (entries[(word + 3) | 0] ^ view.getInt32((from + 12) | 0, true))
        }
        if (difference === 0) {
          found[index] = id
          bytes = (bytes + length) | 0
          break
        }
        slot = (slot + 1) & mask
        entry = slots[slot]
      }
      if (entry !== 0) continue

      const { count, end } = this
      const next = end + 7 + (lead >> 2)
      if (count > mask >> 2 || next > entries.length) break
      slots[slot] = end
      entries[end] = hash
      entries[end + 1] = length
      entries[end + 2] = count
      entries[end + 3] = a
      entries[end + 4] = b
      entries[end + 5] = c
      entries[end + 6] = d
      for (let from = start, word = end + 7; from < at; from += 4) entries[word++] = view.getInt32(from, true)
      const fresh = (count - this.values.count) << 1
      NEW_SPANS[fresh] = start
      NEW_SPANS[fresh | 1] = length
      found[index] = count
      bytes = (bytes + length) | 0
      this.count = count + 1
      this.end = next
    }
    this.lastBytes += bytes
    return index
  }

  /** Fills so many slots anew from the first `count` entries, and drops the rest. */
  private index(size: number, count: number): void {
    if (size > this.slots.length) this.slots = new Int32Array(size)
    else this.slots.fill(0, 0, size)
    this.mask = size - 1
    const { slots, mask, entries } = this
    let entry = 1
    for (let id = 0; id < count; id++, entry += wordsOf(entries[entry + 1])) {
      let slot = entries[entry] & mask
      while (slots[slot] !== 0) slot = (slot + 1) & mask
      slots[slot] = entry
    }
    this.count = count
    this.end = entry
  }
}

const MIX = (hash: number, a: number, b: number): number => {
  const product = Math.imul(hash ^ a, 0x9e3779b1) ^ Math.imul((hash >>> 13) + b, 0x85ebca6b)
  return product ^ (product >>> 15)
}

/** Ids are 16 bits wide. */
export const MAX_DICTIONARY_ENTRIES = 2 ** 16

/** Whether so few of the values so far have repeated that there are more distinct ones than a dictionary could hold. */
export const rarelyRepeat = (entries: number, values: number) => values >= 4096 && values - entries < entries >> 5
