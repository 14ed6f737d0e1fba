import type { ColumnMetaData, DecodedArray, SchemaElement } from 'hyparquet'
import { Encodings, PageTypes } from 'hyparquet/src/constants.js'
import { decompressPage } from 'hyparquet/src/datapage.js'
import { readPlain } from 'hyparquet/src/plain.js'
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js'
import { viewOf } from '../../engine/grow.ts'
import { cutShort, readHybrid } from '../../parquet/read/encodings.ts'
import { compressors } from '../../table/delta/checkpoint-pages.ts'

/** A value for each row; or, with `ids`, a dictionary. */
export interface FlatPage {
  values: DecodedArray
  ids?: Int32Array
}

/**
 * Decodes a top-level column's chunk as Sluice writes it: v1 pages, plain or by dictionary, without nulls. Undefined
 * for any other. hyparquet reads those too, but makes an object or a list entry for each value.
 */
export function readFlatPages(chunk: Uint8Array, meta: ColumnMetaData, element: SchemaElement): FlatPage[] | undefined {
  if (element.repetition_type !== 'OPTIONAL' || element.converted_type === 'DECIMAL') return undefined
  // Other engines may rewrite times in another unit.
  const unit = element.logical_type?.type === 'TIMESTAMP' ? element.logical_type.unit : 'MICROS'
  if (unit !== 'MICROS' || element.type === 'INT96' || element.converted_type === 'TIMESTAMP_MILLIS') return undefined
  const reader = { view: viewOf(chunk), offset: 0 }
  const pages: FlatPage[] = []
  let dictionary: DecodedArray = []
  for (let left = Number(meta.num_values); left > 0; ) {
    const header = deserializeTCompactProtocol(reader)
    const kind = PageTypes[header.field_1]
    if (kind !== 'DATA_PAGE' && kind !== 'DICTIONARY_PAGE') return undefined
    const { field_1: count, field_2: encoding, field_3: levelEncoding } = header.field_5 ?? header.field_7
    const stored = chunk.subarray(reader.offset, reader.offset + header.field_3)
    reader.offset += stored.length
    const body = decompressPage(stored, header.field_2, meta.codec, compressors)
    if (kind === 'DICTIONARY_PAGE') {
      dictionary = plain(body, meta, count)
      continue
    }
    if (!(count >= 0 && count <= left)) throw cutShort()
    left -= count
    if (Encodings[levelEncoding] !== 'RLE') return undefined
    const start = 4 + viewOf(body).getUint32(0, true)
    const ids = new Int32Array(count)
    readHybrid(body, 4, Math.min(start, body.length), 1, ids, count)
    if (ids.includes(0)) return undefined
    if (Encodings[encoding] === 'PLAIN') pages.push({ values: plain(body.subarray(start), meta, count) })
    else if (Encodings[encoding].endsWith('_DICTIONARY')) {
      readHybrid(body, start + 1, body.length, body[start], ids, count)
      pages.push({ values: dictionary, ids })
    } else return undefined
  }
  return pages
}

function plain(bytes: Uint8Array, { type }: ColumnMetaData, count: number): DecodedArray {
  // A copy of its own, as hyparquet would read past the end of a view.
  const values = readPlain({ view: viewOf(new Uint8Array(bytes)), offset: 0 }, type, count, undefined)
  return type === 'BYTE_ARRAY' ? Array.from(values as Uint8Array[], (text) => Buffer.from(text).toString()) : values
}
