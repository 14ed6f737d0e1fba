import avro from 'avsc'
import { expect, it, onTestFinished, vi } from 'vitest'
import { RowBuffer } from '../../../src/engine/row-buffer.ts'
import { compact, ingest, replayLetters } from '../../../src/index.ts'
import { block, header } from '../../sources/files/helpers.ts'
import { framed } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, map, record } from '../avro/helpers.ts'
import { bytesOf, object, schemaWriter } from '../json/helpers.ts'
import { message, proto3, protoWriter } from '../protobuf/helpers.ts'
import { hashOf, KEY, ruledLake, search } from './helpers.ts'

const DATASET = {
  fields: { email: 'hash', 'card.number': 'drop', 'tags.ssn': 'drop', _key: 'hash', '_headers.user': 'hash' },
  key: 'string',
  headers: true,
  partitionBy: [{ type: 'identity', source: 'email', name: 'who' }],
  // So that a search also sees what a page holds beyond its rows.
  compression: 'none',
}

const person = (id, friends = [person(`${id}'s friend`, [])]) => ({
  id,
  email: `secret-${id.length % 2}`,
  card: { brand: 'visa', number: `secret-card-${id}` },
  tags: { ssn: `secret-ssn-${id}` },
  friends,
})

const AVRO = record('Person', {
  id: 'string',
  email: 'string',
  card: record('Card', { brand: 'string', number: 'string' }),
  tags: map('string'),
  friends: array('Person'),
})
const avroBody = (value) => avro.Type.forSchema(AVRO).toBuffer(value)

const string = { type: 'string' }
const JSON_SCHEMA = object({
  id: string,
  email: string,
  card: object({ brand: string, number: string }),
  tags: { type: 'object', additionalProperties: string },
  friends: { type: 'array', items: { $ref: '#' } },
})

const PROTO = proto3(`message Person {
  message Card { string brand = 1; string number = 2; }
  string id = 1; string email = 2; Card card = 3; map<string, string> tags = 4; repeated Person friends = 5;
}`)
const protoBody = ({ id, email, card, tags, friends }) =>
  message({
    ...{ 1: id, 2: email, 3: { 1: card.brand, 2: card.number }, 4: { 1: 'ssn', 2: tags.ssn } },
    ...{ 5: friends.map(protoBody), 99: 'secret-unknown' },
  })

/** How each format writes a person: with a registry's id, bare for its schema file, and as a file to ingest. */
const FORMATS = {
  avro: {
    register: (lake) => lake.writer(AVRO).id,
    framed: (id, value) => framed(id, avroBody(value)),
    bare: avroBody,
    schemaFile: ['person.avsc', AVRO],
    file: (value) => ['people.avro', Buffer.concat([header({ schema: AVRO }), block([avroBody(value)])])],
    padding: Buffer.from('\r\n'),
  },
  json: {
    register: (lake) => schemaWriter(lake, JSON_SCHEMA).id,
    framed: (id, value) => framed(id, bytesOf(value)),
    bare: bytesOf,
    schemaFile: ['person.json', JSON_SCHEMA],
    file: (value) => ['people.jsonl', `${JSON.stringify(value)}\n`],
  },
  protobuf: {
    register: (lake) => protoWriter(lake, PROTO).id,
    framed: (id, value) => framed(id, Buffer.concat([Buffer.of(0), protoBody(value)])),
    bare: protoBody,
    schemaFile: ['person.proto', PROTO],
  },
}

const PLUGIN = `export default () => ({
  parse(event, { decode }) {
    const { schema, value } = decode(event)
    if (value.id === 'bypassed') decode({ ...event, value: Buffer.of(9) })
    return { schema, value }
  },
})`

describeWithPython('no stored file but the letters holds a ruled value', () => {
  it.each(Object.keys(FORMATS))('of %s, by any way in', async (name) => {
    const format = FORMATS[name]
    const lake = await ruledLake({ ...DATASET })
    const [dataset] = lake.json.datasets
    const id = format.register(lake)
    const writerSchema = lake.file(...format.schemaFile)
    const good = (name) => format.framed(id, person(name))
    const sent = []
    async function send(name, value, more = {}) {
      sent.push(name)
      const headers = [{ key: 'user', value: Buffer.from('secret-user') }]
      lake.send([{ value, key: Buffer.from('secret-key'), headers, ...more }])
      await lake.catchUp()
    }
    async function replay(options) {
      const { landed, failures } = await replayLetters(lake.config(), { apply: true, ...options })
      expect([landed, failures], sent.at(-1)).toEqual([1, []])
    }

    await send('run', good('run'))
    if (format.file) {
      sent.push('ingested')
      await ingest(lake.config(), { paths: [lake.file(...format.file(person('ingested')))] })
    }
    await send('lost', format.framed(77, person('lost')))
    dataset.schemaOverrides = { 77: writerSchema }
    await replay({})
    await send('bare', format.bare(person('bare')))
    await replay({ writerSchema })
    await send('key', good('key'), { key: Buffer.from('secret-\xff', 'latin1') })
    await replay({ transform: 'builtin:drop-key' })
    await send('headers', good('headers'), { headers: [{ key: '?', rawKey: Buffer.of(255), value: null }] })
    await replay({ transform: 'builtin:drop-headers' })
    if (format.padding) {
      await send('padded', Buffer.concat([good('padded'), format.padding]))
      await replay({ transform: 'builtin:trim' })
    }
    await send('text', Buffer.from(JSON.stringify(person('text'))))
    await replay({ transform: 'builtin:json' })
    await send('wrapped', Buffer.concat([Buffer.from('!'), good('wrapped')]))
    await replay({ transform: (event, _, { decode }) => decode({ ...event, value: event.value.subarray(1) }) })
    dataset.parser = lake.file('plugin.mjs', PLUGIN)
    await send('plugin', good('plugin'))
    await send('bypassed', good('bypassed'))
    await replay({ bypassParser: true })
    await compact(lake.config(), { apply: true })

    const rows = await lake.rows()
    expect(Object.fromEntries(rows.map(({ id, email, who, card }) => [id, [email, who, card]]))).toEqual(
      Object.fromEntries(
        sent.map((id) => [id, [hashOf(person(id).email), hashOf(person(id).email), { brand: 'visa' }]]),
      ),
    )
    expect((await lake.table()).files.size).toBe(2)
    const { found, read } = await search(lake, ['secret-', KEY])
    expect(found).toEqual([])
    expect(read).toMatchObject({ checkpoint: expect.any(Number), '.parquet': sent.length + 2 })
    expect((await search(lake, ["run's friend"])).found).not.toEqual([])
    expect(JSON.stringify(lake.logs)).not.toMatch(/secret-|no file may hold/)
  })
})

it('spills no ruled value', async () => {
  const partitionBy = [{ type: 'hash', source: 'id', buckets: 50 }]
  const lake = await ruledLake({ ...DATASET, partitionBy }, { config: { bufferMemory: '16MiB' } })
  const spilled = []
  const { save } = RowBuffer.prototype
  const spy = vi.spyOn(RowBuffer.prototype, 'save').mockImplementation(function (rows) {
    const bytes = save.call(this, rows)
    spilled.push(Buffer.from(bytes).toString('latin1'))
    return bytes
  })
  onTestFinished(() => spy.mockRestore())
  const write = lake.writer(AVRO)
  lake.send(Array.from({ length: 4000 }, (_, id) => write(person(`${id}`.padEnd(1000, '.')))))
  await lake.catchUp()
  expect(spilled.join()).toContain(hashOf('secret-0'))
  expect(spilled.join()).not.toContain('secret-')
})
