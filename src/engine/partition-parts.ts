import { DAY, LAST_DATE } from '../core/clock.ts'
import type { ByteSource } from './byte-list.ts'
import { BytesColumn } from './bytes-column.ts'
import type { Column } from './column.ts'
import type { FixedColumn } from './fixed-column.ts'
import { viewOf } from './grow.ts'
import { decimalOf, decimalText, type ScalarType } from './types.ts'

type TimePart = 'year' | 'month' | 'day' | 'hour' | 'minute' | 'date'

/** One partition column. `source` is a field's path, with dots. */
export type PartitionSpec = { name: string; source: string } & (
  | { type: TimePart; timeZone: string }
  | { type: 'identity' }
  | { type: 'hash'; buckets: number }
)

/** Derives partition values from a column's values. */
export interface Part {
  /** Stands for the partition value until the column is cleared, and is quicker to get. */
  keyAt(index: number): number | string
  /** The partition value as Delta writes it. */
  textAt(index: number): string | null
}

/** Readers agree on the years 1 to 9999 only; other times fall in the null partition. */
function calendarDate(millis: number): Date | null {
  const date = new Date(millis)
  return date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999 ? date : null
}

const TIME_PARTS: Record<TimePart, { unit: number; of(date: Date): number | string }> = {
  year: { unit: DAY, of: (date) => date.getUTCFullYear() },
  month: { unit: DAY, of: (date) => date.getUTCMonth() + 1 },
  day: { unit: DAY, of: (date) => date.getUTCDate() },
  date: { unit: DAY, of: (date) => date.toISOString().slice(0, 10) },
  hour: { unit: 3_600_000, of: (date) => date.getUTCHours() },
  minute: { unit: 60_000, of: (date) => date.getUTCMinutes() },
}

/** @param digits the column's unit as decimal places of a second, or 'days' */
export function timePart(column: FixedColumn, digits: number | 'days', part: TimePart, timeZone: string): Part {
  const { unit, of } = TIME_PARTS[part]
  const local = wallClock(timeZone)
  const perMilli = digits === 'days' ? 0 : 10 ** (digits - 3)
  const millisAt = (index: number) => {
    const value = column.integerAt(index)
    if (perMilli === 0) return value * DAY
    const millis = Math.floor(value / perMilli)
    // A double rounds nanoseconds, which matters only at the very start of a second.
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER || millis % 1000 !== 0) return millis
    const exact = new BigInt64Array(column.words.buffer, index * 8, 1)[0]
    return BigInt(millis) * BigInt(perMilli) > exact ? millis - 1 : millis
  }
  const keyAt = (index: number) => Math.floor(local(millisAt(index)) / unit)
  return {
    keyAt,
    textAt(index) {
      const date = calendarDate(keyAt(index) * unit)
      return date && String(of(date))
    },
  }
}

/** Hashes as Iceberg's bucket transform does for strings, bytes and integers. */
export function hashPart(column: Column, buckets: number): Part {
  const keyAt = withValue(column, ({ view }, start, length) => (murmur3(view, start, length) & 0x7fffffff) % buckets)
  return { keyAt, textAt: (index) => String(keyAt(index)) }
}

export function identityPart(column: Column): Part {
  const bytesAt = withValue(column, ({ bytes }, start, length) => Buffer.from(bytes.buffer, start, length))
  const numberAt = (index: number) => {
    if (column instanceof BytesColumn) return column.usesDictionary ? column.ids[index] : Number.NaN
    return (column as FixedColumn).width <= 2 ? (column as FixedColumn).integerAt(index) : Number.NaN
  }
  return {
    keyAt(index) {
      const number = numberAt(index)
      return Number.isSafeInteger(number) ? number : bytesAt(index).toString('latin1')
    },
    textAt: (index) => valueText(column.leaf.type, bytesAt(index)),
  }
}

/** Types that readers parse from a partition value alike. Any other is partitioned by its text. */
export const identityType = (source: ScalarType): ScalarType =>
  ['boolean', 'byte', 'short', 'integer', 'long', 'date'].includes(source) ? source : 'string'

const scratchWords = new Int32Array(4)
const scratch = { bytes: new Uint8Array(scratchWords.buffer), view: viewOf(scratchWords) }

type ValueUse<T> = (source: ByteSource, start: number, length: number) => T

/** A one-word value is widened to two, so that an int and a long of the same value agree. */
function withValue<T>(column: Column, use: ValueUse<T>): (index: number) => T {
  if (column instanceof BytesColumn) {
    return (index) => {
      const { list } = column
      const place = column.placeOf(index)
      return use(list, list.startOf(place), list.lengthOf(place))
    }
  }
  return (index) => {
    const { words, width } = column as FixedColumn
    for (let word = 0; word < width; word++) scratchWords[word] = words[index * width + word]
    if (width === 1) scratchWords[1] = scratchWords[0] >> 31
    return use(scratch, 0, Math.max(8, width * 4))
  }
}

function valueText(type: ScalarType, bytes: Buffer): string | null {
  // To Delta, an empty partition value is null.
  if (type === 'string' || type === 'binary') return bytes.toString(type === 'string' ? 'utf8' : 'hex') || null
  if (type === 'float' || type === 'double')
    return String(type === 'float' ? bytes.readFloatLE() : bytes.readDoubleLE())
  const integer = bytes.length === 8 ? bytes.readBigInt64LE() : BigInt.asIntN(128, BigInt(`0x${bytes.toString('hex')}`))
  if (type === 'boolean') return String(integer === 1n)
  if (type === 'date')
    return (
      calendarDate(Number(integer) * DAY)
        ?.toISOString()
        .slice(0, 10) ?? null
    )
  if (type !== 'timestamp' && type !== 'timestamp_ntz') return decimalText(integer, decimalOf(type)?.scale ?? 0)
  const micros = ((integer % 1_000_000n) + 1_000_000n) % 1_000_000n
  const seconds = calendarDate(Number((integer - micros) / 1000n))
    ?.toISOString()
    .slice(0, 19)
  return seconds ? `${seconds}.${String(micros).padStart(6, '0')}${type === 'timestamp' ? 'Z' : ''}` : null
}

const rotate = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits))
const scramble = (word: number) => Math.imul(rotate(Math.imul(word, 0xcc9e2d51), 15), 0x1b873593)

/** MurmurHash3 (x86, 32 bits, seed 0) of bytes in place. Libraries want a copy or a string for each value. */
function murmur3(view: DataView, start: number, length: number): number {
  const end = start + length
  let hash = 0
  let at = start
  for (; at + 4 <= end; at += 4)
    hash = (Math.imul(rotate(hash ^ scramble(view.getInt32(at, true)), 13), 5) + 0xe6546b64) | 0
  let tail = 0
  for (let last = end - 1; last >= at; last--) tail = (tail << 8) | view.getUint8(last)
  hash ^= scramble(tail) ^ length
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b)
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35)
  return hash ^ (hash >>> 16)
}

/** Turns milliseconds since 1970 into the same count on a zone's wall clock. */
function wallClock(timeZone: string): (millis: number) => number {
  if (timeZone === 'UTC') return (millis) => millis
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' })
  const offsetAt = (millis: number) => {
    const [, sign, hours, minutes, seconds = 0] =
      /GMT([+\-\u2212])(\d+):(\d+)(?::(\d+))?/.exec(format.format(millis)) ?? []
    return sign ? (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) : 0
  }

  // Asking costs microseconds, so each day is asked once: its offsets, and the moment between them if they differ.
  const days = new Map<number, { before: number; change: number; after: number }>()
  const learn = (day: number) => {
    let from = day * DAY
    let change = from + DAY
    const before = offsetAt(from)
    const after = offsetAt(change)
    while (before !== after && change - from > 1) {
      const middle = Math.floor((from + change) / 2)
      if (offsetAt(middle) === before) from = middle
      else change = middle
    }
    if (days.size >= 100_000) days.clear()
    days.set(day, { before, change, after })
    return { before, change, after }
  }

  return (millis) => {
    if (Math.abs(millis) > LAST_DATE - DAY) return millis
    const day = Math.floor(millis / DAY)
    const { before, change, after } = days.get(day) ?? learn(day)
    return millis + (millis < change ? before : after)
  }
}
