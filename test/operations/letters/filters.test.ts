import avro from 'avsc'
import { describe, expect, it } from 'vitest'
import { listLetters, purgeLetters, replayLetters, showLetter, summarizeLetters } from '../../../src/index.ts'
import { BAD, record } from '../../sink/helpers.ts'
import { dlqLake, lost } from './helpers.ts'

const found = async (lake, filter) =>
  (await listLetters(lake.config(), { filter })).letters.map(({ offset }) => Number(offset))

async function lakeOf(eventsOf, dataset = {}) {
  const lake = await dlqLake({ dataset })
  lake.send(eventsOf(lake))
  await lake.catchUp()
  return lake
}

const keyed = (...keys) => keys.map((key) => ({ key: key === null ? null : Buffer.from(key), value: BAD }))
const cut = (lake) => lake.write({ id: 'a', msg: 'cut short' }).subarray(0, -3)

describe('a key', () => {
  it('is found as it is printed, whatever it holds', async () => {
    const keys = ['plain', 'a "b"\n', [0, 255, 16], 'é\u202e', '', ' padded ', 'x'.repeat(300), null]
    const lake = await lakeOf(() => keyed(...keys))
    for (const offset of keys.slice(0, -1).keys()) {
      const [, printed] = /^key +(.*)$/m.exec((await lake.dlq(`show events/0/${offset}`)).out)
      expect(await found(lake, { key: printed }), printed).toEqual([offset])
    }
    expect(await found(lake, { key: ' plain  ' })).toEqual([0])
    expect(await found(lake, { key: 'null' })).toEqual([])
    expect(await found(lake, { key: ' ' })).toEqual([])
    expect(await lake.dlqJson('purge --yes --key 0x00FF10')).toMatchObject({ letters: 1 })
    expect(await found(lake, {})).toEqual([0, 1, 3, 4, 5, 6, 7])
  })

  it('means itself where a letter has exactly that text', async () => {
    const lake = await lakeOf(() => keyed('A', '0x41', '"A"', ' A'))
    for (const [offset, key] of ['A', '0x41', '"A"', ' A'].entries())
      expect(await found(lake, { key })).toEqual([offset])
  })
})

describe('an Avro key', () => {
  const PAIR = record('pair', { name: 'id', type: 'long' }, { name: 'region', type: ['null', 'string'] })
  const ONE = record('one', { name: 'id', type: 'int' })

  const avroLake = () =>
    lakeOf(
      (lake) => {
        const [long, text, pair, one] = ['"long"', '"string"', PAIR, ONE].map((schema, index) =>
          lake.writer(typeof schema === 'string' ? { type: JSON.parse(schema) } : schema, `key-${index}`),
        )
        const huge = Buffer.concat([long(0).subarray(0, 5), Buffer.from('8280808080808020', 'hex')])
        const header = { key: '__key_schema_id', value: long(0).subarray(0, 5) }
        return [
          ...keyed(long(111), long(1111), text('ada'), pair({ id: 111, region: 'eu' }), one({ id: 7 }), huge),
          ...keyed('no Avro', null),
          { key: avro.Type.forSchema('long').toBuffer(111), value: BAD, headers: [header] },
        ]
      },
      { key: 'avro' },
    )

  it('is shown and matched by its value', async () => {
    const lake = await avroLake()
    const shown = ['111', '1111', '"ada"', '{"id":111,"region":"eu"}', '{"id":7}', '9007199254740993', '"no Avro"']
    for (const [offset, key] of shown.entries()) {
      expect((await showLetter(lake.config(), `events/0/${offset}`)).shownKey.text).toBe(key)
      expect(await found(lake, { key }), key).toEqual(offset === 0 ? [0, 8] : [offset])
    }
    const cases = { ada: [2], 7: [4], ' 111 ': [0, 8], '{ "region": "eu", "id": 111 }': [3], '9007199254740992': [] }
    for (const [key, offsets] of Object.entries(cases)) expect(await found(lake, { key }), key).toEqual(offsets)
  })

  it('selects the same letters in every command', async () => {
    const lake = await avroLake()
    expect((await lake.dlq('list --key 111')).out.match(/^\S+/gm)).toEqual(['events/0/0', 'events/0/8'])
    expect((await lake.dlq('show --key 111')).out).toMatch(/^key +111$/m)
    expect(await lake.dlqJson('summary --key 111')).toMatchObject({ total: 2 })
    expect(await lake.dlqJson('replay --key 111 --yes')).toMatchObject({ matched: 2 })
    expect(await lake.dlqJson('purge --key 111 --yes')).toMatchObject({ letters: 2 })
    expect(await found(lake, {})).toEqual([1, 2, 3, 4, 5, 6, 7])
  })

  it('never passes for "no match" while the registry is down', async () => {
    const lake = await avroLake()
    await lake.registry.stop()
    for (const command of ['list', 'show', 'summary', 'replay', 'purge --yes'])
      expect(await lake.dlq(command, '--key 111')).toMatchObject({
        status: 1,
        out: '',
        err: expect.stringContaining('keys cannot be decoded'),
      })
    const { shownKey } = await showLetter(lake.config(), 'events/0/1')
    expect(shownKey).toEqual({ text: expect.stringMatching(/^0x00/), problem: expect.stringContaining('registry') })
    expect(await found(lake, { key: shownKey.text })).toEqual([1])
  })
})

describe('a message', () => {
  /** Each event fails with its own text as the message. */
  async function messageLake(...messages) {
    const lake = await dlqLake()
    const parser = `export default ({ NonRecoverableEventError }) => ({
      parse({ value }) { throw new NonRecoverableEventError('MALFORMED_BODY', String(value)) } })`
    lake.json.datasets[0].parser = { module: lake.file('parser.mjs', parser) }
    lake.send(messages.map((message) => Buffer.from(message)))
    await lake.catchUp()
    return lake
  }

  it('is found by a part, in which every character stands for itself', async () => {
    const lake = await messageLake('Bad checksum (v2.*)', 'no id 77 here', 'no id 78 here')
    const cases = {
      'bad CHECK': [0],
      ' (v2.*) ': [0],
      '"checksum"': [0],
      'b.d': [],
      'id 77': [1],
      'id N': [1, 2],
      '': [],
    }
    for (const [message, offsets] of Object.entries(cases))
      expect(await found(lake, { message }), message).toEqual(offsets)
    expect(await lake.dlqJson('replay --yes --message checksum')).toMatchObject({ matched: 1 })
  })

  it('that is whole selects no longer one, even in a purge that is run twice', async () => {
    const lake = await messageLake('bad', 'bad checksum')
    expect(await found(lake, { message: ' bad ' })).toEqual([0])
    expect(await lake.dlqJson('purge --yes --message bad')).toMatchObject({ letters: 1 })
    expect(await lake.dlq('purge --yes --message bad')).toMatchObject({
      status: 2,
      err: expect.stringContaining('such as "bad checksum"'),
    })
    expect(await found(lake, {})).toEqual([1])
  })
})

it('looks for a text as it is, and else as it is printed, but never purges by that', async () => {
  const lake = await lakeOf(() => [BAD, Buffer.from('the secret')])
  const cases = { '"secret"': [0], '"the"': [1], ' s3cr3t ': [0], '0x746865': [1], '74 68 65': [1], ' ': [1] }
  for (const [contains, offsets] of Object.entries(cases))
    expect(await found(lake, { contains }), contains).toEqual(offsets)
  await expect(purgeLetters(lake.config(), { filter: { contains: '"the"' }, apply: true })).rejects.toThrow(
    '--contains',
  )
  expect(await found(lake, {})).toEqual([0, 1])
})

it('takes printed times and stray spaces, in the commands and the library alike', async () => {
  const at = (time) => ({ value: lost('a'), timestamp: Date.parse(`2026-03-01T${time}Z`) })
  const lake = await lakeOf(() => [
    at('09:00:37.999'),
    at('09:00:38.500'),
    at('09:01'),
    { value: BAD, timestamp: Date.now() },
  ])
  const filter = {
    since: '2026-03-01 09:00:38',
    until: '1h30m ago',
    topic: ' events ',
    partition: ' 0',
    cause: 'missing_schema ',
  }
  const words = Object.entries(filter).flatMap(([name, value]) => [`--${name}`, value])
  expect((await lake.dlq('list', words)).out.match(/^\S+/gm)).toEqual(['events/0/1', 'events/0/2'])
  expect(await found(lake, filter)).toEqual([1, 2])
  expect(await summarizeLetters(lake.config(), { filter })).toMatchObject({ total: 2 })
  expect(await replayLetters(lake.config(), { filter, apply: true })).toMatchObject({ matched: 2 })
  expect(await purgeLetters(lake.config(), { filter, apply: true })).toMatchObject({ letters: 2 })
})

it('suggests a field for a mistyped one, but not for one that merely has no letters', async () => {
  const lake = await lakeOf((lake) => [...lake.good('a'), cut(lake)])
  expect(await lake.dlq('purge --yes --field mgs')).toMatchObject({
    status: 2,
    err: expect.stringContaining('did you mean "msg"?'),
  })
  expect(await found(lake, { field: ' msg ' })).toEqual([1])
  expect(await found(lake, { field: 'id' })).toEqual([])
})

it("erases nothing for a program's misspelt condition", async () => {
  const lake = await lakeOf(() => [BAD])
  await expect(purgeLetters(lake.config(), { filter: { mesage: 'x' }, apply: true })).rejects.toThrow('"message"?')
  expect(await found(lake, {})).toEqual([0])
})

it('reads a text in single or curly quotes, and a schema id with a leading zero', async () => {
  const lake = await lakeOf((lake) => [...keyed('ada', "'bob'", 'bob'), cut(lake)])
  for (const key of ["'ada'", '‘ada’', '“ada”']) expect(await found(lake, { key })).toEqual([0])
  expect(await found(lake, { key: "'bob'" })).toEqual([1])
  expect(await found(lake, { contains: '“ada”' })).toEqual([0])
  const { schemaId } = (await lake.letters())[3].cause
  expect(await found(lake, { schemaId: `0${schemaId}` })).toEqual([3])
})

it('suggests the field inside a record at which letters fail', async () => {
  const NESTED = record('order', { name: 'customer', type: record('customer', { name: 'name', type: 'string' }) })
  const lake = await lakeOf((lake) => {
    const event = lake.writer(NESTED)({ customer: { name: 'cut short' } })
    return [event, event.subarray(0, -3)]
  })
  await expect(found(lake, { field: 'customer' })).rejects.toThrow('did you mean "customer.name"?')
})
