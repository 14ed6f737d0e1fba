import { expect, it } from 'vitest'
import { TestSink } from '../../../src/index.ts'
import { dlqLake, lost } from '../../operations/letters/helpers.ts'
import { framed } from '../../support/lake.ts'
import { array, body, decimal, double, enumOf, float, map, raw, record } from '../avro/helpers.ts'
import { hashOf, KEY } from '../rules/helpers.ts'

const USER = record('User', { id: 'string', email: 'string' })
const rules = { fields: { email: 'hash' as const }, hashKey: KEY }
const lines = async (sink) => (await sink.rows()).map(({ id, email, _schema_id }) => `${id} ${email} ${_schema_id}`)

function tidy(event, { decode }) {
  const { schema, value } = decode(event)
  return value.id === 'bot' ? { skip: true } : { schema, value: { ...value, email: value.email.toLowerCase() } }
}

function swallowing(event, tools) {
  try {
    return tidy(event, tools)
  } catch (error) {
    if (error.code) throw error
    return { skip: true }
  }
}

it.each([
  ['plain', tidy],
  ['async', async (event, tools) => tidy(event, await tools)],
  ['error-swallowing', swallowing],
])("lets a %s parser decode, change and skip events, under the dataset's rules", async (_, parse) => {
  const sink = new TestSink({ parser: () => ({ parse }), ...rules })
  const [first, second] = [sink.writer(USER), sink.writer(USER)]
  const ann = { id: 'a', email: 'Ann@Example.com' }
  sink.send(first(ann), first({ ...ann, id: 'bot' }), second(ann), first(ann).subarray(0, -1), framed(9, raw(0)))
  expect(await sink.commit()).toMatchObject({ outcome: 'committed' })
  expect(await lines(sink)).toEqual([1, 2].map((id) => `a ${hashOf('ann@example.com')} ${id}`))
  expect((await sink.letters()).map(({ cause }) => cause)).toMatchObject([
    { code: 'MALFORMED_BODY', path: 'email', schemaId: '1', byte: 7 },
    { kind: 'unknown-schema-id' },
  ])
  expect(await sink.position()).toMatchObject({ next: 5, skipped: 1, letters: 2 })
})

it('gives values that lose nothing on their way back, and decodes keys', async () => {
  const schema = record('All', {
    longs: array('long'),
    reals: record('Reals', { f: 'float', d: 'double' }),
    either: array(['null', 'int', 'long']),
    maybe: ['null', map(map('boolean'))],
    price: decimal(5, 2),
    kind: enumOf('AB'),
  })
  const bytes = body(
    2,
    2n ** 63n - 1n,
    -5,
    0,
    float(0.1),
    double(-0),
    3,
    0,
    1,
    7,
    2,
    7,
    0,
    1,
    1,
    'map',
    1,
    '__proto__',
    raw(1),
    0,
    0,
    1,
    raw(5),
    1,
  )
  const seen = []
  const parse = (event, { decode }) => {
    const decoded = decode(event)
    seen.push([decoded.schema, decoded.value, decode(event, 'key')?.value])
    return decoded
  }
  const sinks = [new TestSink({ parser: () => ({ parse }) }), new TestSink()]
  for (const sink of sinks) {
    sink.writer(schema)
    sink.send({ value: framed(1, bytes), key: sink.writer('"string"')('k'), timestamp: 0 })
    await sink.commit()
  }
  expect(await sinks[0].rows()).toEqual([(await sinks[1].rows())[0] ?? 'a row'])
  expect(seen.at(-1)).toMatchObject([
    { id: '1', name: 'All' },
    { longs: [2n ** 63n - 1n, -5], either: [null, { int: 7 }, { long: 7 }], price: raw(5), kind: 'B' },
    'k',
  ])
})

it('lets a transform return a value of any schema, skip a letter, or fail to decode one', async () => {
  const sink = new TestSink({ schema: USER, ...rules })
  const wrong = sink.writer(record('User', { id: 'string', email: 'int' }))
  sink.send(...['a', 'bot', 'misfit'].map((id) => wrong({ id, email: 7 })), framed(9, raw(0)))
  await sink.commit()
  const report = await sink.replay((event, _, { decode }) => {
    const { id, email } = decode(event).value
    if (id === 'bot') return { skip: true }
    return { schema: USER, value: { id, email: id === 'misfit' ? email : `${email}@example.com` } }
  })
  expect(report).toMatchObject({ matched: 4, landed: 1, skipped: 1, failed: 2 })
  expect(report.failures.map(({ code }) => code).sort()).toEqual(['MISSING_SCHEMA', 'SCHEMA_MISMATCH'])
  expect(await sink.rows()).toMatchObject([{ id: 'a', email: hashOf('7@example.com'), _offset: 0n }])
  expect(await sink.letters()).toHaveLength(2)
})

it('has a transform decode by --writer-schema, and the audit count what it skips', async () => {
  const lake = await dlqLake()
  lake.send([lost('a'), lost('bot')])
  await lake.catchUp()
  lake.restoreSchema()
  lake.json.datasets[0].schemaOverrides = {}
  lake.file(
    'mend.mjs',
    `export default (event, cause, { decode }) => {
      const { schema, value } = decode(event)
      return value.id === 'bot' ? { skip: true } : { schema, value: { ...value, id: 'b' } }
    }`,
  )
  const report = await lake.dlqJson('replay --yes --transform mend.mjs --writer-schema rec.avsc')
  expect([report, await lake.ids()]).toMatchObject([{ landed: 1, skipped: 1 }, ['b']])
  expect((await lake.audit()).partitions[0].epochs).toMatchObject([{ rows: 1, letters: 0, skipped: 1 }])
})
