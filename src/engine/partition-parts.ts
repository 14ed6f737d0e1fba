import { signedInteger, viewOf } from '../core/bytes.ts'
import { DAY, LAST_DATE } from '../core/clock.ts'
import { type ColumnArrays, widthOf } from './column.ts'
import { calendarOf } from './hidden-partitions.ts'
import { decimalOf, decimalText, type ScalarType } from './types.ts'

type TimePart = 'year' | 'month' | 'day' | 'hour' | 'minute' | 'date'

/** As decimal places of a second. */
export const UNIT_DIGITS = { s: 0, ms: 3, us: 6, ns: 9 }

/** One partition column. `source` is a field's path, with dots. */
export type PartitionSpec = { name: string; source: string } & (
  | { type: TimePart; timeZone: string; unit?: keyof typeof UNIT_DIGITS }
  | { type: 'identity' }
  | { type: 'hash'; buckets: number }
)

/** Derives partition values from a column's values. */
export interface Part {
  /** Stands for the partition value until the column is cleared, and is quicker to get. */
  keyAt(column: ColumnArrays, index: number): number | string
  /** The partition value as Delta writes it. */
  textAt(column: ColumnArrays, index: number): string | null
  /** Why the value is probably not what the config takes it for. Asked only once for each key. */
  doubtAt?(column: ColumnArrays, index: number): string | undefined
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

/** A value of 4 or 8 bytes as an integer, rounded if a double cannot hold it. */
function integerAt({ memory, values }: ColumnArrays, width: number, index: number): number {
  const at = values + index * width
  return width === 4 ? memory.getInt32(at, true) : memory.getInt32(at + 4, true) * 2 ** 32 + memory.getUint32(at, true)
}

/**
 * @param digits the column's unit as decimal places of a second, or 'days'
 * @param takesAnyYear for a hidden partition, where readers would not look for a far time among the nulls
 */
export function timePart(
  type: ScalarType,
  digits: number | 'days',
  part: TimePart,
  timeZone: string,
  takesAnyYear = false,
): Part {
  const local = wallClock(timeZone)
  const width = widthOf(type)
  const isReal = type === 'double'
  const perMilli = digits === 'days' ? 0 : 10 ** (digits - 3)
  const millisAt = (column: ColumnArrays, index: number) => {
    if (isReal) {
      const real = column.memory.getFloat64(column.values + index * 8, true)
      return perMilli < 1 ? real * 1000 : real / perMilli
    }
    const value = integerAt(column, width, index)
    if (perMilli === 0) return value * DAY
    if (perMilli < 1) return value * 1000
    const millis = Math.floor(value / perMilli)
    // A double rounds nanoseconds, which matters only at the very start of a second.
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER || millis % 1000 !== 0) return millis
    const exact = column.memory.getBigInt64(column.values + index * 8, true)
    return BigInt(millis) * BigInt(perMilli) > exact ? millis - 1 : millis
  }
  return {
    ...calendarPart(part, (column, index) => local(millisAt(column, index)), takesAnyYear),
    doubtAt(column, index) {
      const millis = millisAt(column, index)
      if (digits === 'days' || (Math.abs(millis) >= NEAR_1970 && Math.abs(millis) < FAR_OFF)) return undefined
      return `has a time ${Math.abs(millis) < NEAR_1970 ? 'close to 1970' : 'centuries away'}, so it may count in another unit`
    },
  }
}

/** In a unit that is a thousand times too fine or too coarse, the times of this century fall within or beyond these. */
const [NEAR_1970, FAR_OFF] = [50 * DAY, 500 * 365 * DAY]

/** Text without an offset is taken as it is, like a local timestamp. */
export function textTimePart(part: TimePart, timeZone: string): Part {
  const local = wallClock(timeZone)
  const wallMillisAt = withValue('string', (_view, start, length, { engine }) => {
    if (!engine.wasm.reportIsoTime(start, length)) return Infinity
    const [seconds, hasOffset, offset] = engine.results
    return hasOffset ? local((seconds - offset) * 1000) : seconds * 1000
  })
  return {
    ...calendarPart(part, wallMillisAt),
    doubtAt: (column, index) =>
      wallMillisAt(column, index) === Infinity
        ? 'has text that is no ISO time, which goes to the null partition'
        : undefined,
  }
}

function calendarPart(
  part: TimePart,
  wallMillisAt: (column: ColumnArrays, index: number) => number,
  takesAnyYear = false,
): Part {
  const { unit, of } = TIME_PARTS[part]
  const keyAt = (column: ColumnArrays, index: number) => Math.floor(wallMillisAt(column, index) / unit)
  return {
    keyAt,
    textAt(column, index) {
      if (takesAnyYear && part !== 'minute') return String(calendarOf(keyAt(column, index) * unit)[part])
      const date = calendarDate(keyAt(column, index) * unit)
      return date && String(of(date))
    },
  }
}

/** Hashes as Iceberg's bucket transform does for strings, bytes and integers. */
export function hashPart(type: ScalarType, buckets: number): Part {
  const keyAt = withValue(type, (view, start, length) => (murmur3(view, start, length) & 0x7fffffff) % buckets)
  return { keyAt, textAt: (column, index) => String(keyAt(column, index)) }
}

export function identityPart(type: ScalarType): Part {
  const width = widthOf(type)
  const bytesAt = withValue(type, (view, start, length) => Buffer.from(view.buffer, start, length))
  const numberAt = (column: ColumnArrays, index: number) => {
    if (width === 1) return column.memory.getUint8(column.values + index)
    if (width === 4 || width === 8) return integerAt(column, width, index)
    return column.usesDictionary ? idAt(column, index) : Number.NaN
  }
  return {
    keyAt(column, index) {
      const number = numberAt(column, index)
      return Number.isSafeInteger(number) ? number : bytesAt(column, index).toString('latin1')
    },
    textAt: (column, index) => valueText(type, bytesAt(column, index)),
  }
}

/** Types that readers parse from a partition value alike. Any other is partitioned by its text. */
export const identityType = (source: ScalarType): ScalarType =>
  ['boolean', 'byte', 'short', 'integer', 'long', 'date'].includes(source) ? source : 'string'

const idAt = ({ memory, values }: ColumnArrays, index: number) => memory.getUint16(values + index * 2, true)

const widened = viewOf(new Uint8Array(8))

/** A narrow value is widened to 8 bytes, so that an int and a long of the same value agree. */
function withValue<T>(
  type: ScalarType,
  use: (view: DataView, start: number, length: number, column: ColumnArrays) => T,
) {
  const width = widthOf(type)
  return (column: ColumnArrays, index: number): T => {
    const { memory, values, list, starts } = column
    if (width >= 8) return use(memory, values + index * width, width, column)
    if (width === 0) {
      const start = list + memory.getUint32(starts + (column.usesDictionary ? idAt(column, index) : index) * 4, true)
      return use(memory, start + 4, memory.getUint32(start, true), column)
    }
    const value = width === 4 ? memory.getInt32(values + index * 4, true) : memory.getUint8(values + index)
    widened.setInt32(0, value, true)
    widened.setInt32(4, value >> 31, true)
    return use(widened, 0, 8, column)
  }
}

function valueText(type: ScalarType, bytes: Buffer): string | null {
  // To Delta, an empty partition value is null.
  if (type === 'string' || type === 'binary') return bytes.toString(type === 'string' ? 'utf8' : 'hex') || null
  if (type === 'float' || type === 'double')
    return String(type === 'float' ? bytes.readFloatLE() : bytes.readDoubleLE())
  const integer = bytes.length === 8 ? bytes.readBigInt64LE() : signedInteger(bytes)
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
    if (Number.isNaN(millis) || Math.abs(millis) > LAST_DATE - DAY) return millis
    const day = Math.floor(millis / DAY)
    const { before, change, after } = days.get(day) ?? learn(day)
    return millis + (millis < change ? before : after)
  }
}
