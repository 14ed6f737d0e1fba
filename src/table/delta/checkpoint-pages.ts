import type { ColumnMetaData, DecodedArray, SchemaTree } from 'hyparquet'
import { parquetHeader } from 'hyparquet/src/column.js'
import { DEFAULT_PARSERS } from 'hyparquet/src/convert.js'
import { decompressPage, readDataPage, readDataPageV2 } from 'hyparquet/src/datapage.js'
import { readPlain } from 'hyparquet/src/plain.js'
import { getMaxDefinitionLevel } from 'hyparquet/src/schema.js'
import { compressors as portable } from 'hyparquet-compressors'
import { uncompressSync } from 'snappy'

/** For hyparquet, with native Snappy. */
export const compressors = { ...portable, SNAPPY: (bytes: Uint8Array) => uncompressSync(bytes) as Buffer }

export interface Column {
  path: string[]
  schemaPath: SchemaTree[]
  cursor: ColumnCursor
}

type Visit = (row: number, level: number, value: unknown) => void

type Page = ReturnType<typeof readDataPage> & { count: number; dictionary: DecodedArray | undefined }

/**
 * Goes through the entries of a column chunk, a page at a time. A checkpoint is nearly all nulls, for each of which
 * hyparquet's own assembly would build nested arrays.
 */
export class ColumnCursor {
  private readonly pages: Iterator<Page, undefined>
  private readonly maxLevel: number
  private page: Page | undefined
  private entry = 0
  private value = 0
  /** That of the last entry that was passed. */
  private row = -1

  constructor(file: Uint8Array, chunk: ColumnMetaData, schemaPath: SchemaTree[]) {
    this.pages = pagesOf(file, chunk, schemaPath)
    this.maxLevel = getMaxDefinitionLevel(schemaPath)
  }

  /** Visits the entries, with values as stored, of the rows from `start` up to `end` that are defined to `fromLevel`. */
  read(start: number, end: number, fromLevel: number, visit: Visit): void {
    const { maxLevel } = this
    for (let page = this.page ?? this.nextPage(); page; page = this.nextPage()) {
      const { count, definitionLevels, repetitionLevels, dataPage, dictionary } = page
      const levels = definitionLevels?.length ? definitionLevels : undefined
      const repeats = repetitionLevels.length > 0
      for (; this.entry < count; this.entry++) {
        if (!repeats || repetitionLevels[this.entry] === 0) {
          if (this.row + 1 >= end) return
          this.row++
        }
        const level = levels ? levels[this.entry] : maxLevel
        const stored = level === maxLevel ? dataPage[this.value++] : null
        if (level < fromLevel || this.row < start) continue
        const value = dictionary && level === maxLevel ? dictionary[stored] : stored
        if (value === undefined) throw new Error('a page lacks a value')
        visit(this.row, level, value)
      }
    }
    if (this.row + 1 < end) throw new Error('a column lacks rows')
  }

  private nextPage(): Page | undefined {
    this.entry = this.value = 0
    this.page = this.pages.next().value
    return this.page
  }
}

function* pagesOf(file: Uint8Array, chunk: ColumnMetaData, schemaPath: SchemaTree[]): Generator<Page, undefined> {
  const { element } = schemaPath[schemaPath.length - 1]
  const pathInSchema = chunk.path_in_schema
  const decoder = { ...chunk, pathInSchema, element, schemaPath, compressors, parsers: DEFAULT_PARSERS }
  const reader = { view: viewOf(file), offset: Number(chunk.dictionary_page_offset || chunk.data_page_offset) }
  let dictionary: DecodedArray | undefined
  for (let left = Number(chunk.num_values); left > 0; ) {
    const header = parquetHeader(reader)
    if (!(header.compressed_page_size >= 0)) throw new Error('a page is damaged')
    const stored = new Uint8Array(file.buffer, file.byteOffset + reader.offset, header.compressed_page_size)
    reader.offset += stored.length
    const body = () => decompressPage(stored, header.uncompressed_page_size, chunk.codec, compressors)
    const { dictionary_page_header: entries, data_page_header: v1, data_page_header_v2: v2 } = header
    if (entries) {
      dictionary = readPlain({ view: viewOf(body()), offset: 0 }, chunk.type, entries.num_values, element.type_length)
      continue
    }
    const { num_values: count = -1, encoding = '' } = v1 ?? v2 ?? {}
    if (count < 0 || count > left) throw new Error('a page is damaged')
    left -= count
    const page = v1 ? readDataPage(body(), v1, decoder) : readDataPageV2(stored, header, decoder)
    yield { ...page, count, dictionary: encoding.endsWith('_DICTIONARY') ? dictionary : undefined }
  }
}

const viewOf = ({ buffer, byteOffset, length }: Uint8Array) => new DataView(buffer, byteOffset, length)
