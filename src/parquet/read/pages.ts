import { crc32 } from '@node-rs/crc32'
import type { CompressionCodec } from 'hyparquet'
import { Encodings, PageTypes } from 'hyparquet/src/constants.js'
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js'
import { type Decompressor, loadDecompressor } from '../../core/codecs/decompress.ts'
import { literalIn } from '../../core/codecs/snappy-literal.ts'
import type { Column } from '../../engine/column.ts'
import { viewOf } from '../../engine/grow.ts'
import { bitWidth } from '../write/rle.ts'
import type { StoredChunk, StoredGroup } from './footer.ts'
import { cutShort, onlyValue, readHybrid, scratch } from './hybrid.ts'
import type { LeafSource } from './leaf-sources.ts'
import { ColumnTooLarge, MAX_COLUMN_BYTES, valueReader } from './values.ts'

const CODECS = { SNAPPY: 'snappy', GZIP: 'gzip', ZSTD: 'zstd' } as const
const MAX_ENTRIES = MAX_COLUMN_BYTES / 8
const decompressors = new Map<CompressionCodec, Decompressor>([['UNCOMPRESSED', (bytes) => bytes]])
const repScratch = scratch()
const defScratch = scratch()

/** Must have resolved before a group's columns are read. */
export async function prepareToRead({ rows, chunks }: StoredGroup): Promise<void> {
  if (!(rows >= 0 && rows <= MAX_ENTRIES)) throw new ColumnTooLarge()
  for (const { codec } of chunks) {
    if (decompressors.has(codec)) continue
    if (!(codec in CODECS)) throw new Error(`it is compressed with ${codec}`)
    decompressors.set(codec, await loadDecompressor(CODECS[codec as keyof typeof CODECS]))
  }
}

/** Adds one leaf of a stored row group to a column that has `firstRow` rows so far, and room for these. */
export function readLeaf({ rows, chunks }: StoredGroup, source: LeafSource, column: Column, firstRow: number): void {
  if (source.column < 0) {
    if (column.leaf.rep > 0) for (let row = 0; row < rows; row++) column.level(0, 0)
    return
  }
  const chunk = chunks[source.column]
  if (column.entries + chunk.entries > MAX_ENTRIES) throw new ColumnTooLarge()
  const levels = new Levels(source, column, firstRow)
  readPages(chunk, levels, source.element && valueReader(column, source.element))
  if (levels.row !== firstRow + rows) throw new Error('its columns differ in length')
}

function readPages(chunk: StoredChunk, levels: Levels, values: ReturnType<typeof valueReader> | undefined): void {
  const inflate = decompressors.get(chunk.codec) as Decompressor
  // Most pages of a small file were not worth compressing, and are not worth a native call now.
  const decompress: Decompressor = (bytes, size) =>
    (chunk.codec === 'SNAPPY' && literalIn(bytes, size)) || inflate(bytes, size)
  const reader = { view: viewOf(chunk.bytes), offset: 0 }
  for (let left = chunk.entries; left > 0; ) {
    const header = deserializeTCompactProtocol(reader)
    const { field_1: type, field_2: size, field_3: storedSize, field_4: checksum } = header
    const stored = chunk.bytes.subarray(reader.offset, reader.offset + storedSize)
    reader.offset += storedSize
    if (stored.length !== storedSize) throw cutShort()
    if (size > MAX_COLUMN_BYTES) throw new ColumnTooLarge()
    if (checksum !== undefined && crc32(stored) !== checksum >>> 0) throw new Error('a page fails its checksum')
    const page = header.field_5 ?? header.field_7 ?? header.field_8
    const entries = page.field_1
    const kind = PageTypes[type]
    if (!(entries >= 0 && entries <= (kind === 'DICTIONARY_PAGE' ? MAX_ENTRIES : left))) throw cutShort()

    if (kind === 'DICTIONARY_PAGE') {
      if (entries > 0) values?.dictionary(decompress(stored, size), entries)
      continue
    }
    left -= entries
    if (kind === 'DATA_PAGE') {
      const body = decompress(stored, size)
      const lengthAt = (at: number, encoding: number) => {
        if (Encodings[encoding] !== 'RLE') throw new Error(`it uses the encoding ${Encodings[encoding]}`)
        return 4 + body.readUInt32LE(at)
      }
      const repsEnd = levels.maxRep > 0 ? lengthAt(0, page.field_4) : 0
      const defsEnd = repsEnd + (levels.maxDef > 0 ? lengthAt(repsEnd, page.field_3) : 0)
      const count = levels.add(body, 4, repsEnd, defsEnd, entries)
      if (count > 0) values?.page(body.subarray(defsEnd), Encodings[page.field_2], count)
    } else {
      const defsEnd = page.field_6 + page.field_5
      const count = levels.add(stored, 0, page.field_6, defsEnd, entries)
      if (count === 0 || !values) continue
      const rest = stored.subarray(defsEnd)
      values.page(page.field_7 === false ? rest : decompress(rest, size), Encodings[page.field_4], count)
    }
  }
}

/** Turns a stored column's levels into those of the table's leaf. */
class Levels {
  readonly maxRep: number
  readonly maxDef: number

  constructor(
    private readonly source: LeafSource,
    private readonly column: Column,
    public row: number,
  ) {
    this.maxRep = source.maxRep
    this.maxDef = source.defs.length - 1
  }

  /** Each kind of level starts after `prefix` bytes. Returns how many values the page has. */
  add(bytes: Buffer, prefix: number, repsEnd: number, defsEnd: number, entries: number): number {
    const { column, maxRep, maxDef } = this
    const { defs: converted, keptRep } = this.source
    if (!(repsEnd >= 0 && repsEnd <= defsEnd && defsEnd <= bytes.length)) throw cutShort()
    if (column.leaf.rep === 0 && maxRep === 0) return this.addRows(bytes, repsEnd + prefix, defsEnd, entries)
    const reps = repScratch(entries)
    const defs = defScratch(entries)
    if (maxRep > 0) readHybrid(bytes, prefix, repsEnd, bitWidth(maxRep), reps, entries)
    else reps.fill(0, 0, entries)
    if (maxDef > 0) readHybrid(bytes, repsEnd + prefix, defsEnd, bitWidth(maxDef), defs, entries)
    else defs.fill(0, 0, entries)

    const byRow = column.leaf.rep === 0 ? column.defs : null
    let { row } = this
    let count = 0
    for (let at = 0; at < entries; at++) {
      const rep = reps[at]
      const def = defs[at]
      if (def > maxDef || rep > maxRep) throw new Error('a page is damaged')
      if (def === maxDef) count++
      if (rep > keptRep) continue
      if (byRow) byRow[row] = converted[def]
      else column.level(rep, converted[def])
      if (rep === 0) row++
    }
    this.row = row
    return count
  }

  /** Outside arrays and maps, where most pages have one level throughout. */
  private addRows(bytes: Buffer, from: number, to: number, rows: number): number {
    const { maxDef, row } = this
    const converted = this.source.defs
    const byRow = this.column.defs
    this.row += rows
    const only = maxDef === 0 ? 0 : onlyValue(bytes, from, to, rows)
    if (only !== undefined && only <= maxDef) {
      byRow.fill(converted[only], row, row + rows)
      return only === maxDef ? rows : 0
    }
    const defs = defScratch(rows)
    readHybrid(bytes, from, to, bitWidth(maxDef), defs, rows)
    let count = 0
    for (let at = 0; at < rows; at++) {
      const def = defs[at]
      if (def > maxDef) throw new Error('a page is damaged')
      count += Number(def === maxDef)
      byRow[row + at] = converted[def]
    }
    return count
  }
}
