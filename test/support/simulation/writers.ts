import avro from 'avsc'
import protobuf from 'protobufjs'
import { framed } from '../lake.ts'

/** A record's name, and the type of its `qty` if it has one. A schema's id is its place here, plus one. */
const SHAPES = {
  first: ['Order'],
  second: ['Order', 'narrow'],
  widening: ['Order', 'wide'],
  refund: ['Refund'],
  /** The registry denies this one at first. */
  early: ['Order'],
} as const

export type WriterName = keyof typeof SHAPES

const FORMATS = {
  avro(name, qty) {
    const more = qty ? [{ name: 'qty', type: { narrow: 'int', wide: 'double' }[qty] }] : []
    const schema = { type: 'record', name, fields: [{ name: 'id', type: 'string' }, ...more] }
    const type = avro.Type.forSchema(schema)
    return { text: JSON.stringify(schema), encode: (value) => type.toBuffer(value) }
  },
  protobuf(name, qty) {
    const more = qty ? `${{ narrow: 'int32', wide: 'int64' }[qty]} qty = 2;` : ''
    const text = `syntax = "proto3"; message ${name} { string id = 1; ${more} }`
    const type = protobuf.parse(text).root.lookupType(name)
    return { text, encode: (value) => Buffer.concat([Buffer.of(0), type.encode(value).finish()]) }
  },
  json(title, qty) {
    const more = qty && { qty: { type: { narrow: 'integer', wide: 'number' }[qty] } }
    const text = JSON.stringify({ title, type: 'object', properties: { id: { type: 'string' }, ...more } })
    return { text, encode: (value) => Buffer.from(JSON.stringify(value)) }
  },
}

/** None of these fits the narrow type. */
const WIDE_QTY = { avro: 0.5, protobuf: 2 ** 40, json: 0.5 }

function writersOf(format) {
  const writers = Object.entries(SHAPES).map(([writer, [record, qty]], index) => {
    const { text, encode } = FORMATS[format](record, qty)
    const fields = qty ? { qty: qty === 'wide' ? WIDE_QTY[format] : 7 } : {}
    const write = (id) => ({ fields: { id, ...fields }, value: framed(index + 1, encode({ id, ...fields })) })
    return [writer, { id: index + 1, record, schema: { format, text, references: [] }, write }]
  })
  return Object.fromEntries(writers)
}

/** The same producers in each format of events. */
export const WRITERS = Object.fromEntries(Object.keys(FORMATS).map((format) => [format, writersOf(format)]))
