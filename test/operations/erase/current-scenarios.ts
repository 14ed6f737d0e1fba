import { expect, it } from 'vitest'
import { array, record } from '../../formats/avro/helpers.ts'
import { change, converterFor, envelopeOf, keyOf } from '../../support/change-events.ts'
import { ANN, eraseNow, expectAudited, idsIn, PERSON, preview, TRACE, tracesOf } from './helpers.ts'

/** What else the person's events hold, and no condition names. */
export const PERSONAL = [TRACE, 'zz-later', 'zz-key']

/** Ann has changed her address, so only an earlier version of her key matches. Her other key has been deleted. */
export async function upsertLake(createLake, current = {}) {
  const dataset = { key: 'string', maintenance: false, current: { name: 'people', changes: 'upsert', ...current } }
  const lake = await createLake({ dataset })
  const person = lake.writer(PERSON)
  const event = (key, id, email) => ({ key: Buffer.from(key), value: email && person({ id, email }) })
  const others = Array.from({ length: 8 }, (_, id) => event(`key-${id}`, id, `p${id}@x.org`))
  lake.send([...others, event('zz-key-1', 10, ANN), event('zz-key-2', 11, ANN)])
  await lake.catchUp()
  const misfit = lake.writer(record('Person', { id: array('int'), email: 'string' }))
  lake.send([
    event('zz-key-1', 10, 'zz-later@example.com'),
    event('zz-key-2', 11, null),
    event('key-0', 20, 'moved@x.org'),
    { key: Buffer.from('zz-key-1'), value: misfit({ id: [], email: 'zz-later@example.com' }) },
  ])
  await lake.catchUp()
  return lake
}

export const CURRENT_IDS = [1, 2, 3, 4, 5, 6, 7, 20]

export function currentScenarios(createLake, reader: string, converter) {
  it('takes every version of a matching key from the log, the letters and the current table', async () => {
    const lake = await upsertLake(createLake)
    expect([...(await lake.table('people')).files.values()].some(({ deletedRows }) => deletedRows > 0)).toBe(true)
    const found = {
      keys: 2,
      letters: 1,
      tables: [
        { table: 'events', rows: 4 },
        { table: 'people', rows: 1 },
      ],
    }
    expect(await preview(lake)).toMatchObject({ datasets: [found] })
    expect(await eraseNow(lake)).toMatchObject({ datasets: [found], remaining: [] })
    expect(await tracesOf(lake, PERSONAL)).toEqual([])
    expect(await idsIn(lake, { table: 'people', reader })).toEqual(CURRENT_IDS)
    await expectAudited(lake)
  })

  it(`finds a row's field in Debezium's envelopes, from ${converter}`, async () => {
    const lake = await createLake({ dataset: { maintenance: false, current: { name: 'people', changes: 'debezium' } } })
    const writerOf = converterFor(lake, converter)
    const key = writerOf('events-key', keyOf({ id: 'int64' }))
    const value = writerOf('events-value', envelopeOf({ id: 'int64', email: 'string?' }))
    let lsn = 0
    const event = (op, id, email) => {
      const row = { id, email }
      return {
        key: key({ id }),
        value: value(op === 'd' ? change(op, null, { lsn: ++lsn }, row) : change(op, row, { lsn: ++lsn })),
      }
    }
    lake.send([event('c', 1, ANN), event('c', 2, 'bob@x.org'), event('c', 3, ANN), event('c', 4, 'cat@x.org')])
    await lake.catchUp()
    lake.send([event('u', 1, 'zz-later@example.com'), event('d', 3, null), { key: key({ id: 3 }), value: null }])
    await lake.catchUp()
    expect(await eraseNow(lake)).toMatchObject({
      remaining: [],
      datasets: [{ keys: 2, tables: [{ rows: 5 }, { rows: 1 }] }],
    })
    expect(await tracesOf(lake, PERSONAL)).toEqual([])
    lake.send([event('c', 5, 'dan@x.org')])
    await lake.catchUp()
    expect(await idsIn(lake, { table: 'people', reader })).toEqual([2, 4, 5])
    await expectAudited(lake)
  })
}
