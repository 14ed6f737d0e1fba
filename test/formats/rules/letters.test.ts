import { expect, it } from 'vitest'
import { ask, consoleFor } from '../../console/helpers.ts'
import { map, record } from '../avro/helpers.ts'
import { proto3, protoWriter } from '../protobuf/helpers.ts'
import { ruledLake } from './helpers.ts'

it('hides ruled values from all that shows a letter, but not from an export', async () => {
  const fields = { email: 'hash', tags: 'drop', _key: 'hash', '_headers.user': 'drop' }
  const lake = await ruledLake({ fields, headers: true })
  const user = (name) => lake.writer(record('User', { n: 'long', city: 'string', [name]: 'string', tags: map('int') }))
  const value = { n: 41, city: 'Oslo', email: 'secret-1', contact: 'secret-2', tags: { 'secret-3': 1 } }
  const headers = [
    { key: 'user', value: Buffer.from('secret-4') },
    { key: 'trace', value: Buffer.from('t1') },
  ]
  const good = user('email')(value)
  // The city's length now takes in the email.
  const runsOn = Buffer.from(good).fill(26, 6, 7)
  lake.send([
    good,
    ...[user('contact')(value), runsOn].map((value) => ({ value, key: Buffer.from('secret-5'), headers })),
  ])
  await lake.catchUp()

  const shown = await Promise.all(['events/0/1', 'events/0/2'].map((id) => lake.dlqJson(`show ${id}`)))
  expect(shown.map(({ decoded }) => decoded.fields.slice(0, 4).map(({ path, value }) => `${path} ${value}`))).toEqual([
    ['n 41', 'city "Oslo"', 'contact (hidden)', 'tags… (hidden)'],
    expect.arrayContaining(['n 41', 'city (hidden)']),
  ])
  const url = await consoleFor(lake)
  const pages = ['parts/list', 'letter?id=events/0/1', 'letter?id=events/0/2'].map((page) => ask(url + page))
  const printed = ['show events/0/1', 'list --json'].map((words) => lake.dlq(words))
  const texts = [
    JSON.stringify(shown),
    ...(await Promise.all(pages)).map(({ body }) => body),
    ...(await Promise.all(printed)).map(({ out }) => out),
  ]
  for (const text of texts) {
    expect(text).toMatch(/events\/0\/[12]/)
    // As text, hex and base64.
    expect(text).not.toMatch(/secret|73 ?65 ?63 ?72|c2VjcmV0|NlY3Jld|zZWNyZX/)
  }
  expect(texts[2]).toContain('Oslo')
  expect(texts[4]).toContain('trace: "t1"')
  expect((await lake.dlq('export')).out).toContain(runsOn.toString('base64'))
})

it('hides headers that do not land, as nobody had a reason to give them rules', async () => {
  const lake = await ruledLake({ fields: { email: 'drop', _key: 'drop' } })
  lake.send([{ value: Buffer.from('?'), headers: [{ key: 'user', value: Buffer.from('secret') }] }])
  await lake.catchUp()
  const { out } = await lake.dlq('show events/0/0')
  expect(out).toContain('user')
  expect(out).not.toContain('secret')
})

it('lets only an export, a replay and a purge search what is hidden', async () => {
  const lake = await ruledLake({ key: 'string', fields: { email: 'hash' } })
  const good = lake.writer(record('User', { email: 'string', n: 'long' }))({ email: 'secret', n: 1 })
  lake.send([good, { key: Buffer.from('k1'), value: good.subarray(0, -1) }])
  await lake.catchUp()
  const refusal = "the field rules of events hide its letters' contents; search with sluice dlq export"
  for (const command of ['summary', 'list', 'show', 'show events/0/1'])
    expect(await lake.dlq(`${command} --contains secr`)).toMatchObject({
      status: 2,
      err: expect.stringContaining(refusal),
    })
  const url = await consoleFor(lake)
  for (const page of ['parts/list?contains=secr', 'parts/list?contains=none', 'letter?id=events/0/1&contains=secr'])
    expect(await ask(url + page)).toMatchObject({
      status: 400,
      body: expect.stringContaining('Contains: the field rules'),
    })
  expect((await lake.dlq('export --contains secr')).out).toContain('events/0/1')
  for (const command of ['replay', 'purge'])
    expect((await lake.dlq(`${command} --contains secr`)).out).toMatch(/1 letter/)

  expect((await lake.dlq('list --key k1')).out).toContain('events/0/1')
  lake.json.datasets[0].fields._key = 'hash'
  expect((await lake.dlq('list --key k1')).err).toContain("hide its letters' keys")
})

it("follows a renamed field by its record's own table", async () => {
  const lake = await ruledLake({ name: 'by/{record}', fields: { 'email?': 'hash' } })
  const write = (fields) => protoWriter(lake, proto3(`message User { ${fields} }`))
  lake.send([
    write('int32 n = 1; string email = 2;')({ 1: 1, 2: 'a' }),
    write('string n = 1; string contact = 2;')({ 1: 'x', 2: 'secret-' }),
  ])
  await lake.catchUp()
  expect((await lake.dlqJson('show')).decoded.fields).toMatchObject([
    { path: 'n', value: '"x"' },
    { path: 'contact', value: '(hidden)' },
  ])
})
