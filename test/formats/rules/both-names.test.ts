import { expect, it } from 'vitest'
import { describeWithPython } from '../../support/python.ts'
import { array, land, pin, record } from '../avro/helpers.ts'
import { land as landJson } from '../json/helpers.ts'
import { hashOf, ruledLake, ruleIn, search } from './helpers.ts'

const SECRET = 'secret-ann@example.com'
const text = ['null', 'string']
const causesOf = (letters) => letters.map(({ offset, cause }) => `${offset} ${cause.kind} ${cause.path}`)

/** Lands each event under a schema that has just its fields, or as JSON without one. */
async function lakeOf(parser, fields) {
  const lake = await ruledLake({ parser, compression: 'none', fields })
  const write = (event) =>
    lake.writer(record('User', Object.fromEntries(Object.keys(event).map((name) => [name, text]))))(event)
  return Object.assign(lake, {
    land: (...events) => (parser === 'json' ? landJson(lake, events) : land(lake, events.map(write))),
  })
}

describeWithPython('while producers write both names', () => {
  it.each([
    ['avro', 'email'],
    ['json', 'email'],
    ['json', 'email?'],
  ])('a later field of %s does not land with the value of a hashed %s', async (parser, path) => {
    const lake = await lakeOf(parser, { [path]: 'hash' })
    await lake.land({ email: SECRET })
    const unavailable = '__debezium_unavailable_value'
    const { letters } = await lake.land(
      { email: null, contact: null },
      { email: SECRET, contact: SECRET },
      { email: SECRET, contact: 'x'.repeat(SECRET.length) },
      { email: 'unknown', contact: 'unknown' },
      { email: unavailable, contact: unavailable },
      { email: SECRET, contact: null },
      { email: SECRET, contact: SECRET },
    )
    expect(causesOf(letters)).toEqual(['2 ruled-field contact', '7 ruled-field contact'])
    const shown = await lake.dlqJson('show')
    expect(JSON.stringify(shown)).not.toContain('secret-')
    expect(await lake.dlqJson('replay')).toMatchObject({ landed: 0 })
    lake.json.datasets[0].fields[ruleIn(shown.remedy)] = 'hash'
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 2 })
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it('nor does it in the items of an array, or beside them', async () => {
    const lake = await ruledLake({ fields: { 'users.email': 'hash' } })
    const old = lake.writer(record('Team', { users: array(record('User', { email: text })) }))
    await land(lake, [old({ users: [{ email: SECRET }] })])
    const write = lake.writer(record('Team', { users: array(record('User', { email: text, to: text })), owner: text }))
    const [plain, both] = ['someone else', SECRET].map((to) => ({ email: SECRET, to }))
    const other = { email: 'bob@example.com', to: 'someone else' }
    const { letters } = await land(lake, [
      write({ users: [plain], owner: null }),
      write({ users: [both, other, { email: null, to: null }], owner: null }),
      write({ users: [plain, other], owner: SECRET }),
      write({ users: [other, plain], owner: null }),
      write({ users: [], owner: 'bob@example.com' }),
    ])
    expect(causesOf(letters)).toEqual(['2 ruled-field users.to', '3 ruled-field owner'])
  })

  it.each([
    ['avro', 'email', 'e_mail'],
    ['avro', 'phone', 'phone_number'],
    ['json', 'email', 'emailAddress'],
    ['json', 'email?', 'email_v2'],
  ])('in %s, a dropped %s keeps %s out until that has a rule', async (parser, path, name) => {
    const lake = await lakeOf(parser, { [path]: 'drop' })
    const ruled = path.replace('?', '')
    await lake.land({ id: 'a', [ruled]: SECRET })
    const { letters } = await lake.land(
      { id: 'b', [ruled]: SECRET, [name]: SECRET },
      { id: 'c', [ruled]: SECRET, [`${ruled}_status`]: 'verified' },
    )
    expect(causesOf(letters)).toEqual([`1 ruled-field ${name}`])
    const shown = await lake.dlqJson('show')
    expect(JSON.stringify(shown)).not.toContain('secret-')
    lake.json.datasets[0].fields[ruleIn(shown.remedy)] = 'drop'
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect((await search(lake, ['secret-'])).found).toEqual([])
  })

  it('the fields of a pinned schema land, as a person has asked for them', async () => {
    const lake = await ruledLake({ fields: { email: 'hash' } })
    const schema = record('User', { email: text, email2: text })
    pin(lake, schema)
    const { fields } = await land(lake, [lake.writer(schema)({ email: SECRET, email2: SECRET })])
    expect(fields).toEqual([{ email: hashOf(SECRET), email2: SECRET }])
  })
})
