import { Column } from './column'
import { isoTime, readIsoTime } from './iso-time'
import { finer, noteNanos } from './nanos'

// Values for a timestamp column, whatever format they came in. Each function returns false, and adds nothing, for one that
// the column cannot hold.

/** DuckDB reads this and its negative as its own infinities. */
const INFINITY: i64 = i64.MAX_VALUE
/** What connectors write for Postgres's infinities, in any unit. */
const POSTGRES_INFINITY: i64 = 9_223_372_036_825_200_000
const POSTGRES_MINUS_INFINITY: i64 = -9_223_372_036_832_400_000
/** "infinity", read as one word. */
const INFINITY_TEXT: u64 = (u64(0x7974696e) << 32) | 0x69666e69
const MOST_SECONDS: i64 = INFINITY / 1_000_000 - 1

function addMicros(column: Column, micros: i64, nanos: u32): bool {
  // Even a zero is noted after others, as this value may replace one that was taken back.
  if (nanos | finer.length) noteNanos(column, nanos)
  column.add(micros)
  return true
}

/** `nanos` is below a billion, and counts forward from `seconds`. */
export function addTime(column: Column, seconds: i64, nanos: u32): bool {
  if (seconds > MOST_SECONDS || seconds < -MOST_SECONDS) return false
  return addMicros(column, seconds * 1_000_000 + nanos / 1000, nanos % 1000)
}

/** A count since 1970. `digits` is its unit as decimal places of a second: 0, 3, 6 or 9. */
export function addTimeCount(column: Column, count: i64, digits: u32): bool {
  if (count === POSTGRES_INFINITY || count === POSTGRES_MINUS_INFINITY)
    return addMicros(column, count < 0 ? -INFINITY : INFINITY, 0)
  if (digits === 9) {
    const micros = count / 1000 - i64(count % 1000 < 0)
    return addMicros(column, micros, u32(count - micros * 1000))
  }
  if (digits === 6) return addMicros(column, count, 0)
  if (digits === 0) return addTime(column, count, 0)
  return count <= INFINITY / 1000 && count >= -INFINITY / 1000 && addMicros(column, count * 1000, 0)
}

/** The same from Debezium, whose newer releases write the least and the greatest long for the infinities. */
export function addDebeziumTime(column: Column, count: i64, digits: u32): bool {
  const isInfinite = count === i64.MAX_VALUE || count === i64.MIN_VALUE
  return isInfinite ? addMicros(column, count < 0 ? -INFINITY : INFINITY, 0) : addTimeCount(column, count, digits)
}

/** ISO text, or Postgres's `infinity` or `-infinity`. An instant needs an offset, which a local time must not have. */
export function addIsoTime(column: Column, start: usize, length: usize, isLocal: bool): bool {
  if (readIsoTime(start, length)) {
    const fits = isoTime.hasOffset !== isLocal && !isoTime.isFiner
    return fits && addTime(column, isoTime.seconds - isoTime.offset, isoTime.nanos)
  }
  const sign = usize(length === 9 && load<u8>(start) === 0x2d)
  const isInfinite =
    length === 8 + sign && (load<u64>(start + sign) | ((u64.MAX_VALUE / 0xff) * 0x20)) === INFINITY_TEXT
  return isInfinite && addMicros(column, sign ? -INFINITY : INFINITY, 0)
}
