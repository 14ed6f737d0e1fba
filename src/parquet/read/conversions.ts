import { viewOf } from '../../core/bytes.ts'
import { widthOf } from '../../engine/column.ts'
import type { Leaf } from '../../engine/tree.ts'
import { decimalOf, decimalText, type ScalarType } from '../../engine/types.ts'
import { scratch } from './encodings.ts'

/** How the values of a stored column become those of a wider one. */
export interface Conversion {
  from: ScalarType
  /** Integers are multiplied by ten to this power. */
  shift: number
}

/** A stored value has no exact place in the wider column. */
export class InexactValue extends Error {
  constructor(
    readonly leaf: Leaf,
    /** The stored type. Absent if that was a guess. */
    readonly from?: ScalarType,
  ) {
    super('a value has no exact place in its wider column')
  }
}

const convertedScratch = scratch()

/** Both hold values as a column does. The result lasts until the next call. */
export function convertWords(words: Int32Array, count: number, { from, shift }: Conversion, leaf: Leaf): Int32Array {
  const [width, wider] = [widthOf(from), widthOf(leaf.type)]
  if (shift === 0 && width === wider && leaf.type !== 'double') return words
  const out = convertedScratch((count * wider) / 4).subarray(0, (count * wider) / 4)
  const isExact =
    leaf.type === 'double'
      ? toDoubles(words, from, new Float64Array(out.buffer, 0, count))
      : toIntegers(words, width, 10n ** BigInt(shift), out, wider, count)
  if (!isExact) throw new InexactValue(leaf, from)
  return out
}

function toDoubles(words: Int32Array, from: ScalarType, doubles: Float64Array): boolean {
  const count = doubles.length
  if (from !== 'long') {
    doubles.set(from === 'float' ? new Float32Array(words.buffer, words.byteOffset, count) : words.subarray(0, count))
    return true
  }
  for (let at = 0; at < count; at++) {
    const high = words[2 * at + 1] * 2 ** 32
    const low = words[2 * at] >>> 0
    doubles[at] = high + low
    if (doubles[at] - high !== low) return false
  }
  return true
}

function toIntegers(words: Int32Array, width: number, factor: bigint, out: Int32Array, wider: number, count: number) {
  const [stored, view] = [viewOf(words), viewOf(out)]
  const times = Number(factor)
  for (let at = 0; at < count; at++) {
    const low = width === 16 ? Number.NaN : words[(at * width) / 4]
    const scaled = (width === 8 ? words[2 * at + 1] * 2 ** 32 + (low >>> 0) : low) * times
    // Most values are small enough to spare the bigints.
    if (wider === 8 && Number.isSafeInteger(scaled)) {
      out[2 * at] = scaled
      out[2 * at + 1] = Math.floor(scaled / 2 ** 32)
      continue
    }
    const integer = integerAt(stored, width, at) * factor
    if (BigInt.asIntN(8 * wider, integer) !== integer) return false
    if (wider === 4) out[at] = Number(integer)
    else if (wider === 8) view.setBigInt64(8 * at, integer, true)
    else {
      view.setBigInt64(16 * at, integer >> 64n)
      view.setBigInt64(16 * at + 8, integer)
    }
  }
  return true
}

function integerAt(view: DataView, width: number, index: number): bigint {
  if (width === 4) return BigInt(view.getInt32(4 * index, true))
  if (width === 8) return view.getBigInt64(8 * index, true)
  return (view.getBigInt64(16 * index) << 64n) | view.getBigUint64(16 * index + 8)
}

/** Decimals as their text, in Parquet's plain encoding. */
export function decimalTexts(words: Int32Array, count: number, from: ScalarType): Buffer {
  const [view, width, scale] = [viewOf(words), widthOf(from), decimalOf(from)?.scale ?? 0]
  const texts = Array.from({ length: count }, (_, at) => decimalText(integerAt(view, width, at), scale))
  return Buffer.from(texts.map((text) => `${String.fromCharCode(text.length)}\0\0\0${text}`).join(''), 'latin1')
}
