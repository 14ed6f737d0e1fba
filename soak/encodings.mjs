import avro from 'avsc'
import protobuf from 'protobufjs'

// A writer is a record's `name`, a `note` that only tells schemas apart, and its `extras`: each a `name`, a `number` and
// a `type` of `string`, `int` or `wide`. Every record also has `id`, `amount` and `tags`.

export const ENCODINGS = {
  avro({ name, note, extras }) {
    const fields = [
      { name: 'id', type: 'string', doc: note },
      { name: 'amount', type: 'long' },
      { name: 'tags', type: { type: 'array', items: 'string' } },
      ...extras.map(({ name, type }) => ({ name, type: type === 'wide' ? 'long' : type })),
    ]
    const schema = { type: 'record', name, fields }
    const type = avro.Type.forSchema(schema)
    return { text: JSON.stringify(schema), encode: (datum) => type.toBuffer(datum) }
  },

  protobuf({ name, note, extras }) {
    const types = { string: 'string', int: 'int32', wide: 'int64' }
    const more = extras.map(({ name, number, type }) => `${types[type]} ${name} = ${number};`).join(' ')
    const text = `syntax = "proto3"; /* ${note} */ message ${name} { string id = 1; int64 amount = 2; repeated string tags = 3; ${more} }`
    const type = protobuf.parse(text, { keepCase: true }).root.lookupType(name)
    return { text, encode: (datum) => Buffer.concat([Buffer.of(0), type.encode(datum).finish()]) }
  },

  json({ name, note, extras }) {
    const types = { string: 'string', int: 'integer', wide: 'number' }
    const properties = {
      id: { type: 'string' },
      amount: { type: 'integer' },
      tags: { type: 'array', items: { type: 'string' } },
      ...Object.fromEntries(extras.map(({ name, type }) => [name, { type: types[type] }])),
    }
    const text = JSON.stringify({ title: name, description: note, type: 'object', properties })
    return { text, encode: (datum) => Buffer.from(JSON.stringify(datum)) }
  },
}
