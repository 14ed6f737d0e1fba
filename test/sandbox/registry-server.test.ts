import { expect, it, onTestFinished } from 'vitest'
import { startRegistry } from '../../sandbox/registry.mjs'
import { FAULTS, ORDER_SCHEMA, OrderGenerator } from '../../src/cli/demo/orders.ts'
import { describeWithPython, runPython } from '../support/python.ts'

async function setUp() {
  const registry = await startRegistry()
  onTestFinished(registry.stop)
  return registry
}

it('gives one schema one id under any subject', async () => {
  const { register } = await setUp()
  expect([register('a', { type: 'int' }), register('b', '{ "type": "int" }'), register('a', '"long"')]).toEqual([
    1, 1, 2,
  ])
})

it.each([
  ['/subjects/none/versions/1', 404, 40401],
  ['/subjects/a/versions/2', 404, 40402],
  ['/schemas/ids/2', 404, 40403],
  ['/subjects/a/versions/first', 422, 42202],
  ['/subjects/a/versions', 422, 42201, { method: 'POST', body: '{"schema":"{"}' }],
  ['/elsewhere', 404, 404],
  ['/schemas/ids/2147483648', 404, 404],
  ['/schemas/guids/0f8fad5b-d9cb-469f-a165-70867728950e', 404, 404],
  ['/schemas/ids/1?subject=:.eu:a', 404, 40403],
])("answers %s with Confluent's codes", async (path, status, code, request = {}) => {
  const registry = await setUp()
  registry.register('a', '"int"')
  const response = await fetch(registry.url + path, request)
  expect([response.status, (await response.json()).error_code]).toEqual([status, code])
})

it('counts ids in each context, and tells nothing of an id but its schema', async () => {
  const { register, url } = await setUp()
  expect([register('a', '"int"'), register(':.eu:b', '"long"')]).toEqual([1, 1])
  const replies = ['', '?subject=b', '?subject=c'].map(async (query) =>
    (await fetch(`${url}/schemas/ids/1${query}`)).json(),
  )
  expect(await Promise.all(replies)).toEqual([{ schema: '"int"' }, { schema: '"long"' }, { schema: '"int"' }])
})

it('generates the same orders from the same seed', async () => {
  const registry = await setUp()
  const events = (seed) => {
    const orders = new OrderGenerator(registry, { seed })
    return [orders.good(0), ...FAULTS.map((fault) => orders.bad(fault, 0))]
  }
  expect(events(7)).toEqual(events(7))
  expect(events(7)).not.toEqual(events(8))
})

describeWithPython('with independent clients', () => {
  it("serves confluent-kafka's serializer and deserializer", async () => {
    const registry = await setUp()
    const result = await runPython(
      `
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
client = lambda: SchemaRegistryClient({'url': input})
record = lambda name, type: json.dumps({'type': 'record', 'name': name, 'fields': [{'name': 'f', 'type': type}]})
context = SerializationContext('t', MessageField.VALUE)
client().register_schema('inner', Schema(record('Inner', 'int'), 'AVRO'))
outer = Schema(record('Outer', 'Inner'), 'AVRO', [SchemaReference('Inner', 'inner', 1)])
value = AvroSerializer(client(), outer)({'f': {'f': 21}}, context)
print(json.dumps([value.hex(), AvroDeserializer(client())(value, context), client().lookup_schema('t-value', outer).version]))`,
      registry.url,
    )
    expect(result).toEqual(['00000000022a', { f: { f: 21 } }, 1])
  })

  it('generates good orders that fastavro reads, and bad ones that it does not', async () => {
    const orders = new OrderGenerator(await setUp())
    const good = Array.from({ length: 50 }, () => orders.good(1_700_000_000_000))
    const events = [...good, ...FAULTS.flatMap((fault) => [orders.bad(fault, 0), orders.bad(fault, 1)])]
    const verdicts = await runPython(
      `
import fastavro, io
def is_order(value):
    try:
        stream = io.BytesIO(value[5:])
        order = fastavro.schemaless_reader(stream, input['schema'])
        total = sum(item['price'] * item['quantity'] for item in order['items'])
        return value[:5] == bytes([0, 0, 0, 0, input['id']]) and not stream.read() and total == order['total']
    except Exception:
        return False
print(json.dumps([is_order(bytes.fromhex(value)) for value in input['values']]))`,
      { schema: ORDER_SCHEMA, id: orders.schemaId, values: events.map(({ value }) => value.toString('hex')) },
    )
    expect(verdicts).toEqual(events.map((event) => good.includes(event)))
  })
})
