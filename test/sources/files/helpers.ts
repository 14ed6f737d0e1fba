import { deflateRawSync } from 'node:zlib'
import { crc32 } from '@node-rs/crc32'
import avro from 'avsc'
import { compressSync } from 'snappy'
import { varint } from '../../../src/core/slice.ts'

export const SCHEMA = {
  type: 'record',
  name: 'Note',
  fields: [
    { name: 'id', type: 'long' },
    { name: 'text', type: ['null', 'string'] },
    { name: 'tags', type: { type: 'array', items: 'string' } },
  ],
}
export const SYNC = Buffer.from('0123456789abcdef')

const type = avro.Type.forSchema(SCHEMA)
const sized = (bytes) => Buffer.concat([varint(Buffer.byteLength(bytes)), Buffer.from(bytes)])

export const note = (id) => type.toBuffer({ id, text: id % 3 ? `note ${id}` : null, tags: id % 2 ? ['a', 'b'] : [] })
export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index)

const COMPRESS = {
  null: (data) => data,
  deflate: deflateRawSync,
  snappy(data) {
    const crc = Buffer.alloc(4)
    crc.writeUInt32BE(crc32(data))
    return Buffer.concat([compressSync(data), crc])
  },
}

export function header({ codec = 'null', schema = SCHEMA, negative = false, more = {} } = {}) {
  const pairs = Object.entries({ 'avro.schema': JSON.stringify(schema), 'avro.codec': codec, ...more })
  const entries = Buffer.concat(pairs.flat().map(sized))
  const count = negative ? [varint(-pairs.length), varint(entries.length)] : [varint(pairs.length)]
  return Buffer.concat([Buffer.from('Obj\x01'), ...count, entries, varint(0), SYNC])
}

export const block = (records, { codec = 'null', count = records.length } = {}) =>
  Buffer.concat([varint(count), sized(COMPRESS[codec](Buffer.concat(records))), SYNC])

/** A file of the notes `from` up to `to`. */
export function notesFile(from, to, perBlock = 100) {
  const ids = range(from, to)
  const blocks = range(0, Math.ceil(ids.length / perBlock)).map((n) => ids.slice(n * perBlock, (n + 1) * perBlock))
  return Buffer.concat([header(), ...blocks.map((each) => block(each.map(note)))])
}

export function flipped(bytes, at) {
  const copy = Buffer.from(bytes)
  copy[at < 0 ? copy.length + at : at] ^= 0x55
  return copy
}
