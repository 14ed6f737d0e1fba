import type { Encoding } from 'hyparquet'
import { NO_BYTES } from '../../core/bytes.ts'
import { type Column, widthOf } from '../../engine/column.ts'
import { type Conversion, convertWords, decimalTexts } from './conversions.ts'
import {
  readDeltas,
  readHybrid,
  readIds,
  readPlainWords,
  scratch,
  truncatedPage,
  unknownEncoding,
  usesDictionary,
} from './encodings.ts'
import type { StoredElement } from './footer.ts'

/** The most that one column of one row group may take once decoded. */
export const MAX_COLUMN_BYTES = 128 << 20

export class ColumnTooLarge extends Error {
  override readonly message = `a column of one row group takes over ${MAX_COLUMN_BYTES >> 20} MiB once decoded`
}

/** What a stored column's pages are added to. */
export interface ColumnSink extends Pick<Column, 'leaf' | 'addLevels' | 'addValues' | 'addStrings'> {
  arrays(): { entries: number; plainBytes: number }
}

/** Adds the values of one column chunk's pages to a column. */
interface ValueReader {
  dictionary(bytes: Uint8Array, count: number): void
  /** @param picks which of its values to take, in ascending order, if not all */
  page(bytes: Uint8Array, encoding: Encoding, count: number, picks?: Int32Array): void
}

export function valueReader(column: ColumnSink, element: StoredElement, conversion?: Conversion): ValueReader {
  const stored = conversion?.from ?? column.leaf.type
  return widthOf(stored) === 0 ? new ByteValues(column) : new WordValues(column, element, conversion)
}

const idScratch = scratch()
const wordScratch = scratch()
const dictionaryScratch = scratch()
const NOTHING = new Int32Array(0)

class WordValues implements ValueReader {
  private known: Int32Array = NOTHING
  private entries = 0
  /** In words. */
  private readonly width: number

  constructor(
    private readonly column: ColumnSink,
    private readonly element: StoredElement,
    private readonly conversion: Conversion | undefined,
  ) {
    this.width = Math.ceil(widthOf(conversion?.from ?? column.leaf.type) / 4)
  }

  dictionary(bytes: Uint8Array, count: number): void {
    this.known = dictionaryScratch(count * this.width)
    this.entries = count
    readPlainWords(bytes, this.element, this.width, this.known, count)
  }

  page(bytes: Uint8Array, encoding: Encoding, count: number, picks?: Int32Array): void {
    const { column, element, known, width } = this
    if (column.arrays().plainBytes + count * width * 4 > MAX_COLUMN_BYTES) throw new ColumnTooLarge()
    const words = wordScratch(count * width)
    if (usesDictionary(encoding)) {
      pickWords(known, width, readIds(bytes, this.entries, idScratch(count), count), words, count)
    } else if (encoding === 'PLAIN') readPlainWords(bytes, element, width, words, count)
    else if (encoding === 'RLE' && element.type === 'BOOLEAN') readHybrid(bytes, 4, bytes.length, 1, words, count)
    else if (encoding === 'DELTA_BINARY_PACKED' && element.type !== 'INT96') readDeltas(bytes, width, words, count)
    else throw unknownEncoding(encoding)
    const taken = picks?.length ?? count
    if (picks) pickWords(words, width, picks, words, taken)
    const values = words.subarray(0, taken * width)
    if (this.conversion) this.addConverted(values, taken, this.conversion)
    else column.addValues(element.type === 'BOOLEAN' ? new Uint8Array(values) : values, taken)
  }

  private addConverted(words: Int32Array, count: number, conversion: Conversion): void {
    const { column } = this
    if (column.leaf.type === 'string')
      new ByteValues(column).page(decimalTexts(words, count, conversion.from), 'PLAIN', count)
    else column.addValues(convertWords(words, count, conversion, column.leaf), count)
  }
}

function pickWords(known: Int32Array, width: number, ids: Int32Array, words: Int32Array, count: number): void {
  for (let word = 0; word < width; word++) {
    for (let at = 0; at < count; at++) words[at * width + word] = known[ids[at] * width + word]
  }
}

class ByteValues implements ValueReader {
  private known: Uint8Array = NO_BYTES
  private entries = 0

  constructor(private readonly column: ColumnSink) {}

  dictionary(bytes: Uint8Array, count: number): void {
    this.known = bytes
    this.entries = count
  }

  page(bytes: Uint8Array, encoding: Encoding, count: number, picks?: Int32Array): void {
    const { column, known, entries } = this
    if (encoding !== 'PLAIN' && !usesDictionary(encoding)) throw unknownEncoding(encoding)
    const room = MAX_COLUMN_BYTES - column.arrays().plainBytes
    const ids = usesDictionary(encoding) ? readIds(bytes, entries, idScratch(count), count) : undefined
    if (ids && picks) pickWords(ids, 1, picks, ids, picks.length)
    const outcome = ids
      ? column.addStrings(known, entries, ids.subarray(0, picks?.length ?? count), room, true)
      : column.addStrings(bytes, count, picks, room, false)
    if (outcome === 'truncated') throw truncatedPage()
    if (outcome === 'too-large') throw new ColumnTooLarge()
    if (outcome === 'not-text') throw new Error('a string is not UTF-8')
  }
}
