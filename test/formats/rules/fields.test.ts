import { expect, it } from 'vitest'
import { parseConfig } from '../../../src/config/load.ts'
import { check } from '../../../src/operations/check/check.ts'
import { sluice } from '../../operations/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, columnTypes, land, map, pin, rawWriter, record, withDefault } from '../avro/helpers.ts'
import { hashOf, KEY, ruledLake, search } from './helpers.ts'

const optional = (type) => withDefault(['null', type], null)
const CUSTOMER = record('Customer', { name: 'string', email: optional('string'), ssn: 'long' })
const ORDER = record('Order', { id: 'string', customer: CUSTOMER, phones: array('string') })
const order = (id, email = `${id}@example.com`) => ({
  id,
  customer: { name: `name-${id}`, email, ssn: 123456789 },
  phones: [`555-${id}`, ''],
})
const user = (fields) => record('User', { id: 'string', ...fields })
const text = (base64) => base64 && Buffer.from(base64, 'base64').toString()

describeWithPython('fields', () => {
  it('drops and hashes at any depth, before a partition or a statistic sees the value', async () => {
    const lake = await ruledLake({
      fields: { 'customer.email': 'hash', 'customer.ssn': 'drop', 'phones[]': 'hash' },
      partitionBy: [{ type: 'identity', source: 'customer.email', name: 'who' }],
      compression: 'none',
    })
    const write = lake.writer(ORDER)
    const { fields, causes } = await land(lake, [
      write(order('a')),
      write(order('cut')).subarray(0, -1),
      write(order('b', null)),
    ])
    expect(fields).toEqual(
      [
        ['a', hashOf('a@example.com')],
        ['b', null],
      ].map(([id, email]) => ({
        id,
        customer: { name: `name-${id}`, email },
        phones: [hashOf(`555-${id}`), hashOf('')],
        who: email,
      })),
    )
    expect(causes).toHaveLength(1)
    expect((await search(lake, ['example.com', '555-a', '555-b', KEY])).found).toEqual([])
    expect(JSON.stringify(lake.logs)).not.toContain(KEY)
  })

  it.each(['k', 'ü'.repeat(32), 'x'.repeat(65)])(
    'hashes as node:crypto does, at every length, under %s',
    async (hashKey) => {
      const lake = await ruledLake({ fields: { values: 'hash', bytes: 'hash' }, hashKey })
      const write = lake.writer(user({ values: array('string'), bytes: 'bytes' }))
      const sized = Array.from({ length: 200 }, (_, length) => 'abcdefghij'.repeat(20).slice(0, (length * 37) % 200))
      const events = [sized, ['𝄞é', 'a', 'a', 'z'.repeat(200_000), 'a'], []].map((values, id) => ({
        id: `${id}`,
        values,
        bytes: Buffer.of(255, id),
      }))
      const { fields } = await land(lake, events.map(write))
      expect(fields.map(({ values, bytes }) => [values, text(bytes)])).toEqual(
        events.map(({ values, bytes }) => [values.map((value) => hashOf(value, hashKey)), hashOf(bytes, hashKey)]),
      )
    },
  )

  it('lands only what an allow list names, whatever later schemas bring', async () => {
    const lake = await ruledLake({ headers: true, fields: { '*': 'drop', id: 'keep', 'customer.email': 'hash' } })
    const wider = { ...ORDER, fields: [...ORDER.fields, { name: 'notes', type: map('long') }] }
    const headers = [{ key: 'who', value: Buffer.from('me') }]
    const { rows, fields } = await land(lake, [
      { value: lake.writer(ORDER)(order('a')), key: Buffer.from('a@example.com'), headers },
      lake.writer(wider)({ ...order('b'), notes: { a: 1 } }),
    ])
    expect(fields).toEqual(['a', 'b'].map((id) => ({ id, customer: { email: hashOf(`${id}@example.com`) } })))
    expect(rows[0]).toMatchObject({ _key: null, _headers: [] })
  })

  it('keeps a struct whose fields are all dropped, for those that it may gain', async () => {
    const lake = await ruledLake({ fields: { 'card.number': 'drop' } })
    const [first, second] = [{}, { brand: 'string' }].map((more) =>
      lake.writer(user({ card: record('Card', { number: 'string', ...more }) })),
    )
    await land(lake, [first({ id: 'a', card: { number: '4111' } })])
    const { fields } = await land(lake, [second({ id: 'b', card: { number: '4111', brand: 'visa' } })])
    expect(fields.map(({ card }) => card)).toEqual([null, 'visa'].map((brand) => ({ _dropped: null, brand })))
  })

  it("rules a map's entries, the headers and the key by their names", async () => {
    const lake = await ruledLake({
      key: 'string',
      headers: true,
      fields: {
        'lists.tags.email': 'hash',
        'lists.tags.ssn': 'drop',
        'counts.age': 'drop',
        _key: 'hash',
        _headers: 'drop',
        '_headers.trace.id': 'keep',
        '_headers.user': 'hash',
      },
    })
    const lists = array(record('List', { tags: ['null', map(['null', 'string'])] }))
    const write = lake.writer(user({ lists, counts: map('long') }))
    const tags = [{ ssn: '1' }, null, { ssn: '2', email: 'e', z: null }, {}, { a: 'x', ssn: null }, { email: null }]
    const headers = ['token', 'user', 'trace.id', 'other'].map((key) => ({ key, value: Buffer.from(`${key}!`) }))
    const event = {
      key: Buffer.from('me'),
      value: write({ id: 'a', lists: tags.map((tags) => ({ tags })), counts: { age: 41, visits: 7 } }),
      headers,
    }
    const { rows } = await land(lake, [event, write({ id: 'b', lists: [], counts: { age: 1 } }), event])
    for (const row of [rows[0], rows[2]]) {
      expect(row.lists.map(({ tags }) => tags && Object.fromEntries(tags))).toEqual([
        {},
        null,
        { email: hashOf('e'), z: null },
        {},
        { a: 'x' },
        { email: null },
      ])
      expect([row.counts, row._key]).toEqual([[['visits', '7']], hashOf('me')])
      expect(row._headers.map(({ key, value }) => `${key} ${text(value)}`)).toEqual([
        `user ${hashOf('user!')}`,
        'trace.id trace.id!',
      ])
    }
    expect(rows[1]).toMatchObject({ lists: [], counts: [], _headers: [], _key: null })
  })

  it('follows a field into the recursion that lands as JSON', async () => {
    const lake = await ruledLake({ fields: { email: 'hash', ssn: 'drop' } })
    const write = lake.writer(user({ email: ['null', 'string'], ssn: 'long', friends: array('User') }))
    const person = (id, friends = []) => ({ id, email: `${id}@example.com`, ssn: 7, friends })
    const { fields } = await land(lake, [write(person('a', [person('b "', [person('c')])]))])
    const landed = (id, friends = []) => ({ id, email: { string: hashOf(`${id}@example.com`) }, friends })
    expect(fields[0].friends.map(JSON.parse)).toEqual([landed('b "', [landed('c')])])
  })

  it.each(['email', 'after.email'])("covers a change's two images and its key by the path %s", async (path) => {
    const lake = await ruledLake({ key: 'avro', fields: { [path]: 'hash' } })
    const row = user({ email: 'string' })
    const write = lake.writer(record('Envelope', { before: ['null', row], after: ['null', 'User'], op: 'string' }))
    const key = lake.writer(record('Key', { email: 'string' }), 'events-key')({ email: 'old' })
    const after = { id: '1', email: '__debezium_unavailable_value' }
    const { rows } = await land(lake, [
      { key, value: write({ before: { id: '1', email: 'old' }, after, op: 'u' }) },
      { key, value: null },
    ])
    const _key = { email: hashOf('old') }
    expect(rows).toMatchObject([{ before: _key, after, _key }, { _key }])
  })

  it.each(['hash', 'drop'])('follows aliases with %s, from one run to the next', async (action) => {
    const lake = await ruledLake({ fields: { email: action } })
    for (const [name, aliases] of [
      ['email', []],
      ['mail', ['email']],
      ['contact', ['mail']],
    ]) {
      lake.send([lake.writer(user({ [name]: { field: { type: 'string', aliases } } }))({ id: name, [name]: 'me' })])
      await lake.catchUp()
    }
    const ruled = action === 'hash' ? { email: hashOf('me') } : {}
    expect((await land(lake, [])).fields).toEqual(['email', 'mail', 'contact'].map((id) => ({ id, ...ruled })))
  })

  it.each(['hash', 'drop'])('takes a new field for a renamed one under %s, until it has a rule', async (action) => {
    const lake = await ruledLake({ fields: { email: action } })
    const event = (...names) =>
      lake.writer(user(Object.fromEntries(names.map((name) => [name, 'string']))))({
        id: names.join(),
        ...Object.fromEntries(names.map((name) => [name, 'me'])),
      })
    await land(lake, [event('email')])
    const { rows, letters } = await land(lake, [event('contact'), event(), event('email', 'city')])
    expect(rows.map(({ id }) => id)).toEqual(['email', '', 'email,city'])
    expect(letters).toMatchObject([{ cause: { kind: 'ruled-field', path: 'contact' } }])
    expect(await columnTypes(lake)).not.toHaveProperty('contact')
    lake.json.datasets[0].fields.contact = 'hash'
    lake.writer(user({ contact: 'string' }))
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect((await lake.rows())[1].contact).toBe(hashOf('me'))
  })

  it('takes no schema that keeps a later field, or calls one by a ruled name, and lacks the ruled one', async () => {
    const lake = await ruledLake({ fields: { email: 'hash' } })
    const event = (fields) => lake.writer(user(fields))({ id: 'a', email: 'me', city: 'Oslo', contact: 'me' })
    const [city, email, contact] = ['city', 'email', 'contact'].map((name) => ({ [name]: 'string' }))
    await land(lake, [event({ city: 'string', ...email }), event({ ...email, ...contact })])
    const renamed = { city: { field: { type: 'string', aliases: ['email'] } } }
    const { rows, letters } = await land(lake, [event(contact), event(city), event(renamed)])
    expect([rows.length, ...letters.map(({ cause }) => `${cause.kind} ${cause.path}`)]).toEqual([
      3,
      'ruled-field contact',
      'ruled-name city',
    ])
  })

  it("lets no pinned schema's alias lead a ruled field into a clear column", async () => {
    const lake = await ruledLake({ fields: { email: 'hash' } })
    const email = { field: { type: 'string', default: '' } }
    pin(lake, user({ legacy: { field: { type: 'string', aliases: ['email'] } }, email }))
    const { letters } = await land(lake, [lake.writer(user({ email: 'string' }))({ id: 'a', email: 'me' })])
    expect(letters).toMatchObject([{ cause: { kind: 'ruled-name', path: 'legacy' } }])
  })

  it("hides a header and a map's entry whose names differ from a rule's only in case", async () => {
    const lake = await ruledLake({ headers: true, fields: { '_headers.token': 'drop', 'tags.Émail': 'hash' } })
    const value = lake.writer(user({ tags: { type: 'map', values: 'string' } }))({
      id: 'a',
      tags: { éMAIL: 'me', b: 'c' },
    })
    const headers = ['Token', 'tokens'].map((key) => ({ key, value: Buffer.from('x') }))
    const [row] = (await land(lake, [{ value, headers }])).rows
    expect([row.tags, row._headers.map(({ key }) => key)]).toEqual([
      [
        ['éMAIL', hashOf('me')],
        ['b', 'c'],
      ],
      ['tokens'],
    ])
  })

  it('takes a rule for a field that only the newest schema has', async () => {
    const lake = await ruledLake({ fields: { email: 'hash' } })
    const [old, newest] = [user({}), user({ email: 'string' })].map((schema) => lake.writer(schema))
    const { fields } = await land(lake, [old({ id: 'a' }), newest({ id: 'b', email: 'me' })])
    expect(fields).toEqual([
      { id: 'a', email: null },
      { id: 'b', email: hashOf('me') },
    ])
  })

  it('takes no column that may be a renamed field from the newest schema', async () => {
    const lake = await ruledLake({ fields: { email: 'hash' } })
    const event = lake.writer(user({ email: 'string' }))({ id: 'a', email: 'me' })
    await land(lake, [event])
    const renamed = user({ contact: 'string', phone: 'string' })
    lake.writer(renamed)
    lake.json.datasets[0].fields.phone = 'drop'
    lake.send([event])
    await expect(lake.catchUp()).rejects.toThrow('contact: this new field may be email renamed')
    expect((await sluice(lake, 'widen --dataset events --yes')).err).toContain('may be email renamed')
    expect(await columnTypes(lake)).not.toHaveProperty('contact')
  })

  it('starts a partitioned table, though its newest schema may have renamed a field', async () => {
    const lake = await ruledLake({ fields: { email: 'hash' }, partitionBy: [{ type: 'date' }] })
    const events = ['email', 'contact'].map((name) =>
      lake.writer(user({ [name]: 'string' }))({ id: 'a', [name]: 'me' }),
    )
    const { rows, letters } = await land(lake, events)
    expect([rows, letters]).toMatchObject([[{ email: hashOf('me') }], [{ cause: { kind: 'ruled-field' } }]])
  })

  it('widens a table under its rules', async () => {
    const lake = await ruledLake({ fields: { email: 'hash', ssn: 'drop' } })
    const event = (n, ssn, email = 'string', value = 'me') =>
      lake.writer(user({ n, ssn, email }))({ id: 'a', n: 1.5, ssn: ssn === 'long' ? 7 : 'seven', email: value })
    await land(lake, [event('float', 'long')])
    const { fields, causes } = await land(lake, [
      event('double', 'string'),
      event('double', 'long', ['string', 'int'], 7),
    ])
    expect(fields).toEqual(Array(2).fill({ id: 'a', n: 1.5, email: hashOf('me') }))
    expect([causes.length, (await columnTypes(lake)).n]).toEqual([1, 'double'])
  })

  it('rules a pinned schema, and a column that the table had before its rule', async () => {
    const lake = await ruledLake({})
    pin(lake, ORDER)
    await land(lake, [lake.writer(ORDER)(order('a'))])
    lake.json.datasets[0].fields = { customer: 'drop', phones: 'hash', _key: 'keep' }
    const { fields } = await land(lake, [lake.writer(ORDER)(order('b'))])
    expect(fields[1]).toEqual({ id: 'b', customer: null, phones: [hashOf('555-b'), hashOf('')] })
  })

  it('makes a letter of an event whose hashes would take too much memory', async () => {
    const lake = await ruledLake({ fields: { values: 'hash' } })
    const write = rawWriter(lake, user({ values: array('string') }))
    const { rows, causes } = await land(lake, [write('a', 4_200_000, Buffer.alloc(4_200_001)), write('b', 0)])
    expect([rows.length, causes]).toEqual([1, ["0 LIMIT_EXCEEDED -: the event's hashes could take more than 256 MiB"]])
  })
})

it.each([
  [{ fields: { 'customer.emial': 'hash' } }, 'fields["customer.emial"]: no field has the path customer.emial'],
  [{ fields: { 'customer.ssn': 'hash' } }, 'only text and bytes can be hashed, and customer.ssn is long'],
  [{ fields: { '_key.id': 'drop' } }, 'no field has the path _key.id'],
  [{ skip: [{ field: 'id', equals: true }] }, 'skip[0]: id is string, which never equals this boolean'],
  [
    {
      skip: [
        { field: 'phones', equals: null },
        { field: 'bot', equals: 1 },
      ],
    },
    'skip[1]: no field has the path bot',
  ],
])('lands nothing under %j, and check says why', async (dataset, reason) => {
  const lake = await ruledLake(dataset)
  lake.send([lake.writer(ORDER)(order('a'))])
  expect(JSON.stringify(await check(lake.config()))).toContain(JSON.stringify(reason).slice(1, -1))
  await expect(lake.catchUp()).rejects.toThrow(reason)
  expect([(await lake.table()).files.size, await lake.letters()]).toEqual([0, []])
})

it('lets a table of each record lack a field whose path ends in a question mark', async () => {
  const lake = await ruledLake({ name: 'by/{record}', fields: { 'email?': 'drop' } })
  lake.send([lake.writer(ORDER)(order('a')), lake.writer(user({ email: 'string' }))({ id: 'b', email: 'me' })])
  await lake.catchUp()
  const tables = await Promise.all(['by/Order', 'by/User'].map((name) => lake.table(name)))
  expect(tables.map(({ files, schema }) => [files.size, schema.fields[1].name])).toEqual([
    [1, 'customer'],
    [1, '_topic'],
  ])
  lake.json.datasets[0].fields = {}
  await expect(lake.catchUp()).rejects.toThrow('email from drop to keep')
  expect(JSON.stringify(await check(lake.config()))).toContain('email from drop to keep')
})

it('wants a key for hashes', () => {
  const config = (dataset) => parseConfig({ store: { url: 'lake' }, datasets: [{ name: 'a', ...dataset }] }, '.')
  expect(() => config({ fields: { a: 'hash' } })).toThrow('datasets[0].hashKey: is required')
  expect(() => config({ skip: [{ field: 'a', equals: [] }] })).toThrow(/equals: must be .* or null$/)
})

it('wants to hear what becomes of keys, before any field is hidden', async () => {
  const config = (dataset) =>
    parseConfig({ store: { url: 'lake' }, datasets: [{ name: 'a', topics: ['a'], ...dataset }] }, '.')
  const fields = { email: 'drop' }
  expect(() => config({ fields })).toThrow(/datasets\[0\]\.fields: .*add "_key": "drop"/)
  expect(() => config({ fields, addedPrefix: 'k_' })).toThrow('add "k_key": "drop"')
  expect(() => config({ fields, current: { name: 'b', changes: 'upsert' } })).toThrow('add "_key": "hash"')
  for (const key of ['bytes', 'string']) expect(() => config({ fields, key })).toThrow('add "_key": "drop"')
  for (const more of [
    ...['decoded', 'none'].map((key) => ({ key })),
    ...[{ _key: 'keep' }, { '*': 'drop' }, { email: 'keep' }].map((rule) => ({ fields: { ...fields, ...rule } })),
    // Ingested files have no keys.
    { topics: [] },
  ])
    config({ fields, ...more })

  const lake = await ruledLake({ fields: { 'customer.email': 'drop', _key: 'drop' } })
  lake.send([{ key: Buffer.from('ann'), value: lake.writer(ORDER)(order('a')) }])
  await lake.catchUp()
  expect(await lake.audit()).toMatchObject({ rows: 1 })
  expect(await lake.rows()).toMatchObject([{ _key: null }])
})

it('refuses weaker rules or another key until a person accepts them', async () => {
  const lake = await ruledLake({ fields: { 'customer.email': 'hash' } })
  const [dataset] = lake.json.datasets
  const run = (change) => {
    Object.assign(dataset, change)
    lake.send([lake.writer(ORDER)(order('a'))])
    return lake.catchUp()
  }
  await run({})
  await run({ fields: { customer: 'drop', phones: 'hash', _key: 'keep' } })
  await expect(run({ hashKey: 'other' })).rejects.toThrow('hashKey is another')
  expect(await sluice(lake, 'accept-rules --yes')).toMatchObject({ out: 'events: accepted hashKey is another\n' })
  await expect(run({ fields: undefined })).rejects.toThrow('customer from drop to keep; phones from hash to keep')
  expect((await sluice(lake, 'accept-rules')).out).toContain('would accept')
  expect((await check(lake.config())).ok).toBe(false)
  await sluice(lake, 'accept-rules --yes')
  await run({})
  expect(await lake.audit()).toMatchObject({ rows: 5 })
})

it('fences a running daemon once another writer has recorded stricter rules', async () => {
  const lake = await ruledLake({ batch: { maxEvents: 1 } })
  const write = lake.writer(ORDER)
  lake.send([write(order('a'))])
  lake.start()
  await expect.poll(async () => (await lake.table()).files.size).toBe(1)
  const table = await lake.table()
  await table.commit({ marks: [], replaceProperties: { 'sluice.fields': '{"phones":"drop"}' } })
  lake.send([write(order('b'))])
  await expect.poll(() => JSON.stringify(lake.logs), { timeout: 10_000 }).toContain('phones from drop to keep')
  expect((await lake.table()).files.size).toBe(1)
})
