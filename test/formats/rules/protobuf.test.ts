import { expect, it } from 'vitest'
import { TestSink } from '../../../src/index.ts'
import { describeWithPython } from '../../support/python.ts'
import { columnTypes, land } from '../avro/helpers.ts'
import { message, proto3, protoWriter } from '../protobuf/helpers.ts'
import { hashOf, KEY, ruledLake, ruleIn, search } from './helpers.ts'

const user = (fields, more = '') => proto3(`${more} message User { string id = 1; ${fields} }`)
const opaqueCount = ({ logs }) => logs.reduce((sum, { msg, opaque }) => sum + (msg === 'committed' ? opaque : 0), 0)

describeWithPython('field rules on Protobuf', () => {
  it.each(['hash', 'drop'])('follows a number through a rename with %s, from one run to the next', async (action) => {
    const lake = await ruledLake({ fields: { email: action } })
    for (const name of ['email', 'contact']) {
      lake.send([protoWriter(lake, user(`string ${name} = 2;`))({ 1: name, 2: 'me' })])
      await lake.catchUp()
    }
    const { fields, letters } = await land(lake, [protoWriter(lake, user('string mail = 3;'))({ 3: 'me' })])
    const ruled = action === 'hash' ? { email: hashOf('me') } : {}
    expect(fields).toEqual(['email', 'contact'].map((id) => ({ id, ...ruled })))
    expect(letters).toMatchObject([{ cause: { kind: 'ruled-field', path: 'mail' } }])
  })

  it('lands no field that its writer calls by a ruled name in a clear column', async () => {
    const lake = await ruledLake({ fields: { email: 'hash' } })
    const { letters } = await land(lake, [
      protoWriter(lake, user('string legacy = 2; string email = 4;'))({ 4: 'a' }),
      protoWriter(lake, user('string email = 2;'))({ 2: 'secret-' }),
    ])
    expect(letters).toMatchObject([{ offset: '1', cause: { kind: 'ruled-name', path: 'legacy' } }])
    const shown = await lake.dlqJson('show')
    expect(JSON.stringify(shown)).not.toContain('secret-')
    lake.json.datasets[0].fields[ruleIn(shown.remedy)] = 'hash'
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect((await lake.rows())[1].legacy).toBe(hashOf('secret-'))
  })

  it('hashes the last of repeated values, in merged messages, oneofs, wrappers and maps', async () => {
    const fields = {
      'card.holder': 'hash',
      phone: 'hash',
      nick: 'hash',
      'tags.ssn': 'drop',
      pins: 'drop',
      notes: 'hash',
    }
    const lake = await ruledLake({ fields, compression: 'none' })
    const write = protoWriter(
      lake,
      user(
        `message Card { string holder = 1; string brand = 2; } Card card = 2; oneof way { string phone = 3; int32 desk = 4; }
        google.protobuf.StringValue nick = 5; map<string, string> tags = 6; repeated int32 pins = 7; map<int32, string> notes = 8;`,
        'import "google/protobuf/wrappers.proto";',
      ),
    )
    const tags = [
      { 1: 'ssn', 2: 'secret-1' },
      { 1: 'a', 2: 'b' },
      { 1: 'ssn', 2: 'secret-2' },
    ]
    const landed = await land(lake, [
      write({
        2: [{ 1: 'secret-a' }, { 1: 'secret-b' }, { 2: 'visa' }],
        3: 'secret-c',
        5: { 1: 'secret-d' },
        6: tags,
        7: [1, 2],
      }),
      write({ 3: 'secret-e', 4: 9, 8: { 1: 5, 2: 'secret-f' } }),
    ])
    expect(landed.fields).toEqual([
      {
        ...{ id: '', card: { holder: hashOf('secret-b'), brand: 'visa' }, phone: hashOf('secret-c'), desk: null },
        ...{ nick: hashOf('secret-d'), tags: [['a', 'b']], notes: [] },
      },
      { id: '', card: null, phone: null, desk: '9', nick: null, tags: [], notes: [['5', hashOf('secret-f')]] },
    ])
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it.each([{ email: 'hash' }, { '*': 'drop', email: 'hash', friend: 'keep', 'any.type_url': 'keep' }])(
    'drops and counts unknown fields and the bytes of an Any, in JSON text too, under %j',
    async (fields) => {
      const lake = await ruledLake({ fields, compression: 'none' })
      const text = user(
        'string email = 2; User friend = 3; google.protobuf.Any any = 4;',
        'import "google/protobuf/any.proto";',
      )
      const hidden = message({ 1: 'secret-inside' })
      const event = {
        2: 'secret-a',
        3: { 2: 'secret-b', 4: { 2: hidden }, 9: 'secret-c' },
        4: { 1: 'url', 2: hidden },
        9: 'secret-d',
      }
      const [row] = (await land(lake, [protoWriter(lake, text)(event)])).fields
      expect(row).toMatchObject({ email: hashOf('secret-a'), any: { type_url: 'url', value: null }, _unknown: null })
      expect(JSON.parse(row.friend)).toEqual({ email: hashOf('secret-b'), any: { type_url: '' } })
      expect(opaqueCount(lake)).toBe(4)
      expect((await search(lake, ['secret-', hidden.toString('base64')])).found).toEqual([])
    },
  )

  it('skips by a value that is left out, and lets no skipped event change the table', async () => {
    const lake = await ruledLake({ skip: [{ field: 'is_human', equals: false }] })
    const wider = protoWriter(lake, user('bool is_human = 2; string more = 3;'))
    const write = protoWriter(lake, user('bool is_human = 2;'))
    const { fields } = await land(lake, [write({ 1: 'a', 2: 1, 9: 1 }), write({ 1: 'b' }), wider({ 1: 'c' })])
    expect(fields).toMatchObject([{ id: 'a', _unknown: message({ 9: 1 }).toString('base64') }])
    expect(await columnTypes(lake)).not.toHaveProperty('more')
  })
})

it.each([{ fields: { emial: 'hash' } }, { skip: [{ field: 'emial', equals: 'a' }] }])(
  'lands nothing under %j',
  async (rules) => {
    const lake = await ruledLake(rules)
    lake.send([protoWriter(lake, user('string email = 2;'))({ 2: 'me' })])
    await expect(lake.catchUp()).rejects.toThrow('no field has the path emial')
    expect((await lake.table()).files.size).toBe(0)
  },
)

it.each([
  ['Protobuf', user('string email = 2;')],
  ['JSON', { type: 'object', properties: { id: { type: 'string' }, email: { type: 'string' } } }],
])('lets the test kit write %s for a parser to decode', async (_, schema) => {
  const parse = (event, { decode }) => {
    const { schema, value } = decode(event)
    return { schema, value: { ...value, email: value.email.trim() } }
  }
  const sink = new TestSink({ parser: () => ({ parse }), fields: { email: 'hash' }, hashKey: KEY })
  sink.send(sink.writer(schema)({ id: 'a', email: ' me ' }))
  await sink.commit()
  expect(await sink.rows()).toMatchObject([{ id: 'a', email: hashOf('me'), _schema_id: '1' }])
})
