import { Column, FEW } from './column.ts'
import { grown, NO_WORDS } from './grow.ts'
import type { Leaf } from './tree.ts'
import { decimalOf, type ScalarType } from './types.ts'

/** How many 32-bit words a value takes. Four words hold a big-endian decimal; all others are little-endian. */
export function wordsOf(type: ScalarType): 1 | 2 | 4 {
  const precision = decimalOf(type)?.precision
  if (precision !== undefined) return precision <= 9 ? 1 : precision <= 18 ? 2 : 4
  return type === 'long' || type === 'double' || type === 'timestamp' || type === 'timestamp_ntz' ? 2 : 1
}

const WORD = 2 ** 32

/** Values of one width, kept as their bits so that 64-bit integers and NaN payloads pass through untouched. */
export class FixedColumn extends Column {
  words = NO_WORDS
  readonly width: number

  constructor(leaf: Leaf) {
    super(leaf)
    this.width = wordsOf(leaf.type)
  }

  get plainBytes(): number {
    return this.count * this.width * 4
  }

  add32(word: number): void {
    const at = this.count++
    if (at === this.words.length) this.reserve(0)
    this.words[at] = word
  }

  add64(low: number, high: number): void {
    const at = this.count++ << 1
    if (at === this.words.length) this.reserve(0)
    const { words } = this
    words[at] = low
    words[at | 1] = high
  }

  /** For an integer that a double holds exactly. */
  addSafeInteger(value: number): void {
    this.add64(value | 0, Math.floor(value / WORD) | 0)
  }

  /** Adds the picked integers times a factor; or nothing, and returns false, if a double does not hold each product. */
  addSafeIntegers(values: Float64Array, picks: Int32Array, count: number, factor: number): boolean {
    this.reserve(count)
    const { words } = this
    for (let index = 0, at = this.count << 1; index < count; index++, at += 2) {
      const value = values[picks[index]] * factor
      if (!(Math.abs(value) <= 2 ** 53 - 1)) return false
      words[at] = value
      words[at | 1] = Math.floor(value / 2 ** 32)
    }
    this.count += count
    return true
  }

  /** Adds a value of this column's width from the start of `source`. */
  addWords(source: Int32Array): void {
    this.reserve(1)
    const at = this.count++ * this.width
    for (let word = 0; word < this.width; word++) this.words[at + word] = source[word]
  }

  addMany(source: Int32Array, count: number): void {
    this.reserve(count)
    this.words.set(source.subarray(0, count * this.width), this.count * this.width)
    this.count += count
  }

  addRepeated32(word: number, times: number): void {
    this.reserve(times)
    if (times > FEW) this.words.fill(word, this.count, this.count + times)
    else for (let at = this.count; at < this.count + times; at++) this.words[at] = word
    this.count += times
  }

  /** A one- or two-word integer, rounded if a double cannot hold it. */
  integerAt(index: number): number {
    const { words } = this
    return this.width === 1 ? words[index] : words[index * 2 + 1] * WORD + (words[index * 2] >>> 0)
  }

  emptyLike(): this {
    return new FixedColumn(this.leaf) as this
  }

  override release(): void {
    super.release()
    this.words = NO_WORDS
  }

  protected dropValues(count: number): void {
    this.count -= count
  }

  protected clearValues(): void {
    this.count = 0
  }

  protected copyValues(source: this, indexes: Int32Array, count: number): void {
    this.reserve(count)
    const { words, width } = this
    const from = source.words
    // One pass takes both words of a long, which lie in one line of the cache.
    const second = Number(width > 1)
    for (let word = 0; word < width; word += 2) {
      for (let i = 0; i < count; i++) {
        const at = indexes[i] * width + word
        words[i * width + word] = from[at]
        words[i * width + word + second] = from[at + second]
      }
    }
    this.count = count
  }

  private reserve(more: number): void {
    const needed = (this.count + more) * this.width
    if (needed > this.words.length) this.words = grown(this.words, needed)
  }
}

export const joinWords = (low: number, high: number) => (BigInt(high) << 32n) | BigInt(low >>> 0)
