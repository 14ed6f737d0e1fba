import { createHmac } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { expect, it } from 'vitest'
import { purgeLetters, replayLetters } from '../../../src/index.ts'
import { letterStore } from '../../../src/letters/location.ts'
import { reviseLetters } from '../../../src/letters/revise.ts'
import { redactor } from '../../../src/operations/erase/side-files.ts'
import { array, decimal, map, record, withDefault } from '../../formats/avro/helpers.ts'
import { bytesOf, jsonLake } from '../../formats/json/helpers.ts'
import { notesFile } from '../../sources/files/helpers.ts'
import { createLake, framed } from '../../support/lake.ts'
import { ANN, eraseNow, expectAudited, PERSON, people, preview, TRACE } from './helpers.ts'

const ORDER = record('Order', {
  id: 'long',
  customer: record('Customer', { email: ['null', 'string'], token: 'bytes' }),
  items: array(record('Item', { owner: 'string' })),
  tags: map('string'),
  byShop: map(record('Account', { login: 'string' })),
  either: ['int', 'string'],
  credit: decimal(10, 2),
  day: { type: 'int', logicalType: 'date' },
})

async function orderLake() {
  const lake = await createLake({ dataset: { key: 'string', headers: true } })
  const misfit = { ...ORDER, fields: [...ORDER.fields.slice(0, -1), { name: 'day', type: array('int') }] }
  const [order, letter] = [ORDER, misfit].map((schema) => lake.writer(schema))
  const eventOf = (write, name, n, day) => ({
    key: Buffer.from(`key-${name}`),
    headers: [{ key: 'user', value: Buffer.from(name) }],
    value: write({
      id: n,
      customer: { email: `${name}@x.org`, token: Buffer.of(0xff, n) },
      items: [{ owner: 'all' }, { owner: name }],
      tags: { by: name, for: 'ann' },
      byShop: { berlin: { login: name } },
      either: name,
      credit: Buffer.of(10 * n),
      day,
    }),
  })
  const names = ['bob', 'ann', 'cat']
  lake.send([
    ...names.map((name, n) => eventOf(order, name, n, 1)),
    ...names.map((name, n) => eventOf(letter, name, n, [])),
  ])
  await lake.catchUp()
  return lake
}

const countsOf = ({ datasets: [{ tables, letters }] }) => [tables[0].rows, letters]

it('finds a value at every kind of path, in rows and in letters alike', async () => {
  const lake = await orderLake()
  const conditions = {
    id: '01',
    'customer.email': 'ann@x.org',
    'customer.token': '0xFF01',
    'items.owner': 'ann',
    'tags.by': 'ann',
    'byShop.login': 'ann',
    either: 'ann',
    credit: '0.1',
    _key: 'key-ann',
    '_headers.user': 'ann',
  }
  for (const [field, value] of Object.entries(conditions))
    expect(countsOf(await preview(lake, { [field]: value })), field).toEqual([1, 1])
  expect(await preview(lake, { 'customer.email': ['ANN@x.org', 'ann@x.org', 'ann'] })).toMatchObject({ unmet: [1, 3] })
  const two = { id: '0', 'items.owner': 'all' }
  expect(countsOf(await preview(lake, two))).toEqual([3, 3])
  expect(countsOf(await preview(lake, two, { matchAll: true }))).toEqual([1, 1])
})

it('changes nothing for a condition that could never match', async () => {
  const lake = await orderLake()
  const { version } = await lake.table()
  const refusals = [
    [{ id: '1', 'customer.emial': ANN }, 'has the field customer.emial; did you mean "customer.email"?'],
    [{ customer: ANN }, 'customer holds several values; name one of them, as in customer.email'],
    [{ id: ['1', ANN] }, 'the value of condition 2 does not fit id, which is of type long'],
    [{ day: '2020-01-01' }, 'day is a date'],
    [{ id: '' }, 'condition 1 needs a field and a value'],
  ]
  for (const [fields, message] of refusals) {
    const error = await eraseNow(lake, fields).catch((error) => error)
    expect(error).toMatchObject({ name: 'ConfigError', message: expect.stringContaining(message) })
    expect(error.message).not.toContain(TRACE)
  }
  expect((await lake.table()).version).toBe(version)
})

it('finds a field under its former name, and its value from before and after a rule hashed it', async () => {
  const lake = await createLake()
  lake.send(people(2).map(lake.writer(PERSON)))
  await lake.catchUp()
  Object.assign(lake.json.datasets[0], {
    fields: { email: 'hash', _key: 'keep' },
    hashKey: 'a key that is long enough to be taken',
  })
  const renamed = record('Person', { id: 'long', mail: withDefault('string', '', { aliases: ['email'] }) })
  const misfit = lake.writer(record('Person', { id: array('int'), email: 'string' }))
  lake.send([lake.writer(renamed)({ id: 2, mail: ANN }), misfit({ id: [], email: ANN })])
  await lake.catchUp()
  const hash = createHmac('sha256', lake.json.datasets[0].hashKey).update(ANN).digest('hex')
  expect(countsOf(await preview(lake, { email: hash }))).toEqual([1, 0])
  expect(countsOf(await eraseNow(lake, { mail: ANN }))).toEqual([2, 1])
})

it('looks into the keys that have no column', async () => {
  const lake = await jsonLake({ typeConflicts: 'keep' })
  lake.send([{ user: 7 }, { user: ANN }, { user: 8 }].map(bytesOf))
  await lake.catchUp()
  expect(countsOf(await eraseNow(lake, { user: [ANN, '8'] }))).toEqual([2, 0])
  await expect(preview(lake, { uesr: ANN })).rejects.toThrow('did you mean "user"?')
})

it('counts the letters that it cannot judge, and names those that hold a value', async () => {
  const lake = await createLake({ dataset: { key: 'string' } })
  const write = lake.writer(record('Person', { id: 'long', email: 'string', note: 'string' }))
  const ann = write({ id: 1, email: ANN, note: 'hello' })
  const unknownSchema = framed(99, ann.subarray(5))
  const renamed = lake.writer(record('Person', { id: array('int'), mail: 'string' }))({ id: [], mail: ANN })
  const tombstone = { key: Buffer.from(ANN), value: null }
  lake.send([ann, ann.subarray(0, -2), unknownSchema, Buffer.from('garbage'), renamed, tombstone])
  await lake.catchUp()

  const { datasets, remaining } = await eraseNow(lake)
  expect(datasets).toMatchObject([{ letters: 1, unjudgedLetters: 3, rowsKeyedByValue: 1 }])
  expect(remaining).toMatchObject([
    {
      reason: expect.stringMatching(/3 letters .* 2 have/),
      remedy: 'sluice dlq purge --dataset events events/0/2 events/0/4',
    },
    { reason: expect.stringContaining('a condition on _key') },
  ])
  expect((await lake.letters()).map(({ offset }) => offset)).toEqual(['2', '3', '4'])
})

it('takes the values out of attempts, ended tasks and the letter list', async () => {
  const lake = await createLake()
  lake.send([lake.writer(PERSON)({ id: 1, email: ANN }), Buffer.from('garbage')])
  await lake.catchUp()
  await replayLetters(lake.config(), { apply: true, filter: { contains: ANN } })
  const table = await lake.table()
  const failing = {
    operation: 'REPLAY',
    filter: {},
    emptyReport: { failures: [{ message: ANN }] },
    judge: async () => [],
  }
  await reviseLetters(table, letterStore(table).store, failing, { id: 'replay' })
  const hold = { fault: 'policy', code: 'POLICY_FAILED', error: `no account for "${ANN}"`, retryAt: null }
  await table.state.put('attempts/topics/events/0.json', [bytesOf({ hold, faults: {} })])
  const notes = async () => (await table.state.list('')).map(({ path }) => readFileSync(lake.statePath(path), 'utf8'))
  expect((await notes()).filter((text) => text.includes(ANN)).length).toBeGreaterThanOrEqual(3)

  await eraseNow(lake)
  expect((await notes()).join()).not.toContain(TRACE)
  expect(JSON.parse(readFileSync(lake.statePath('attempts/topics/events/0.json'), 'utf8')).hold).toEqual({
    ...hold,
    error: 'no account for "(erased)"',
  })
})

it.each([ANN, `${TRACE}.1984@example.com`])("takes %s out of a replay's report on its causes", async (email) => {
  const lake = await jsonLake()
  lake.send([bytesOf({ email: 'other' })])
  await lake.catchUp()
  lake.json.datasets[0].parser = lake.file(
    'parser.mjs',
    `export default ({ NonRecoverableEventError }) => ({
      parse({ value }) { throw new NonRecoverableEventError('MALFORMED_BODY', 'no account for ' + value) } })`,
  )
  lake.send([Buffer.from(email)])
  await lake.catchUp()
  expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ failed: 1 })
  await purgeLetters(lake.config(), { apply: true })

  expect((await eraseNow(lake, { email })).remaining).toEqual([])
  const notes = await (await lake.table()).state.list('')
  expect(notes.filter(({ path }) => readFileSync(lake.statePath(path)).includes(TRACE))).toEqual([])
})

it("keeps the other rows of an event, which are other people's", async () => {
  const lake = await createLake()
  lake.send([notesFile(0, 4), notesFile(4, 6)])
  await lake.catchUp()
  for (const id of ['2', '0']) expect(countsOf(await eraseNow(lake, { id }))).toEqual([1, 0])
  expect((await expectAudited(lake)).datasets[0].partitions[0].epochs).toMatchObject([{ rows: 4, erased: 1 }])
})

it('covers each table of a dataset by topic, and tells of events that have not landed', async () => {
  const lake = await createLake({ dataset: { name: 't_{topic}', topicPattern: '.*' } })
  const write = lake.writer(PERSON)
  const [other] = lake.source.createTopic('other')
  lake.send(people(2).map(write))
  other.append(people(6).map((each) => ({ value: write(each) })))
  await lake.catchUp()
  lake.send(people(3).map(write))
  expect((await eraseNow(lake, undefined, { dataset: 't_{topic}' })).datasets).toMatchObject([
    { dataset: 't_events', tables: [{ rows: 1 }], unread: 3 },
    { dataset: 't_other', tables: [{ rows: 2 }], unread: 0 },
  ])
})

it('names a file that it cannot search, and erases the rest', async () => {
  const lake = await createLake({ dataset: { batch: { maxEvents: 4 }, maintenance: false } })
  lake.send(people(8).map(lake.writer(PERSON)))
  await lake.catchUp()
  const [path] = (await lake.table()).files.keys()
  writeFileSync(`${lake.path()}/${path}`, 'damaged')
  const report = await eraseNow(lake)
  expect(countsOf(report)).toEqual([1, 0])
  expect(report.remaining).toMatchObject([{ reason: expect.stringContaining(`${path} of `) }])
})

it("redacts a value where a file's path has it as its partition's folder", () => {
  const redact = redactor([{ field: 'email', value: 'ann@example.com' }])
  expect(redact({ leftAlone: [{ path: 'who=ann%40example.com/part-1.parquet' }] })).toEqual({
    leftAlone: [{ path: 'who=(erased)/part-1.parquet' }],
  })
})
