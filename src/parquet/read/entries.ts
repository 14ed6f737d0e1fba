import type { DecodedArray, Encoding, ParquetType } from 'hyparquet'
import { deltaByteArray, deltaLengthByteArray } from 'hyparquet/src/delta.js'
import { byteStreamSplit } from 'hyparquet/src/encoding.js'
import { readPlain } from 'hyparquet/src/plain.js'
import { signedInteger, viewOf } from '../../core/bytes.ts'
import {
  bitWidth,
  damagedPage,
  JULIAN_DAY_OF_1970,
  onlyValue,
  readDeltas,
  readHybrid,
  readIds,
  truncatedPage,
  unknownEncoding,
  usesDictionary,
} from './encodings.ts'
import type { ChunkMetadata, StoredElement, StoredNode } from './footer.ts'
import { PageReader } from './pages.ts'

// Reads a column's entries as JavaScript values, as they are stored: bytes for a string, a bigint for a timestamp.

interface DecodedPage {
  entries: number
  /** Absent outside arrays and maps. */
  reps?: Int32Array
  /** Each entry's definition level, or the one that all of them have. */
  defs: Int32Array | number
  /** One for each entry that is not null; or, with `ids`, the dictionary. */
  values: DecodedArray
  ids?: Int32Array
}

/** Call `loadCodecs` first. */
export function* decodePages(bytes: Buffer, chunk: ChunkMetadata, leaf: StoredNode): Generator<DecodedPage, undefined> {
  let dictionary: DecodedArray = []
  for (const page = new PageReader(bytes, chunk, leaf.rep, leaf.def); page.next(); ) {
    const { entries, encoding } = page
    if (page.isDictionary) {
      dictionary = entries > 0 ? decodeValues(page.values(), 'PLAIN', leaf, entries) : []
      continue
    }
    const { bytes: levels, repsFrom, repsTo, defsFrom, defsTo } = page.levels()
    const readLevels = (from: number, to: number, greatest: number) => {
      const out = new Int32Array(entries)
      if (readHybrid(levels, from, to, bitWidth(greatest), out, entries) > greatest) throw damagedPage()
      return out
    }
    const reps = leaf.rep > 0 ? readLevels(repsFrom, repsTo, leaf.rep) : undefined
    const only = leaf.def > 0 ? onlyValue(levels, defsFrom, defsTo, entries) : 0
    const defs = only !== undefined && only <= leaf.def ? only : readLevels(defsFrom, defsTo, leaf.def)
    const count = typeof defs === 'number' ? (defs === leaf.def ? entries : 0) : countOf(defs, leaf.def)
    if (count === 0) yield { entries, reps, defs, values: [] }
    else if (usesDictionary(encoding)) {
      const ids = readIds(page.values(), dictionary.length, new Int32Array(count), count)
      yield { entries, reps, defs, values: dictionary, ids }
    } else yield { entries, reps, defs, values: decodeValues(page.values(), encoding, leaf, count) }
  }
}

function countOf(levels: Int32Array, level: number): number {
  let count = 0
  for (let at = 0; at < levels.length; at++) if (levels[at] === level) count++
  return count
}

function decodeValues(bytes: Buffer, encoding: Encoding, leaf: StoredElement, count: number): DecodedArray {
  const type = leaf.type as ParquetType
  const reader = { view: viewOf(bytes), offset: 0 }
  let values: DecodedArray
  if (encoding === 'PLAIN') values = readPlain(reader, type, count, leaf.length)
  else if (encoding === 'BYTE_STREAM_SPLIT') values = byteStreamSplit(reader, count, type, leaf.length)
  else if (encoding === 'RLE' && type === 'BOOLEAN') {
    const bits = new Int32Array(count)
    readHybrid(bytes, 4, bytes.length, 1, bits, count)
    return Array.from(bits, Boolean)
  } else if (encoding === 'DELTA_BINARY_PACKED') {
    const integers = type === 'INT32' ? new Int32Array(count) : new BigInt64Array(count)
    readDeltas(bytes, integers.BYTES_PER_ELEMENT / 4, new Int32Array(integers.buffer), count)
    return integers
  } else if (encoding === 'DELTA_BYTE_ARRAY' || encoding === 'DELTA_LENGTH_BYTE_ARRAY') {
    const strings = new Array<Uint8Array>(count)
    const read = encoding === 'DELTA_BYTE_ARRAY' ? deltaByteArray : deltaLengthByteArray
    read(reader, count, strings)
    values = strings
  } else throw unknownEncoding(encoding)
  // hyparquet reads on past the end of a view.
  if (reader.offset > bytes.length) throw truncatedPage()
  return values
}

/**
 * Goes through the entries of a column chunk, a page at a time. It suits a file that is nearly all nulls, for each of
 * which hyparquet's own assembly would build nested arrays.
 */
export class ColumnCursor {
  private readonly pages: Iterator<DecodedPage, undefined>
  private readonly maxLevel: number
  private page: DecodedPage | undefined
  private entry = 0
  private value = 0
  /** That of the last entry that was passed. */
  private row = -1

  constructor(file: Buffer, chunk: ChunkMetadata, leaf: StoredNode) {
    this.pages = decodePages(file.subarray(chunk.start, chunk.end), chunk, leaf)
    this.maxLevel = leaf.def
  }

  /** Visits the entries of the rows from `start` up to `end` that are defined to `fromLevel`. Ranges must ascend. */
  read(
    start: number,
    end: number,
    fromLevel: number,
    visit: (row: number, level: number, value: unknown) => void,
  ): void {
    const { maxLevel } = this
    for (let page = this.page ?? this.nextPage(); page; page = this.nextPage()) {
      const { entries, reps, defs, values, ids } = page
      for (; this.entry < entries; this.entry++) {
        if (!reps || reps[this.entry] === 0) {
          if (this.row + 1 >= end) return
          this.row++
        }
        const level = typeof defs === 'number' ? defs : defs[this.entry]
        const at = level === maxLevel ? this.value++ : -1
        if (level < fromLevel || this.row < start) continue
        const value = at < 0 ? null : values[ids ? ids[at] : at]
        if (value === undefined) throw new Error('a page lacks a value')
        visit(this.row, level, value)
      }
    }
    if (this.row + 1 < end) throw new Error('a column lacks rows')
  }

  private nextPage(): DecodedPage | undefined {
    this.entry = this.value = 0
    this.page = this.pages.next().value
    return this.page
  }
}

/** If the column holds timestamps, in whatever unit: whether they lack a time zone, and how to read one. */
export function timestampsOf({ type, converted, logical }: StoredElement) {
  if (type === 'INT96') return { isLocal: false, micros: microsOfInt96 }
  const timestamp = logical?.field_8
  if (!timestamp && !converted?.startsWith('TIMESTAMP')) return undefined
  const isMillis = timestamp ? timestamp.field_2.field_1 : converted === 'TIMESTAMP_MILLIS'
  const nanos = isMillis ? 1_000_000n : timestamp?.field_2.field_3 ? 1n : 1000n
  return { isLocal: timestamp?.field_1 === false, micros: (value: bigint) => (value * nanos) / 1000n }
}

/** A Julian day above the nanoseconds of that day. */
const microsOfInt96 = (value: bigint) =>
  ((value >> 64n) - BigInt(JULIAN_DAY_OF_1970)) * 86_400_000_000n + BigInt.asUintN(64, value) / 1000n

/** If the column holds decimals, of whatever physical type: their size, and how to read one. */
export function decimalsOf({ converted, logical, precision = 38, scale = 0 }: StoredElement) {
  const decimal = logical?.field_5
  if (decimal) return { precision: Number(decimal.field_2 ?? 38), scale: Number(decimal.field_1 ?? 0), unscaled }
  return converted === 'DECIMAL' ? { precision, scale, unscaled } : undefined
}

const unscaled = (value: unknown) =>
  value instanceof Uint8Array ? signedInteger(Buffer.from(value)) : BigInt(value as number)

export const holdsDates = ({ converted, logical }: StoredElement) => converted === 'DATE' || Boolean(logical?.field_6)
export const holdsStrings = ({ converted, logical }: StoredElement) => converted === 'UTF8' || Boolean(logical?.field_1)
