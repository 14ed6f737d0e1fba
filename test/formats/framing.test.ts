import { expect, it } from 'vitest'
import { createLake, framed } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { body, land, raw, rawWriter, record } from './avro/helpers.ts'

const EVENT = record('shop.Event', { name: 'string' })
const header = (key, value) => ({ key, value: value === null ? null : Buffer.from(value) })
const names = (rows) => rows.map(({ name, _schema_id }) => [name, _schema_id])

/** Each event is [schema, value, key, 'prefix' or 'header']. */
async function serializedByConfluent(lake, events) {
  const messages = await runPython(
    `from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
client = sr.SchemaRegistryClient({'url': input['url']})
def message(schema, value, key, place):
    headers = []
    config = {'subject.name.strategy.type': 'TOPIC', 'schema.id.serializer': getattr(sr, place + '_schema_id_serializer')}
    def serialize(schema, value, field):
        return AvroSerializer(client, json.dumps(schema), conf=config)(value, SerializationContext('events', field, headers)).hex()
    parts = serialize('string', key, MessageField.KEY), serialize(schema, value.encode() if schema == 'bytes' else value, MessageField.VALUE)
    return [*parts, [[name, data.hex()] for name, data in headers]]
print(json.dumps([message(*event) for event in input['events']]))`,
    { url: lake.registry.url, events },
  )
  const bytes = (hex) => Buffer.from(hex, 'hex')
  return messages.map(([key, value, headers]) => ({
    key: bytes(key),
    value: bytes(value),
    headers: headers.map(([name, data]) => header(name, bytes(data))),
  }))
}

describeWithPython('framing', () => {
  it("reads Confluent's serializers, with the schema in the prefix or in a header", async () => {
    const lake = await createLake({ dataset: { key: 'avro' } })
    const id = lake.registry.register('events-value', EVENT)
    lake.registry.behaviour.guids = true
    const guid = lake.registry.guidOf(id)
    const messages = await serializedByConfluent(
      lake,
      ['prefix', 'header'].map((place) => [EVENT, { name: place }, `in ${place}`, place]),
    )
    expect(messages[1].value).toEqual(body('header'))
    const { rows } = await land(lake, [
      ...messages,
      body(raw(1), Buffer.from(guid.replaceAll('-', ''), 'hex'), 'guid prefix'),
      {
        value: body('id header'),
        headers: [header('__value_schema_id', 'old'), header('__value_schema_id', framed(id, raw()))],
      },
    ])
    expect(names(rows)).toEqual([
      ['prefix', `${id}`],
      ['header', guid],
      ['guid prefix', guid],
      ['id header', `${id}`],
    ])
    expect(rows.map(({ _key }) => _key)).toEqual(['in prefix', 'in header', null, null])
  })

  it('reads top-level bytes, which Confluent writes without a length', async () => {
    const lake = await createLake()
    const messages = await serializedByConfluent(lake, [['bytes', 'hi', 'k', 'prefix']])
    expect((await land(lake, messages)).fields).toEqual([{ value: 'aGk=' }])
  })

  it('reads single-object encoding, the Flume headers and overridden ids', async () => {
    const lake = await createLake()
    const allowed = `${lake.registry.url}/files/`
    lake.registry.intercept(({ path }) => {
      if (path === '/files/moved') return { status: 302, headers: { location: '/private/event.avsc' } }
      return path.endsWith('.avsc') ? { status: 200, body: EVENT } : undefined
    })
    const wrongId = lake.registry.register('events-value', record('Event', { n: 'double' }))
    const file = lake.file('event.avsc', EVENT)
    lake.json.schemas = { files: [file], allowedUrls: [allowed] }
    lake.json.datasets[0].schemaOverrides = { [wrongId]: file, 404: file }
    const fingerprint = await runPython(
      "from fastavro.schema import *\nprint(json.dumps(fingerprint(to_parsing_canonical_form(input), 'CRC-64-AVRO')))",
      EVENT,
    )
    const byUrl = (url) => ({ value: body('url'), headers: [header('flume.avro.schema.url', url)] })
    const literal = (text) => ({ value: body('literal'), headers: [header('flume.avro.schema.literal', text)] })
    const { rows, causes } = await land(lake, [
      body(raw(0xc3, 1), Buffer.from(fingerprint, 'hex'), 'single'),
      literal(JSON.stringify(EVENT)),
      byUrl(`${allowed}event.avsc`),
      framed(wrongId, body('wrong id')),
      framed(404, body('lost id')),
      body(raw(0xc3, 1), Buffer.alloc(8), 'single'),
      literal('{"type":'),
      byUrl(`${allowed}../private/event.avsc`),
      byUrl(`${allowed}moved`),
    ])
    expect(names(rows)).toEqual([
      ...['single', 'literal', 'url'].map((name) => [name, fingerprint]),
      ['wrong id', `${wrongId}`],
      ['lost id', '404'],
    ])
    const missing = [/schemas\.files/, /not JSON/, /allowedUrls/, /allowedUrls/]
    expect(causes).toEqual(missing.map(({ source }) => expect.stringMatching(`MISSING_SCHEMA.*${source}`)))
    expect(lake.registry.requests.filter(({ path }) => path.includes('private'))).toEqual([])
  })

  it('reads bare datums with a configured schema, and needs no registry', async () => {
    const lake = await createLake({ config: { schemaRegistry: undefined } })
    lake.json.datasets[0].parser = { type: 'avro', writerSchema: lake.file('event.avsc', EVENT) }
    expect((await land(lake, [body(''), body('bare')])).fields).toEqual([{ name: '' }, { name: 'bare' }])
  })
})

describeWithPython('the added columns', () => {
  it('hold the position, a string key and the headers in order, also for a tombstone', async () => {
    const lake = await createLake({ dataset: { key: 'string', headers: true } })
    const event = rawWriter(lake, EVENT)
    const headers = [header('b', 'hi'), header('a', null), header('b', '')]
    const { rows, causes } = await land(lake, [
      { key: Buffer.from('gone'), value: null, timestamp: -5 },
      { key: raw(0xff), value: event('bad key'), headers },
      { key: Buffer.from('é'), value: event('a'), headers, timestamp: 1643631507020 },
      { key: raw(), value: event('b'), timestamp: null },
    ])
    const source = {
      _topic: 'events',
      _partition: 0,
      _epoch: 0,
      _headers: [],
      _schema_id: `${event.id}`,
      _tombstone: false,
    }
    const _headers = [
      { key: 'b', value: 'aGk=' },
      { key: 'a', value: null },
      { key: 'b', value: '' },
    ]
    expect(rows).toEqual([
      { ...source, name: null, _offset: '0', _key: 'gone', _timestamp: '-5000', _schema_id: null, _tombstone: true },
      { ...source, name: 'a', _offset: '2', _key: 'é', _timestamp: '1643631507020000', _headers },
      { ...source, name: 'b', _offset: '3', _key: '', _timestamp: null },
    ])
    expect(causes).toEqual(['1 MALFORMED_BODY _key: the key is not valid UTF-8'])
  })

  it('follow an Avro key as it gains fields, and name it when it is bad', async () => {
    const lake = await createLake({ dataset: { key: 'avro' } })
    const value = rawWriter(lake, EVENT)('a')
    const v1 = rawWriter(lake, record('Key', { id: 'long' }), 'events-key')
    const v2 = rawWriter(lake, record('Key', { id: 'long', shop: 'string' }), 'events-key')
    const keys = [null, v1(1), v2(2, 's'), v2(3), Buffer.from('plain'), null]
    const { rows, causes } = await land(lake, [...keys.map((key) => ({ key, value })), { key: v1(4), value: null }])
    expect(rows.map(({ _key }) => _key)).toEqual([
      null,
      { id: '1', shop: null },
      { id: '2', shop: 's' },
      null,
      { id: '4', shop: null },
    ])
    expect(causes).toEqual([
      '3 MALFORMED_BODY _key.shop: string runs past the end of the event',
      expect.stringMatching(/^4 MISSING_SCHEMA _key: the key starts with an unknown magic byte/),
    ])
  })

  it('keep a field named _key out of the key column, also once keys are left out', async () => {
    const lake = await createLake()
    const write = lake.writer(record('Document', { _key: 'bytes' }))
    await land(lake, [{ key: Buffer.from('k'), value: write({ _key: Buffer.from('a') }) }])
    lake.json.datasets[0].key = 'none'
    const { rows } = await land(lake, [{ key: Buffer.from('k'), value: write({ _key: Buffer.from('a') }) }, null])
    expect(rows.map(({ _key, _key_2 }) => [_key !== null, _key_2])).toEqual([
      [true, expect.anything()],
      [false, rows[0]._key_2],
      [false, null],
    ])
  })

  it('leave out keys and tombstones if asked to', async () => {
    const lake = await createLake({ dataset: { key: 'none', tombstones: 'skip' } })
    const { rows, letters } = await land(lake, [null, { key: raw(1), value: rawWriter(lake, EVENT)('a') }, null])
    expect([rows.map(({ _offset }) => _offset), '_key' in rows[0], letters]).toEqual([['1'], false, []])
  })
})
