import { expect, it } from 'vitest'
import { SluiceError } from '../../../src/core/errors.ts'
import { setOffsets } from '../../../src/index.ts'
import { array, record } from '../../formats/avro/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { ANN, eraseNow, PERSON, people, preview, startDaemon } from './helpers.ts'

const saying = (text) => [{ reason: expect.stringContaining(text) }]
const DOWN = { partitions: () => Promise.reject(new SluiceError('SOURCE_FAILED', 'no broker answers')) }

async function landed(dataset = {}) {
  const lake = await createLake({ dataset: { maintenance: false, ...dataset } })
  lake.send(people(4).map(lake.writer(PERSON)))
  await lake.catchUp()
  return lake
}

it('is not complete while events are unread', async () => {
  const lake = await landed()
  lake.send(people(2, 4).map(lake.writer(PERSON)))
  expect(await preview(lake)).toMatchObject({ datasets: [{ unread: 2 }], remaining: [] })
  expect(await eraseNow(lake)).toMatchObject({
    datasets: [{ tables: [{ rows: 1 }] }],
    remaining: [{ reason: expect.stringContaining('2 offsets'), remedy: 'sluice run --until-caught-up' }],
  })
  await lake.catchUp()
  expect(await eraseNow(lake)).toMatchObject({ datasets: [{ tables: [{ rows: 1 }] }], remaining: [] })
})

it.each(['in a gap', 'before the start'])(
  'refuses a rewind over offsets %s, which it has not searched',
  async (where) => {
    const lake = await (where === 'in a gap' ? landed() : createLake())
    const move = (to, more?) => setOffsets(lake.config(), { broker: lake.source, to, apply: true, ...more })
    lake.send(people(2, 4).map(lake.writer(PERSON)))
    const [{ to }] = (await move('latest')).datasets[0].moves
    lake.send(people(2, 8).map(lake.writer(PERSON)))
    await lake.catchUp()
    expect((await eraseNow(lake)).remaining).toEqual([])

    await expect(move('earliest')).rejects.toThrow(`offsets ${to - 2}-${to - 1} of events/0 have never been read`)
    await move({ offset: Number(to) })
    await move('earliest', { allowUnsearched: true })
    await lake.catchUp()
    expect(await eraseNow(lake)).toMatchObject({ datasets: [{ tables: [{ rows: 1 }] }], remaining: [] })
  },
)

it('names a letter that it cannot judge, though its bytes lack the value', async () => {
  const lake = await landed()
  lake.send([Buffer.from('no frame')])
  await lake.catchUp()
  expect((await eraseNow(lake)).remaining).toMatchObject([{ remedy: 'sluice dlq purge --dataset events events/0/4' }])
})

it('waits for an event whose timestamp is yet to come', async () => {
  const lake = await landed({ batch: { maxAge: '1s' } })
  await startDaemon(lake)
  lake.send([{ value: lake.writer(PERSON)({ id: 9, email: ANN }), timestamp: Date.now() + 3_600_000 }])
  expect(await eraseNow(lake)).toMatchObject({ datasets: [{ tables: [{ rows: 2 }] }], remaining: [] })
})

it('is not complete without Kafka, unless the dataset reads no topic', async () => {
  const lake = await landed()
  expect(await eraseNow(lake, undefined, { broker: DOWN })).toMatchObject({
    datasets: [{ tables: [{ rows: 1 }], unread: null }],
    remaining: saying('no broker answers'),
  })
  expect((await eraseNow(lake, undefined, { broker: undefined })).remaining).toMatchObject(saying('has no kafka'))
  lake.json.datasets[0].topics = []
  for (const broker of [DOWN, undefined]) expect((await eraseNow(lake, undefined, { broker })).remaining).toEqual([])
})

it.each([{}, { current: { name: 'people', changes: 'upsert' } }])(
  'is not complete while a key holds the value: %j',
  async (dataset) => {
    const lake = await createLake({ dataset: { key: 'string', maintenance: false, ...dataset } })
    const event = (key, email) => ({ key: Buffer.from(key), value: email && lake.writer(PERSON)({ id: 1, email }) })
    lake.send([event('bob', 'bob@x.org'), event(ANN, 'moved@x.org'), event(ANN, null)])
    await lake.catchUp()
    expect((await eraseNow(lake)).remaining).toMatchObject(saying('a condition on _key'))
    expect((await eraseNow(lake, { email: ANN, _key: ANN })).remaining).toEqual([])
  },
)

it("is not complete while a letter's key holds the value", async () => {
  const lake = await landed({ key: 'string' })
  const misfit = lake.writer(record('Person', { id: array('int'), email: 'string' }))
  lake.send([{ key: Buffer.from(ANN), value: misfit({ id: [], email: 'moved@x.org' }) }])
  await lake.catchUp()
  expect((await eraseNow(lake)).remaining).toMatchObject(saying('the key of 1 letter'))
  expect(await eraseNow(lake, { _key: ANN })).toMatchObject({ datasets: [{ letters: 1 }], remaining: [] })
})

it("takes neither another thing's number nor a part of --match-all for the person's key", async () => {
  const lake = await createLake({ dataset: { key: 'string', maintenance: false } })
  const write = lake.writer(record('Order', { id: 'long', customer: 'long', shop: 'string' }))
  const order = (id, customer) => ({ key: Buffer.from(`${id}`), value: write({ id, customer, shop: 'north' }) })
  const tombstone = (key) => ({ key: Buffer.from(key), value: null })
  lake.send([order(1, 42), order(42, 7), tombstone('42'), tombstone('north')])
  await lake.catchUp()
  expect((await preview(lake, { customer: '42' })).remaining).toEqual([])
  expect((await preview(lake, { shop: 'north', customer: '7' }, { matchAll: true })).remaining).toEqual([])
  expect((await preview(lake, { id: '42' })).remaining).toMatchObject(saying('the key of 1 row'))
})
