import { expect, it } from 'vitest'
import { acceptRules, expire } from '../../../src/index.ts'
import { CURRENT, keptLake } from './helpers.ts'

const BY_FIELD = { key: 'decoded', current: { ...CURRENT, keyFields: 'id' } }

/** Its keys are Avro strings, which are just the value of `id`. */
async function hashingLake(dataset) {
  const lake = await keptLake({ dataset: { hashKey: 'one', ...dataset } })
  const key = lake.writer({ type: 'string' }, 'events-key')
  return Object.assign(lake, {
    land(numbers, timestamp = Date.now()) {
      lake.send(lake.changes(numbers).map((each) => ({ ...each, timestamp, key: key(String(each.key)) })))
      return lake.catchUp()
    },
  })
}

it('deletes the row of a hashed field by a key that is just its value', async () => {
  const lake = await hashingLake({ ...BY_FIELD, fields: { id: 'hash', _key: 'hash' } })
  await lake.land({ ann: 1, bob: 2 })
  await lake.land({ ann: null })
  expect(Object.values(await lake.now())).toEqual([2])
})

it.each([
  ['a new hash of the key', { key: 'decoded' }, { fields: { _key: 'hash' } }],
  ['a new hash of its field', BY_FIELD, { fields: { id: 'hash', _key: 'hash' } }],
  ['the end of a hash', { key: 'decoded', fields: { _key: 'hash' } }, { fields: {} }],
  ['another hashKey', { key: 'decoded', fields: { _key: 'hash' } }, { hashKey: 'two' }],
])('refuses %s, after which one key would look like two', async (_, before, after) => {
  const lake = await hashingLake(before)
  await lake.land({ ann: 1 })
  Object.assign(lake.json.datasets[0], after)
  const refusal = 'would take one key for two'
  await expect(acceptRules(lake.config(), { apply: true })).rejects.toThrow(refusal)
  await lake.land({ ann: 2 }).catch(() => {})
  expect(Object.values(await lake.now())).toEqual([1])
  expect((await lake.status()).datasets[0]).toMatchObject({
    state: 'parked',
    hold: { reason: expect.stringContaining(refusal) },
  })
})

it('refuses it also once the rows have expired from the log, as the current table keeps them', async () => {
  const lake = await hashingLake({ key: 'decoded', expireAfter: '1h' })
  await lake.land({ ann: 1 }, Date.now() - 2 * 3_600_000)
  await expire(lake.config(), { apply: true })
  expect((await lake.table()).files.size).toBe(0)
  lake.json.datasets[0].fields = { _key: 'hash' }
  await expect(lake.land({ ann: 2 })).rejects.toThrow('would take one key for two')
})

it('takes a new hash of another field', async () => {
  const lake = await hashingLake({ key: 'decoded' })
  await lake.land({ ann: 1 })
  lake.json.datasets[0].fields = { id: 'hash' }
  await lake.land({ ann: 2 })
  expect(Object.values(await lake.now())).toEqual([2])
})
