import { expect, it } from 'vitest'
import { check, TestSink } from '../../../src/index.ts'
import { describeWithPython } from '../../support/python.ts'
import { pin, record } from '../avro/helpers.ts'
import { land, object, schemaWriter, typesOf } from '../json/helpers.ts'
import { hashOf, KEY, ruledLake, ruleIn, search } from './helpers.ts'

const jsonLake = (dataset) => ruledLake({ parser: 'json', compression: 'none', ...dataset })
const kinds = (letters) => letters.map(({ offset, cause }) => `${offset} ${cause.kind} ${cause.path}`)
const string = { type: 'string' }

describeWithPython('field rules on JSON', () => {
  it('hashes the text that escapes stand for, and drops a value of any kind', async () => {
    const lake = await jsonLake({ fields: { 'user.email': 'hash', blob: 'drop' } })
    const { fields, causes } = await land(lake, [
      '{"user":{"em\\u0061il":"secret\\u002d\\"é"},"blob":{"secret-key":1}}',
      { user: { email: null }, blob: ['secret-', 2] },
      { blob: 'secret-' },
    ])
    expect([fields, causes]).toEqual([
      [{ user: { email: hashOf('secret-"é') } }, { user: { email: null } }, { user: null }],
      [],
    ])
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it('lands no event before each rule has found its key, nor one that may have renamed it', async () => {
    const lake = await jsonLake({ fields: { email: 'hash', ssn: 'drop' } })
    const { fields, letters } = await land(lake, [
      { id: 1, mail: 'secret-' },
      { id: 2, email: 'a', ssn: 1 },
      { id: 3 },
      { id: 4, ssn: 1, mail: 'secret-' },
      { id: 5, ssn: 1, email: 'b', city: 'Oslo' },
      { id: 6, email: 7 },
    ])
    expect(fields.map(({ id, email }) => [id, email])).toEqual([
      ['2', hashOf('a')],
      ['3', null],
      ['5', hashOf('b')],
    ])
    expect(kinds(letters)).toEqual(['0 missing-ruled-field email', '3 ruled-field mail', '5 type-conflict email'])
    expect(await typesOf(lake)).toEqual({ id: 'long', email: 'string', city: 'string' })
  })

  it.each([
    ['hash', 'contact', true],
    ['drop', 'contact', false],
    ['hash', 'mail', true],
  ])('under %s, lands %s only beside the ruled key, until it has a rule', async (action, name, isOneBatch) => {
    const lake = await jsonLake({ fields: { email: action } })
    const events = [
      // A name like the ruled one is suspect from the first event on.
      { id: 0, city: 'Oslo', email: 'a', ...(name !== 'contact' && { [name]: 'x' }) },
      { id: 1, [name]: 'secret-1' },
      { id: 2, email: null, [name]: null, isNew: true },
      { id: 3, [name]: 'secret-2' },
      { id: 4, city: 'Rome', [name]: null, isNew: false },
      { id: 5, [name]: 'y', email: 'b' },
    ]
    if (!isOneBatch) await land(lake, events.splice(0, 3))
    const { fields, letters } = await land(lake, events)
    expect(fields.map(({ id }) => id)).toEqual(['0', '2', '4', '5'])
    expect(kinds(letters)).toEqual([1, 3].map((offset) => `${offset} ruled-field ${name}`))
    const shown = await lake.dlqJson('show')
    expect(JSON.stringify(shown)).not.toContain('secret-')
    expect(await lake.dlqJson('replay')).toMatchObject({ landed: 0 })
    lake.json.datasets[0].fields[ruleIn(shown.remedy)] = 'hash'
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 2 })
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it('follows a ruled key out of its object, which may be null or empty', async () => {
    const lake = await jsonLake({ fields: { 'users.phone': 'drop' } })
    const { letters } = await land(lake, [
      { users: [{ n: 1, phone: '1' }] },
      { users: [{ n: 2, phone: '2' }], 'main tel': 'x' },
      { users: [], 'main tel': 'x' },
      { users: null, 'main tel': 'x' },
      { users: [{ n: 3 }], 'main tel': 'secret-' },
      { users: [{ n: 4 }] },
    ])
    expect(kinds(letters)).toEqual(['4 ruled-field main tel'])
  })

  it('names the key in a remedy that works, and trusts a JSON Schema that has both keys', async () => {
    const lake = await jsonLake({ fields: { email: 'hash' } })
    const [old, wider] = [{}, { city: string }].map((more) => schemaWriter(lake, object({ email: string, ...more })))
    const { letters } = await land(lake, [old({ email: 'a' }), wider({ city: 'Oslo' }), old({ 'e mail': 'secret-' })])
    expect(kinds(letters)).toEqual(['2 ruled-field e mail'])
    lake.json.datasets[0].fields[ruleIn((await lake.dlqJson('show')).remedy)] = 'hash'
    expect((await check(lake.config())).ok).toBe(true)
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect((await lake.rows())[2].e_mail).toBe(hashOf('secret-'))
  })

  it('hides names that differ only in case, unless they have a rule of their own', async () => {
    const lake = await jsonLake({ fields: { email: 'hash', EMAIL: 'keep', 'user.ssn': 'drop' } })
    const { fields } = await land(lake, [
      { email: 'a', Email: 'b', EMAIL: 'c', User: { SSN: 'secret-', n: 'd' }, any: [1, { eMail: 'e' }] },
    ])
    const any = ['1', `{"eMail":"${hashOf('e')}"}`]
    expect(fields).toEqual([{ email: hashOf('a'), Email_2: hashOf('b'), EMAIL_3: 'c', User: { n: 'd' }, any }])
  })

  it('hides and drops text that stands where a rule leads further in', async () => {
    const lake = await jsonLake({ fields: { 'user.phone': 'drop', 'card.pin?': 'drop' } })
    const text = '{"phone":"secret-"}'
    const { letters } = await land(lake, [{ user: { n: 1, phone: '1' }, card: text }, { user: text }])
    expect(kinds(letters)).toEqual(['1 type-conflict user'])
    expect((await lake.dlqJson('show')).decoded.fields).toMatchObject([{ path: 'user', value: '(hidden)' }])
    lake.json.datasets[0].typeConflicts = 'keep'
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect(await lake.rows()).toMatchObject([{ card: null }, { user: null, _rest: '{}' }])
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it('keeps no conflict that a rule leads into, as in a map of objects', async () => {
    const lake = await jsonLake({ fields: { 'people.ssn': 'drop' }, typeConflicts: 'keep' })
    const people = { type: 'object', additionalProperties: object({ n: string, ssn: string }) }
    const write = schemaWriter(lake, object({ id: string, people }))
    const { fields } = await land(lake, [write({ id: [1], people: { ann: 'secret-' } })])
    expect(fields).toEqual([{ id: null, people: null, _rest: '{"id":[1]}' }])
  })

  it('lands nothing in the columns that it has, under a mistyped rule', async () => {
    const lake = await jsonLake({})
    await land(lake, [{ email: 'a' }])
    lake.json.datasets[0].fields = { emial: 'hash', _key: 'keep' }
    const { rows, letters } = await land(lake, [{ email: 'b' }, { email: 'c' }])
    expect([rows.length, kinds(letters)]).toEqual([1, [1, 2].map((offset) => `${offset} missing-ruled-field emial`)])
  })

  it('reaches values of several kinds, and those that are kept beside their column', async () => {
    const fields = { email: 'hash', 'any.ssn': 'drop', 'any.phone': 'hash' }
    const lake = await jsonLake({ fields, typeConflicts: 'keep' })
    const any = [1, { ssn: { n: 'secret-' }, phone: ['secret-1', 555, null], deep: { ssn: 'secret-', n: 1.5 } }]
    const landed = await land(lake, [{ email: 'secret-a', any }, { email: { work: 'secret-b' } }])
    expect(landed.fields[0].any.map(JSON.parse)).toEqual([
      null,
      { phone: [hashOf('secret-1'), hashOf('555'), null], deep: { n: 1.5 } },
    ])
    expect(JSON.parse(landed.fields[1]._rest)).toEqual({ email: { work: hashOf('secret-b') } })
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it('keeps even the names of keys out of the table under an allow list', async () => {
    const lake = await jsonLake({ fields: { '*': 'drop', id: 'keep' } })
    const events = Array.from({ length: 1500 }, (_, id) => ({ id, [`secret-${id}`]: id % 2 ? 'secret-' : { a: 1 } }))
    const { fields, causes } = await land(lake, events)
    expect([fields.map(({ id }) => Number(id)), causes]).toEqual([events.map(({ id }) => id), []])
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it("covers both of a change's images, though the first event has only one", async () => {
    const lake = await jsonLake({ fields: { 'after.email': 'hash' } })
    const [old, now] = ['secret-1', 'secret-2'].map((email) => ({ email }))
    const { fields } = await land(lake, [
      { before: null, after: old },
      { before: old, after: now },
      { before: now, after: null },
    ])
    const [first, second] = [old, now].map(({ email }) => ({ email: hashOf(email) }))
    expect(fields).toEqual([
      { before: null, after: first },
      { before: first, after: second },
      { before: second, after: null },
    ])
  })

  it('skips by a key that only the skipped events have', async () => {
    const lake = await jsonLake({ skip: [{ field: 'is_bot', equals: true }] })
    const { fields, causes } = await land(lake, [
      { id: 1 },
      { id: 2, is_bot: true },
      { id: 3 },
      { id: 4, is_bot: true },
    ])
    expect([fields.map(({ id }) => id), causes]).toEqual([['1', '3'], []])
  })

  it('holds under a JSON Schema, for a key that it lacks too, and under a pinned schema', async () => {
    const lake = await jsonLake({ fields: { email: 'hash', 'tags.ssn': 'drop', extra: 'drop' } })
    const write = schemaWriter(lake, object({ email: string, tags: { type: 'object', additionalProperties: string } }))
    const { fields } = await land(lake, [write({ email: 'a', tags: { ssn: '1', b: '2' }, extra: 1 })])
    expect(fields).toEqual([{ email: hashOf('a'), tags: [['b', '2']] }])

    const pinned = await jsonLake({ fields: { email: 'hash', ssn: 'drop' } })
    pin(pinned, record('User', { email: 'string', ssn: 'long' }))
    expect((await land(pinned, [{ email: 'a', ssn: 1 }])).fields).toEqual([{ email: hashOf('a') }])
  })
})

it('shows a letter without the keys of what is dropped', async () => {
  const lake = await jsonLake({ fields: { friends: 'drop' } })
  lake.send(
    [
      { n: 1, friends: {} },
      { n: 'x', friends: { 'secret-': 1 } },
    ].map((each) => Buffer.from(JSON.stringify(each))),
  )
  await lake.catchUp()
  const shown = await lake.dlqJson('show')
  expect(shown.decoded.fields).toMatchObject([
    { path: 'n', value: '"x"' },
    { path: 'friends…', value: '(hidden)' },
  ])
  expect(JSON.stringify(shown)).not.toContain('secret')
})

it('rules the JSON that a parser has decoded and changed', async () => {
  const parse = (event, { decode }) => {
    const { schema, value } = decode(event)
    return { schema, value: { ...value, email: value.email.trim() } }
  }
  const sink = new TestSink({ parser: () => ({ parse }), fields: { email: 'hash' }, hashKey: KEY })
  sink.send(Buffer.from('{"email":" a ","n":9007199254740993}'))
  await sink.commit()
  expect(await sink.rows()).toMatchObject([{ email: hashOf('a'), n: 9007199254740993n }])
})
