import type { Encoding } from 'hyparquet'
import { BytesColumn } from '../../engine/bytes-column.ts'
import type { Column } from '../../engine/column.ts'
import type { FixedColumn } from '../../engine/fixed-column.ts'
import { NO_BYTES, viewOf } from '../../engine/grow.ts'
import { stage } from '../../engine/stage.ts'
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

/** Adds the values of one column chunk's pages to a column. */
interface ValueReader {
  dictionary(bytes: Uint8Array, count: number): void
  page(bytes: Uint8Array, encoding: Encoding, count: number): void
}

export function valueReader(column: Column, element: StoredElement): ValueReader {
  return column instanceof BytesColumn ? new ByteValues(column) : new WordValues(column as FixedColumn, element)
}

const idScratch = scratch()
const placeScratch = scratch()
const wordScratch = scratch()
const dictionaryScratch = scratch()
const NOTHING = new Int32Array(0)

class WordValues implements ValueReader {
  private known: Int32Array = NOTHING
  private entries = 0

  constructor(
    private readonly column: FixedColumn,
    private readonly element: StoredElement,
  ) {}

  dictionary(bytes: Uint8Array, count: number): void {
    this.known = dictionaryScratch(count * this.column.width)
    this.entries = count
    readPlainWords(bytes, this.element, this.column.width, this.known, count)
  }

  page(bytes: Uint8Array, encoding: Encoding, count: number): void {
    const { column, element, known } = this
    const { width } = column
    if (column.plainBytes + count * width * 4 > MAX_COLUMN_BYTES) throw new ColumnTooLarge()
    const words = wordScratch(count * width)
    if (usesDictionary(encoding)) {
      pickWords(known, width, readIds(bytes, this.entries, idScratch(count), count), words, count)
    } else if (encoding === 'PLAIN') readPlainWords(bytes, element, width, words, count)
    else if (encoding === 'RLE' && element.type === 'BOOLEAN') readHybrid(bytes, 4, bytes.length, 1, words, count)
    else if (encoding === 'DELTA_BINARY_PACKED' && element.type !== 'INT96') readDeltas(bytes, width, words, count)
    else throw unknownEncoding(encoding)
    column.addMany(words, count)
  }
}

function pickWords(known: Int32Array, width: number, ids: Int32Array, words: Int32Array, count: number): void {
  for (let word = 0; word < width; word++) {
    for (let at = 0; at < count; at++) words[at * width + word] = known[ids[at] * width + word]
  }
}

class ByteValues implements ValueReader {
  private known: Uint8Array = NO_BYTES
  private starts: Int32Array = NOTHING
  private entries = 0

  constructor(private readonly column: BytesColumn) {}

  dictionary(bytes: Uint8Array, count: number): void {
    this.known = bytes
    this.starts = findStarts(bytes, dictionaryScratch(count + 1), count)
    this.entries = count
  }

  page(bytes: Uint8Array, encoding: Encoding, count: number): void {
    const { column } = this
    const room = MAX_COLUMN_BYTES - column.plainBytes
    stage.clear()
    let isText: boolean
    if (usesDictionary(encoding)) {
      const ids = readIds(bytes, this.entries, idScratch(count), count)
      // Only long values make it worth adding up the sizes.
      if (count * this.known.length > room && sizeOfPicked(this.starts, ids, count) > room) throw new ColumnTooLarge()
      isText = this.addPicked(ids, count)
    } else if (encoding === 'PLAIN') {
      const starts = findStarts(bytes, wordScratch(count + 1), count)
      if (starts[count] > room) throw new ColumnTooLarge()
      noteAll(column, stage.put(bytes), starts, count)
      isText = column.absorb()
    } else throw unknownEncoding(encoding)
    if (!isText) throw new Error('a string is not UTF-8')
  }

  private addPicked(ids: Int32Array, count: number): boolean {
    const { column, starts, entries } = this
    const first = stage.put(this.known)
    if (entries > 1) {
      noteInOrderOfUse(column, first, starts, entries, ids, count)
      return column.absorbPicked(ids, count)
    }
    const length = starts[1] - 4
    if (column.isText && !stage.isText(first + 4, length)) return false
    column.noteRepeated(first + 4, length, count)
    return column.absorb()
  }
}

const note = (column: BytesColumn, first: number, starts: Int32Array, index: number) =>
  column.note(first + starts[index] + 4, starts[index + 1] - starts[index] - 4)

function noteAll(column: BytesColumn, first: number, starts: Int32Array, count: number): void {
  for (let at = 0; at < count; at++) note(column, first, starts, at)
}

function sizeOfPicked(starts: Int32Array, ids: Int32Array, count: number): number {
  let size = 0
  for (let at = 0; at < count; at++) size += starts[ids[at] + 1] - starts[ids[at]]
  return size
}

/** Notes each of a dictionary's values that is used, and turns the ids into places among the noted. */
function noteInOrderOfUse(
  column: BytesColumn,
  first: number,
  starts: Int32Array,
  entries: number,
  ids: Int32Array,
  count: number,
): void {
  // Each is a place plus one.
  const places = placeScratch(entries).fill(0, 0, entries)
  let noted = 0
  for (let at = 0; at < count; at++) {
    const id = ids[at]
    if (places[id] === 0) {
      note(column, first, starts, id)
      places[id] = ++noted
    }
    ids[at] = places[id] - 1
  }
}

/** Where each PLAIN byte string's length stands; one more entry marks the end. */
function findStarts(bytes: Uint8Array, starts: Int32Array, count: number): Int32Array {
  const view = viewOf(bytes)
  let at = 0
  for (let index = 0; index < count; index++) {
    if (at + 4 > bytes.length) throw truncatedPage()
    starts[index] = at
    at += 4 + view.getUint32(at, true)
  }
  if (at > bytes.length) throw truncatedPage()
  starts[count] = at
  return starts
}
