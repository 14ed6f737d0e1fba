import { viewOf } from '../../engine/grow.ts'
import type { StoredElement } from './footer.ts'
import { cutShort } from './hybrid.ts'

const JULIAN_DAY_OF_1970 = 2_440_588
const WORD = 2 ** 32
/** A day's microseconds are this times 2 ** 13. */
const DAY_FACTOR = 10_546_875

/** Reads PLAIN values of a fixed width in the form of a `FixedColumn` of `width` words. */
export function readPlainWords(
  bytes: Uint8Array,
  element: StoredElement,
  width: number,
  out: Int32Array,
  count: number,
) {
  const { type, length = 0 } = element
  const size = type === 'BOOLEAN' ? 1 / 8 : type === 'INT96' ? 12 : type === 'FIXED_LEN_BYTE_ARRAY' ? length : width * 4
  if (count * size > bytes.length) throw cutShort()
  if (type === 'BOOLEAN') for (let at = 0; at < count; at++) out[at] = (bytes[at >> 3] >> (at & 7)) & 1
  else if (type === 'INT96') readInt96(viewOf(bytes), out, count)
  else if (type === 'FIXED_LEN_BYTE_ARRAY') readDecimals(bytes, length, width * 4, new Uint8Array(out.buffer), count)
  else new Uint8Array(out.buffer).set(bytes.subarray(0, count * size))
}

/** Spark's timestamps: nanoseconds of the day, then the Julian day. */
function readInt96(view: DataView, out: Int32Array, count: number): void {
  for (let index = 0; index < count; index++) {
    const nanos = view.getUint32(index * 12, true) + view.getInt32(index * 12 + 4, true) * WORD
    if (nanos % 1000 !== 0 || !Number.isSafeInteger(nanos)) throw new Error('a timestamp is finer than microseconds')
    // Split so that no step leaves the integers that a double holds.
    const days = (view.getInt32(index * 12 + 8, true) - JULIAN_DAY_OF_1970) * DAY_FACTOR
    const high = Math.floor(days / 2 ** 19)
    const rest = (days - high * 2 ** 19) * 2 ** 13 + nanos / 1000
    out[index * 2] = rest | 0
    out[index * 2 + 1] = high + Math.floor(rest / WORD)
  }
}

/** From big-endian integers of `length` bytes to ones of `size` bytes, which stay big-endian only at 16. */
function readDecimals(bytes: Uint8Array, length: number, size: number, out: Uint8Array, count: number): void {
  for (let index = 0; index < count; index++) {
    const last = (index + 1) * length - 1
    const sign = bytes[index * length] < 0x80 ? 0 : 0xff
    for (let place = 0; place < size; place++) {
      out[index * size + (size === 16 ? 15 - place : place)] = place < length ? bytes[last - place] : sign
    }
  }
}
