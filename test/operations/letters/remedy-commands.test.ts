import avro from 'avsc'
import { describe, expect, it } from 'vitest'
import { MAX_HEADERS } from '../../../src/core/slice.ts'
import { parseSchema } from '../../../src/formats/avro/parse-schema.ts'
import { fingerprintOf } from '../../../src/formats/avro/schema.ts'
import { summarizeLetters } from '../../../src/operations/letters/summary.ts'
import { ID, REC, record } from '../../sink/helpers.ts'
import { framed } from '../../support/lake.ts'
import { bare, dlqLake, lost, paste } from './helpers.ts'

const encode = (schema, value) => avro.Type.forSchema(schema).toBuffer(value)
const WIDER = record('rec', ...REC.fields, { name: 'n', type: 'int', default: 0 })
const NUMBER_FIRST = record('rec', { name: 'n', type: 'double' }, ...REC.fields)
const withEnum = (...symbols) => record('rec', ID, { name: 'e', type: { type: 'enum', name: 'E', symbols } })
const pin = (lake, schema) => Object.assign(lake.json.datasets[0], { schema: lake.file('pinned.avsc', schema) })
const writerFile = (schema) => (lake) => lake.file('writer.avsc', schema)
/** A transform that knows what the event `a` should be. */
const mendFile = (lake) =>
  lake.file('mend.mjs', `export default (event) => ({ ...event, value: Buffer.from([${[...lake.good('a')[0]]}]) })`)

interface Case {
  /** Gives the bad event, whose id is `a`. */
  event(lake): object
  dataset?: object
  /** What the advice and the preparation ask of a person. */
  prepare?(lake): unknown
  says?: RegExp
  /** Takes the remedy's second command. */
  isOtherwise?: boolean
}

const LANDING: Record<string, Case> = {
  'a lost schema': { event: () => lost('a'), says: /schemaOverrides/, prepare: (lake) => lake.restoreSchema() },
  'an unknown fingerprint': {
    event: () =>
      Buffer.concat([Buffer.from(`c301${fingerprintOf(parseSchema(JSON.stringify(REC)))}`, 'hex'), bare('a')]),
    says: /schemas\.files/,
    prepare: (lake) => Object.assign(lake.json, { schemas: { files: [lake.file('rec.avsc', REC)] } }),
  },
  'a bare datum': { event: () => Buffer.concat([bare('a', 'with a message')]), prepare: writerFile(REC) },
  'a line break at the end': { event: (lake) => Buffer.concat([...lake.good('a'), Buffer.from('\n')]) },
  'a further field at the end': {
    event: (lake) => framed(lake.write.id, encode(WIDER, { id: 'a', msg: null, n: 5 })),
    prepare: writerFile(WIDER),
    isOtherwise: true,
  },
  'the wrong schema id': {
    event: (lake) => framed(lake.write.id, encode(NUMBER_FIRST, { n: 0.1, id: 'a', msg: null })),
    prepare: writerFile(NUMBER_FIRST),
  },
  'a field that the pinned schema lacks': {
    event: (lake) => pin(lake, REC) && lake.writer(WIDER)({ id: 'a', msg: null, n: 5 }),
    says: /unknownFields/,
    prepare: (lake) => pin(lake, WIDER),
  },
  'a field that the event lacks': {
    event: (lake) => pin(lake, record('rec', ...REC.fields, { name: 'n', type: 'int' })) && lake.good('a')[0],
    prepare: (lake) => pin(lake, WIDER),
  },
  'an unknown symbol': {
    event: (lake) => pin(lake, withEnum('X')) && lake.writer(withEnum('X', 'Y'))({ id: 'a', e: 'Y' }),
    prepare: (lake) => pin(lake, withEnum('X', 'Y')),
  },
  'a key that is not text': {
    dataset: { key: 'string' },
    event: (lake) => ({ key: Buffer.of(0xff), value: lake.good('a')[0] }),
  },
  'a key without a schema': {
    dataset: { key: 'avro' },
    event: (lake) => ({ key: Buffer.from('plain'), value: lake.good('a')[0] }),
  },
  'a value past the limit': { event: () => Buffer.alloc(65 << 20), prepare: mendFile },
  'too many headers': {
    dataset: { headers: true },
    event: (lake) => ({ value: lake.good('a')[0], headers: Array(MAX_HEADERS + 1).fill({ key: '', value: null }) }),
  },
}

/** Without their kind, these are told only what is true of their code. */
const LANDING_BY_KIND: Record<string, Case> = {
  'a type that no column takes beside the first': {
    async event(lake) {
      const write = (type) => lake.writer(record('rec', ID, { name: 'n', type }), 'other')
      lake.send([write('long')({ id: 'first', n: 1 })])
      return write({ type: 'long', logicalType: 'timestamp-millis' })({ id: 'a', n: 1 })
    },
    prepare: mendFile,
  },
  'JSON text': { event: () => Buffer.from('{"id":"a","msg":"hi"}') },
}

/** Stores causes as releases did that knew no kinds. */
const WITHOUT_KINDS = `export default ({ deadLetters }) => ({
  handle: (event, cause) => deadLetters.add(event, { ...cause, kind: undefined }),
  sync: () => deadLetters.sync(),
  close() {},
})`

async function lakeWith({ event, dataset }: Case, hasKinds = true) {
  const lake = await dlqLake({ dataset })
  if (!hasKinds) lake.json.datasets[0].failurePolicy = { module: lake.file('policy.mjs', WITHOUT_KINDS) }
  const bad = await event(lake)
  // The good event gives a table that is not pinned its columns.
  lake.send(lake.json.datasets[0].schema ? [bad] : [...lake.good('good'), bad])
  await lake.catchUp()
  const { groups } = await summarizeLetters(lake.config())
  expect(groups).toHaveLength(1)
  if (!hasKinds) expect(groups[0].kind).toBeUndefined()
  return { lake, remedy: groups[0].remedy }
}

describe.each([
  ['a new letter', { ...LANDING, ...LANDING_BY_KIND }, true],
  ['a letter without a kind', LANDING, false],
])('the remedy for %s', (_, cases, hasKinds) => {
  it.each(Object.entries(cases))('lands %s', async (_, each) => {
    const { lake, remedy } = await lakeWith(each, hasKinds)
    if (each.says) expect(remedy.advice).toMatch(each.says)
    expect(remedy.effect).toContain('only previews')
    each.prepare?.(lake)
    const { command } = each.isOtherwise ? remedy.otherwise : remedy
    if (hasKinds) expect((await paste(lake, command)).out).toContain('Of 1 letter, 1 would land')
    expect(await paste(lake, `${command} --yes`)).toMatchObject({ status: 0, out: expect.stringContaining('1 landed') })
    expect([await lake.ids(), await lake.letters()]).toEqual([expect.arrayContaining(['a']), []])
  })
})

it.each([
  ['an empty event', () => Buffer.alloc(0), 'command'],
  ['a truncated event', (lake) => lake.good('long id')[0].subarray(0, 8), 'otherwise'],
  ['another record', (lake) => lake.writer(record('other', ID), 'other')({ id: 'a' }), 'otherwise'],
])('suggests no transform for %s, and a purge that works', async (_, event, which) => {
  const { lake, remedy } = await lakeWith({ event })
  expect(remedy.command).not.toContain('--transform')
  const { command } = which === 'command' ? remedy : remedy.otherwise
  expect((await paste(lake, command)).out).toContain('1 letter would be erased')
  expect((await paste(lake, `${command} --yes`)).out).toContain('Erased 1 letter')
})

it('suggests no purge where its filter would also find letters that can land', async () => {
  const lake = await dlqLake()
  lake.send([lost('a'), lost('cut short').subarray(0, 8)])
  await lake.catchUp()
  lake.restoreSchema()
  const { failures } = await lake.dlqJson('replay')
  expect(failures).toHaveLength(1)
  expect(JSON.stringify(failures[0].remedy)).not.toContain('dlq purge')
})

describe('builtin:json', () => {
  const PRICE = { name: 'price', type: ['null', { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 }] }
  const AT = { name: 'at', type: { type: 'long', logicalType: 'timestamp-millis' }, default: 0 }

  it('lands only what it can read without loss', async () => {
    const lake = await dlqLake()
    pin(lake, record('rec', ID, PRICE, AT))
    const events = [
      { id: 'a', price: -19.99, at: '2025-01-01T01:00:00+01:00' },
      { id: 'b', price: null },
      { id: 'rounded', price: 1.005 },
      { id: 'text', price: '1.5' },
      { id: 'extra', price: 1, secret: 1 },
      { id: 'long', price: 1, at: 2 ** 60 },
    ]
    lake.send(events.map((each) => Buffer.from(JSON.stringify(each))))
    await lake.catchUp()
    expect(await lake.dlqJson('replay --yes --transform builtin:json')).toMatchObject({ landed: 2, failed: 4 })
    expect(await lake.rows()).toMatchObject([
      { id: 'a', price: '-19.99', at: String(Date.parse('2025-01-01T00:00:00Z') * 1000) },
      { id: 'b', price: null },
    ])
  })
})

it.each([
  ['null', 'null'],
  ['Object.create(null)', 'a value that has no text was thrown'],
])('reports a transform that throws %s', async (thrown, text) => {
  const { lake } = await lakeWith({ event: () => lost('a') })
  lake.file('odd.mjs', `export default () => { throw ${thrown} }`)
  const { status, err } = await lake.dlq('replay --yes --transform odd.mjs')
  expect(status).toBe(1)
  expect(err).toContain(`the transform failed on events/0/1, and no letter was changed: ${text}`)
})

it('lands the right values from a transform that answers with a thenable and one buffer', async () => {
  const lake = await dlqLake()
  lake.send(['a', 'b', 'c'].map((id) => lost(id)))
  await lake.catchUp()
  const mend = `const value = Buffer.alloc(${lost('a').length})
    export default (event) => ({ then(resolve) {
      event.value.copy(value)
      value[4] = ${lake.write.id}
      resolve({ value })
    } })`
  await lake.dlq('replay --yes --transform', [lake.file('mend.mjs', mend)])
  expect(await lake.ids()).toEqual(['a', 'b', 'c'])
})
