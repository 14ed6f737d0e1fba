import { describe, expect, it } from 'vitest'
import { audit, replayLetters, showLetter } from '../../../src/index.ts'
import { CONVERTERS, change, converterFor, envelopeOf, keyOf } from '../../support/change-events.ts'
import { createLake } from '../../support/lake.ts'

const ROW = { id: 'int32?', region: 'string?', version: 'int64?' }

async function lakeWith(converter, current, dataset = {}) {
  const parser = converter.endsWith('json') ? 'json' : 'avro'
  const lake = await createLake({
    dataset: { key: 'decoded', parser, current: { name: 'now', ...current }, ...dataset },
  })
  const write = converterFor(lake, converter)
  const key = write('events-key', keyOf({ id: 'int32' }))
  return Object.assign(lake, { write, key: (id) => key({ id }) })
}

/** Each event comes with the kind and the path of its letter, or with nothing if it is to land. */
async function expectFates(lake, events: [key: Buffer | null, value: Buffer | null, fate?: string][]) {
  lake.send(events.map(([key, value]) => ({ key, value })))
  await lake.catchUp()
  const fates = events.flatMap(([, , fate], offset) => (fate ? `${offset} ${fate}` : []))
  expect((await lake.letters()).map(({ offset, cause }) => `${offset} ${cause.kind} ${cause.path}`)).toEqual(fates)
  expect(await audit(lake.config())).toMatchObject({ datasets: [{ ok: true }] })
}

describe.each(CONVERTERS)('in %s, a dataset with a current table', (converter) => {
  it('makes letters of upserts without a key or an order', async () => {
    const lake = await lakeWith(converter, { changes: 'upsert', orderBy: 'version' })
    const row = lake.write('events-value', { name: 'Row', fields: ROW })
    await expectFates(lake, [
      [null, row({ id: 1, version: 1 }), 'no-key _key'],
      [lake.key(1), row({ id: 1 }), 'no-order version'],
      [lake.key(0), row({ id: 0, version: 0 })],
      [null, row({ id: 1, version: 1 }), 'no-key _key'],
      [lake.key(1), row({ id: 1 }), 'no-order version'],
      [null, null, 'no-key _key'],
      [lake.key(1), null],
    ])
  })

  it('needs all of keyFields in a row, and in the key of a tombstone', async () => {
    const lake = await lakeWith(converter, { changes: 'upsert', keyFields: ['region', 'id'] })
    const row = lake.write('events-value', { name: 'Row', fields: ROW })
    const whole = lake.write('events-key', keyOf({ id: 'int32', region: 'string?' }))
    await expectFates(lake, [
      [null, row({ id: 1, region: '' })],
      [null, row({ id: 1 }), 'no-key region'],
      [null, row({ region: 'eu' }), 'no-key id'],
      [lake.key(1), null, 'no-key _key.region'],
      [whole({ id: 1, region: 'eu' }), null],
      [whole({ id: 1 }), null, 'no-key _key.region'],
    ])
  })

  it("makes letters of Debezium's changes that could be applied only by a guess", async () => {
    const lake = await lakeWith(converter, { changes: 'debezium' })
    const envelope = lake.write('events-value', envelopeOf(ROW))
    const [key, row] = [lake.key(1), { id: 1, region: 'eu', version: 1 }]
    await expectFates(lake, [
      [null, envelope(change('t', null, { lsn: 1 }))],
      [key, envelope(change('c', null, { lsn: 2 })), 'no-row after'],
      [key, envelope(change('c', row, { lsn: 3 }))],
      [key, envelope(change('r', row, { lsn: null }))],
      [key, envelope(change('r', null, { lsn: 4 })), 'no-row after'],
      [key, envelope(change('u', null, { lsn: 5 }, row)), 'no-row after'],
      [key, envelope(change('u', row, { lsn: null })), 'no-order source.lsn'],
      [null, envelope(change('u', row, { lsn: 6 })), 'no-key _key'],
      [key, envelope(change('cc', row, { lsn: 7 })), 'unknown-op op'],
      [null, envelope(change('d', null, { lsn: 8 }, row)), 'no-key _key'],
      [key, envelope(change('d', null, { lsn: 9 }, row))],
      [key, null],
      [null, null],
      [null, envelope(change('m', null, { lsn: 10 }))],
      [null, envelope(change('t', null, { lsn: null })), 'no-order source.lsn'],
    ])
  })

  it('makes letters of plain rows where envelopes are due', async () => {
    const lake = await lakeWith(converter, { changes: 'debezium' })
    const row = lake.write('events-value', { name: 'Row', fields: ROW })
    await expectFates(lake, [[lake.key(1), row({ id: 1 }), 'no-envelope op']])
    expect((await showLetter(lake.config(), 'events/0/0')).remedy.advice).toContain('"upsert"')
  })
})

describe('a dataset with a current table', () => {
  it("takes MySQL's position, and a delete's keyFields from before", async () => {
    const lake = await lakeWith('avro', { changes: 'debezium', keyFields: 'region' })
    const envelope = lake.write('events-value', envelopeOf(ROW, 'mysql'))
    const at = { file: 'bin.000001', pos: 4, row: 0 }
    await expectFates(lake, [
      [null, envelope(change('c', { region: 'eu' }, at))],
      [null, envelope(change('c', { id: 1 }, at)), 'no-key after.region'],
      [null, envelope(change('d', null, at, { region: 'eu' }))],
      [lake.key(1), envelope(change('d', null, at, { id: 1 })), 'no-key _key.region'],
    ])
  })

  it("takes no delete's field from a key that is kept as bytes", async () => {
    const lake = await lakeWith('avro', { changes: 'debezium', keyFields: 'region' }, { key: 'bytes' })
    const envelope = lake.write('events-value', envelopeOf(ROW))
    await expectFates(lake, [
      [lake.key(1), envelope(change('c', { region: 'eu' }, { lsn: 1 }))],
      [lake.key(1), envelope(change('d', null, { lsn: 2 })), 'no-key _key.region'],
      [lake.key(1), envelope(change('d', null, { lsn: 3 }, { region: 'eu' }))],
    ])
    expect((await lake.at().current.open()).files.size).toBe(0)
  })

  it('sees a row whose first field is an array, and none in the text of a document', async () => {
    const lake = await lakeWith('json', { changes: 'debezium' })
    const json = (after) => Buffer.from(JSON.stringify({ after, op: 'c', source: { connector: 'other' } }))
    await expectFates(lake, [
      [lake.key(1), json('{"_id":1}'), 'no-row after'],
      [lake.key(1), json({ tags: ['a', 'b'] })],
      [lake.key(1), json(null), 'no-row after'],
      [lake.key(1), json({ tags: [] })],
      [lake.key(1), json({})],
    ])
  })

  it('skips what a rule skips, key or no key, and adds no column for a letter', async () => {
    const skip = [{ field: 'region', equals: 'test' }]
    const lake = await lakeWith('avro', { changes: 'upsert' }, { skip })
    const row = lake.write('events-value', { name: 'Row', fields: ROW })
    const wider = lake.write('other', { name: 'Row', fields: { ...ROW, extra: 'string?' } })
    await expectFates(lake, [
      [lake.key(1), row({ id: 1 })],
      [null, row({ region: 'test' })],
      [null, wider({ id: 2 }), 'no-key _key'],
    ])
    expect((await lake.table()).schema.fields.map(({ name }) => name)).not.toContain('extra')
  })

  it('refuses the same at a replay, until a transform gives the key', async () => {
    const lake = await lakeWith('avro', { changes: 'upsert' })
    const row = lake.write('events-value', { name: 'Row', fields: ROW })
    await expectFates(lake, [
      [null, row({ id: 1 }), 'no-key _key'],
      [Buffer.from('plain'), row({ id: 2 }), 'unknown-framing _key'],
    ])
    for (const id of ['events/0/0', 'events/0/1'])
      expect((await showLetter(lake.config(), id)).remedy.preparation).toContain('({ ...event, key })')
    const replay = (transform?) => replayLetters(lake.config(), { transform, apply: true })
    expect(await replay()).toMatchObject({ landed: 0, failed: 2 })
    expect(await replay('builtin:drop-key')).toMatchObject({ landed: 0, failed: 2 })
    expect(await replay(({ offset }) => ({ key: lake.key(Number(offset)) }))).toMatchObject({ landed: 2, failed: 0 })
  })

  it.each(['avro', 'protobuf', 'json-schema', 'connect-json'])(
    'parks on keys of %s, kept as bytes',
    async (converter) => {
      const lake = await lakeWith(converter, { changes: 'upsert' }, { key: 'bytes' })
      lake.send([{ key: lake.key(1), value: lake.write('events-value', { name: 'Row', fields: ROW })({ id: 1 }) }])
      await expect(lake.catchUp()).rejects.toThrow('Set the dataset\'s key to "decoded"')
      expect([(await lake.table()).files.size, await lake.letters()]).toEqual([0, []])
    },
  )

  it('takes numbers for keys, though they start like a schema id', async () => {
    const lake = await createLake({ dataset: { current: { name: 'now', changes: 'upsert' } } })
    const [, value] = [lake.writer({ type: 'long' }, 'other'), lake.writer({ type: 'record', name: 'Row', fields: [] })]
    await expectFates(lake, [[Buffer.from('0000000001808001', 'hex'), value({})]])
    await expectFates(lake, [[Buffer.from('000000000100000000000002', 'hex'), value({})]])
  })
})
