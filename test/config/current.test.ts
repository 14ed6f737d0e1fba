import { expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'

const UPSERT = { name: 'now', changes: 'upsert' }
const DEBEZIUM = { name: 'now', changes: 'debezium' }

const parse = (dataset, ...others) =>
  parseConfig(
    { store: { url: 'lake' }, datasets: [{ name: 'log', topics: ['a', 'b'], hashKey: 'k', ...dataset }, ...others] },
    '/etc/sluice',
  ).datasets[0]

it('gives current its defaults, and takes one field for a list', () => {
  expect(parse({ current: { ...UPSERT, keyFields: 'id', orderBy: ['at', 'n'] } }).current).toEqual({
    ...UPSERT,
    keyFields: ['id'],
    orderBy: ['at', 'n'],
    deletes: 'vectors',
    keyless: 'refuse',
    expiredKeys: 'refuse',
    retention: 6 * 3_600_000,
  })
})

it.each([
  [{}, 'bytes'],
  [{ current: UPSERT }, 'bytes'],
  [{ current: DEBEZIUM }, 'decoded'],
  [{ current: { ...UPSERT, keyFields: ['id'] } }, 'decoded'],
  [{ current: { ...DEBEZIUM, keyFields: ['id'] }, key: 'none' }, 'none'],
  [{ current: { ...DEBEZIUM, keyFields: 'id' }, key: 'string', fields: { _key: 'hash' } }, 'string'],
  [{ current: { ...UPSERT, keyFields: 'id' }, fields: { id: 'hash', _key: 'hash' } }, 'decoded'],
  [{ current: { ...UPSERT, keyFields: 'id' }, fields: { id: 'hash', '_key.id': 'hash' } }, 'decoded'],
  [{ current: DEBEZIUM, tombstones: 'skip', fields: { 'after.email': 'drop', 'after.id': 'hash' } }, 'decoded'],
  [
    { current: DEBEZIUM, fields: { '*': 'drop', _key: 'keep', op: 'keep', 'source.lsn': 'keep', 'after.id': 'keep' } },
    'decoded',
  ],
])('lands the keys of %j as %s', (dataset, key) => expect(parse(dataset).key).toBe(key))

it.each([
  [{ name: '{record}', current: UPSERT }, 'current: cannot be used with {record}'],
  [{ name: '{topic}', current: UPSERT }, 'current.name: must hold {topic}'],
  [{ current: { ...UPSERT, name: 'now/{topic}' } }, 'current.name: must hold {topic}'],
  [{ current: { ...UPSERT, name: '{record}' } }, 'current.name: cannot hold {record}'],
  [{ current: { ...UPSERT, name: '../now' } }, 'current.name: must be a folder inside the store'],
  [{ current: { ...UPSERT, name: 'LOG' } }, 'current.name: "LOG" would share a folder with datasets[0]'],
  [{ current: { ...UPSERT, name: 'log/now' } }, 'would share a folder with datasets[0]'],
  [{ name: '{topic}', topics: ['a', 'a-now'], current: { ...UPSERT, name: '{topic}-now' } }, 'would share a folder'],
  [{ current: { ...UPSERT, keyFields: [] } }, 'current.keyFields: must name a field'],
  [{ current: UPSERT, tombstones: 'skip' }, 'tombstones: must be "row"'],
  [{ current: UPSERT, key: 'none' }, 'key: cannot be "none"'],
  [{ current: { ...UPSERT, keyFields: ['id', 'n'] }, key: 'string' }, 'key: must be "decoded"'],
  [{ current: { ...UPSERT, keyFields: ['id'] }, key: 'bytes' }, 'key: must be "decoded"'],
  [{ current: DEBEZIUM, key: 'bytes' }, 'key: cannot be "bytes"'],
  [{ current: UPSERT, fields: { _key: 'drop' } }, 'fields: drops _key,'],
  [{ current: UPSERT, fields: { '*': 'drop', id: 'keep' } }, 'fields: drops _key,'],
  [{ current: DEBEZIUM, fields: { '_key.tenant': 'drop' } }, 'fields: drops _key.tenant,'],
  [{ current: { ...DEBEZIUM, keyFields: ['id'] }, fields: { 'after.id': 'drop' } }, 'fields: drops after.id,'],
  [{ current: { ...DEBEZIUM, keyFields: ['id'] }, fields: { before: 'drop' } }, 'fields: drops before.id,'],
  [{ current: { ...UPSERT, keyFields: 'id' }, fields: { '_key.id': 'hash' } }, 'fields: hashes _key.id but not id,'],
  [
    { current: { ...UPSERT, keyFields: 'id' }, fields: { id: 'hash' } },
    'fields: hashes id, and a key may be just that',
  ],
  [{ current: { ...DEBEZIUM, keyFields: 'id' }, fields: { _key: 'hash' } }, 'fields: hashes _key.id but not after.id,'],
  [{ current: { ...UPSERT, orderBy: ['at'] }, fields: { at: 'hash' } }, 'fields: must keep at,'],
  [{ current: DEBEZIUM, fields: { source: 'drop' } }, 'fields: must keep source,'],
  [{ current: DEBEZIUM, fields: { 'source.lsn': 'drop' } }, 'fields: must keep source.lsn,'],
  [{ current: DEBEZIUM, fields: { source: 'drop', 'source.file': 'keep' } }, 'fields: must keep source.pos,'],
  [{ current: DEBEZIUM, fields: { op: 'drop' } }, 'fields: must keep op,'],
])('refuses %j', (dataset, message) => expect(() => parse(dataset)).toThrow(message))

it("refuses a name that is another dataset's, or another current table's", () => {
  expect(() => parse({ current: UPSERT }, { name: 'now', topics: ['c'] })).toThrow(
    'datasets[1].name: "now" would share a folder with datasets[0].current',
  )
  expect(() => parse({ current: UPSERT }, { name: 'other', topics: ['c'], current: UPSERT })).toThrow(
    'datasets[1].current.name: "now" would share a folder with datasets[0].current',
  )
})
