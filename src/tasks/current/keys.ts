import { randomInt } from 'node:crypto'
import type { LeafValues } from '../rows/leaf-values.ts'
import type { FileGroup } from '../rows/stored-rows.ts'
import { grown } from './growth.ts'
import type { KeySource } from './shape.ts'

/**
 * The keys of some rows, as runs of 32-bit words that are equal where the values are. Nothing stores this form. A row
 * without a key has the length 0.
 */
export interface Keys {
  words: Int32Array
  starts: Int32Array
  lengths: Int32Array
}

export const NO_KEY = -1

/** @param kept the rows to read, if not all */
export async function readKeys(group: FileGroup, [source, ...others]: KeySource[], kept?: Uint32Array): Promise<Keys> {
  const rows = kept?.length ?? group.rows
  const parts = source?.parts ?? []
  const read = await group.values(
    parts.flatMap(({ leaf }) => leaf ?? []),
    kept,
  )
  const keys = encode(
    parts.map((part) => ({ ...part, values: part.leaf === undefined ? undefined : read.shift() })),
    rows,
  )
  const keyless = others.length > 0 ? placesOf(keys.lengths, (length) => length === 0) : []
  if (keyless.length === 0) return keys
  const more = await readKeys(group, others, rowsAt(keyless as Uint32Array, kept))
  const words = grown(keys.words, keys.words.length + more.words.length)
  words.set(more.words, keys.words.length)
  for (let at = 0; at < keyless.length; at++) {
    keys.starts[keyless[at]] = keys.words.length + more.starts[at]
    keys.lengths[keyless[at]] = more.lengths[at]
  }
  return { ...keys, words }
}

/** Where the numbers pass a test. */
export function placesOf(
  numbers: Int32Array | Uint8Array,
  passes: (number: number, place: number) => boolean,
): Uint32Array {
  const places = new Uint32Array(numbers.length)
  let count = 0
  for (let at = 0; at < numbers.length; at++) if (passes(numbers[at], at)) places[count++] = at
  return places.slice(0, count)
}

/** The rows that stand at these places among the kept ones. */
export const rowsAt = (places: Uint32Array, kept: Uint32Array | undefined) =>
  kept ? places.map((at) => kept[at]) : places

type Part = KeySource['parts'][number] & { values: LeafValues | undefined }

/** Far enough below zero that no part's words make up for it. */
const ABSENT = -(2 ** 30)

/** A column at a time. An optional part starts with a word that says whether it is there. */
function encode(parts: Part[], rows: number): Keys {
  const [first] = parts
  const lengths = new Int32Array(rows)
  const starts = new Int32Array(rows)
  if (parts.length === 1 && !first.isOptional && first.values?.width === 8) {
    const { bytes, starts: places } = first.values
    for (let row = 0; row < rows; row++) {
      starts[row] = places[row] >> 2
      lengths[row] = places[row] < 0 ? 0 : 2
    }
    return { words: new Int32Array(bytes.buffer, 0, bytes.length >> 2), starts, lengths }
  }
  const stored = parts.map(storedPart)
  for (const part of stored) measure(part, lengths)
  let total = 0
  for (let row = 0; row < rows; row++) {
    // The definition level tells a null key from one whose parts are all null.
    if (lengths[row] < 0 || first?.values?.defs[row] === 0) lengths[row] = 0
    starts[row] = total
    total += lengths[row]
  }
  const keys = { words: new Int32Array(total), starts, lengths }
  const ends = starts.slice()
  for (const part of stored) fill(part, keys, ends)
  return keys
}

interface StoredPart extends Pick<LeafValues, 'view' | 'width'> {
  /** Undefined if all are null. */
  starts: Int32Array | undefined
  isOptional: boolean
}

function storedPart({ values, isNanos, isOptional, isInteger }: Part): StoredPart {
  if (!values) return { view: new DataView(new ArrayBuffer(0)), width: 0, starts: undefined, isOptional }
  const { view, width, starts } = values
  if (isInteger && width === 0) return { ...spelledIntegers(values), isOptional }
  if (!isNanos) return { view, width, starts, isOptional }
  // Rows from before the column have a null where later ones have 0.
  const nanos = values.numbers()
  return { view, width, starts: starts.map((start, row) => (nanos[row] ? start : -1)), isOptional }
}

/** Text that spells no long counts as null. */
function spelledIntegers(values: LeafValues): Omit<StoredPart, 'isOptional'> {
  const view = new DataView(new ArrayBuffer(values.entries * 8))
  const starts = values.starts.map((_, row) => {
    const text = values.bytesAt(row)?.toString('latin1') ?? ''
    if (!/^-?\d{1,19}$/.test(text) || BigInt.asIntN(64, BigInt(text)) !== BigInt(text)) return -1
    view.setBigInt64(row * 8, BigInt(text), true)
    return row * 8
  })
  return { view, width: 8, starts }
}

function measure({ view, width, starts, isOptional }: StoredPart, lengths: Int32Array): void {
  const flag = Number(isOptional)
  const fixed = Math.max(width >> 2, 2)
  for (let row = 0; row < lengths.length; row++) {
    const start = starts ? starts[row] : -1
    if (start < 0) lengths[row] = isOptional ? lengths[row] + 1 : ABSENT
    else lengths[row] += flag + (width ? fixed : 1 + ((view.getInt32(start - 4, true) + 3) >> 2))
  }
}

/** An integer takes two words, as a long does, since a key may have the one and its row the other. */
function fill({ view, width, starts, isOptional }: StoredPart, { words, lengths }: Keys, ends: Int32Array): void {
  for (let row = 0; row < lengths.length; row++) {
    if (lengths[row] === 0) continue
    const start = starts ? starts[row] : -1
    let end = ends[row]
    if (isOptional) words[end++] = start < 0 ? 0 : 1
    if (start >= 0 && (width === 1 || width === 4)) {
      const value = width === 1 ? view.getInt8(start) : view.getInt32(start, true)
      words[end++] = value
      words[end++] = value >> 31
    } else if (start >= 0) {
      const length = width || view.getInt32(start - 4, true)
      if (!width) words[end++] = length
      for (let at = 0; at < length; at += 4) words[end++] = view.getInt32(start + at, true)
      if (length & 3) words[end - 1] &= (1 << ((length & 3) << 3)) - 1
    }
    ends[row] = end
  }
}

export function mix(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x85ebca6b)
  return product ^ (product >>> 15)
}

export function hashesOf({ words, starts, lengths }: Keys, seed: number): Int32Array {
  const hashes = new Int32Array(lengths.length)
  for (let row = 0; row < hashes.length; row++) {
    let hash = seed
    for (let at = starts[row], end = at + lengths[row]; at < end; at++) hash = mix(hash, words[at])
    hashes[row] = mix(hash, 0)
  }
  return hashes
}

export class TooManyKeys extends RangeError {}

/** Numbers keys from 0, in the order in which they are added. */
export class KeySet {
  size = 0
  private words = new Int32Array(1024)
  /** Where each key's words start, and where the last one's end. */
  private readonly starts: Int32Array
  /** Pairs of a hash, and a key's number plus one. */
  private readonly slots: Int32Array
  /** A bit for each hash. Most of a table's keys miss here, in far less memory than the slots take. */
  private readonly filter: Int32Array
  private readonly seed = randomInt(2 ** 31)

  /** @param capacity the most keys that it will hold */
  constructor(readonly capacity: number) {
    const slots = 2 ** Math.ceil(Math.log2(Math.max(capacity * 1.5, 16)))
    this.starts = new Int32Array(capacity + 1)
    this.slots = new Int32Array(slots * 2)
    this.filter = new Int32Array(slots / 8)
  }

  /** The number of each row's key, or `NO_KEY`. */
  add(keys: Keys): Int32Array {
    const { slots, filter } = this
    const numbers = hashesOf(keys, this.seed)
    this.words = grown(this.words, this.starts[this.size] + keys.words.length)
    for (let row = 0; row < numbers.length; row++) {
      const hash = numbers[row]
      const slot = keys.lengths[row] === 0 ? -1 : this.slotOf(keys, row, hash)
      if (slot >= 0 && slots[slot + 1] === 0) {
        slots[slot] = hash
        slots[slot + 1] = this.append(keys, row)
        filter[(hash >>> 5) & (filter.length - 1)] |= 1 << hash
      }
      numbers[row] = slot < 0 ? NO_KEY : slots[slot + 1] - 1
    }
    return numbers
  }

  /** The same, and `NO_KEY` for the keys that it lacks. */
  find(keys: Keys): Int32Array {
    const { slots, filter } = this
    const numbers = hashesOf(keys, this.seed)
    for (let row = 0; row < numbers.length; row++) {
      const hash = numbers[row]
      const mayHave = filter[(hash >>> 5) & (filter.length - 1)] & (1 << hash) && keys.lengths[row] > 0
      numbers[row] = mayHave ? slots[this.slotOf(keys, row, hash) + 1] - 1 : NO_KEY
    }
    return numbers
  }

  /** The slot that has the key, or else the one that it would get. */
  private slotOf(keys: Keys, row: number, hash: number): number {
    const { slots } = this
    const mask = slots.length - 2
    let slot = (hash << 1) & mask
    while (slots[slot + 1] !== 0 && !(slots[slot] === hash && this.equals(slots[slot + 1] - 1, keys, row)))
      slot = (slot + 2) & mask
    return slot
  }

  private equals(key: number, { words, starts, lengths }: Keys, row: number): boolean {
    const from = this.starts[key]
    const length = lengths[row]
    if (this.starts[key + 1] - from !== length) return false
    for (let at = 0, start = starts[row]; at < length; at++)
      if (this.words[from + at] !== words[start + at]) return false
    return true
  }

  /** Returns the new size. */
  private append({ words, starts, lengths }: Keys, row: number): number {
    if (this.size === this.capacity) throw new TooManyKeys()
    let end = this.starts[this.size]
    for (let at = starts[row], last = at + lengths[row]; at < last; at++) this.words[end++] = words[at]
    this.starts[++this.size] = end
    return this.size
  }
}
