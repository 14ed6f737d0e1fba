import avro from 'avsc'
import { describe, expect, it } from 'vitest'
import { ConfigError } from '../../src/core/errors.ts'
import { scriptedFaults } from '../support/faulty-store.ts'
import { describeWithPython } from '../support/python.ts'
import { BAD, eventually, ID, REC, recLake, record, watchedPolicy } from './helpers.ts'

const USER = record('user', { name: 'username', type: 'string' })
const body = (schema, value) => avro.Type.forSchema(schema).toBuffer(value)
const naming = (schema) => [{ key: 'flume.avro.schema.literal', value: Buffer.from(JSON.stringify(schema)) }]
const flume = (schema, value) => ({ value: body(schema, value), headers: naming(schema) })
const THREE = ['1', '2', '3'].map((id) => flume(REC, { id, msg: `msg${id}` }))

async function pinnedLake(dataset = {}) {
  const lake = await recLake({ dataset: { schema: 'rec.avsc', ...dataset } })
  lake.file('rec.avsc', REC)
  lake.send(THREE)
  return lake
}

describe('a batch', () => {
  it.each([[[]], [[{ type: 'identity', source: 'id', name: 'by_id' }]]])(
    'shows its rows after the commit and not before, partitioned by %j',
    async (partitionBy) => {
      const lake = await pinnedLake({ partitionBy, batch: { maxEvents: 3 } })
      const seenAtSync = []
      await lake.sink(watchedPolicy(async () => void seenAtSync.push(await lake.ids())))
      await eventually(async () => expect(await lake.ids()).toEqual(['1', '2', '3']))
      expect(seenAtSync).toEqual([[]])
    },
  )

  it('ends by age when no further event arrives', async () => {
    const lake = await recLake({ dataset: { batch: { maxAge: '50ms' } } })
    lake.start()
    lake.send(lake.good('a'))
    await eventually(async () => expect(await lake.ids()).toEqual(['a']))
  })

  it('ends by size', async () => {
    const lake = await recLake({ dataset: { batch: { maxBytes: '1KiB' } } })
    lake.send(lake.good(...['a', 'b', 'c', 'd'].map((id) => id.repeat(600))))
    await lake.catchUp()
    expect(lake.logged('committed').map(({ rows }) => rows)).toEqual([2, 2])
  })

  it('rolls back when the store fails, without a call to handle', async () => {
    const lake = await pinnedLake({ batch: { maxEvents: 3 } })
    const { lives, change } = watchedPolicy()
    await lake.sink({ change, faults: scriptedFaults(['fail'], ({ name }) => name === 'write') })
    await eventually(async () => expect(await lake.ids()).toEqual(['1', '2', '3']))
    expect(lives).toEqual([['close'], ['sync']])
  })

  it.each(['handle', 'sync', 'close'])('rolls back when %s throws once, and then lands once', async (failing) => {
    const lake = await pinnedLake()
    lake.send([BAD])
    const visible = []
    let hasThrown = false
    const { lives, change } = watchedPolicy(async (method) => {
      if (lives.length === 2 && visible.length === 0) visible.push([await lake.ids(), await lake.letterIds()])
      if (method !== failing || hasThrown) return
      hasThrown = true
      throw new Error('once')
    })
    const sink = await lake.sink({ change: (options) => ({ ...change(options), until: () => 4 }) })
    await eventually(() => expect(sink.isAtEnd).toBe(true))
    expect(visible).toEqual([[[], []]])
    expect([await lake.ids(), await lake.letterIds()]).toEqual([['1', '2', '3'], ['events/0/3']])
    expect(lives.map((calls) => calls.filter((call) => call === 'close').length)).toEqual([1, 1])
  })
})

describeWithPython('a pinned schema', () => {
  it('fills in defaults, and leaves a new column null in older rows', async () => {
    const lake = await pinnedLake()
    lake.send([flume(record('rec', ID), { id: '4' })])
    await lake.catchUp()
    const wider = record('rec', ...REC.fields, { name: 'priority', type: 'int', default: 0 })
    lake.file('rec.avsc', wider)
    lake.send([flume(wider, { id: '5', msg: null, priority: 1 })])
    await lake.catchUp()
    expect((await lake.rows()).map(({ msg, priority }) => [msg, priority])).toEqual([
      ['msg1', null],
      ['msg2', null],
      ['msg3', null],
      ['default', null],
      [null, 1],
    ])
  })
})

describe.each([
  ['of another record', flume(USER, { username: 'x' }), 'SCHEMA_MISMATCH'],
  ['that names no schema', { value: body(REC, { id: '4', msg: null }), headers: [] }, 'MISSING_SCHEMA'],
  ['with the body of another record', { ...flume(USER, { username: 'x' }), headers: naming(REC) }, 'MALFORMED_BODY'],
])('an event %s', (_, event, code) => {
  it('is saved with its body and headers', async () => {
    const lake = await pinnedLake()
    lake.send([event])
    await lake.catchUp()
    expect(await lake.ids()).toEqual(['1', '2', '3'])
    const headers = event.headers.map(({ key, value }) => ({ key, value: value.toString('base64') }))
    expect(await lake.letters()).toMatchObject([{ value: event.value.toString('base64'), headers, cause: { code } }])
  })

  it('stays unconsumed under retry, with no row past it', async () => {
    const lake = await pinnedLake({ failurePolicy: 'retry' })
    lake.send([event, ...lake.good('5')])
    const { stop } = lake.start()
    await eventually(() => expect(lake.logged('will be tried again').length).toBeGreaterThan(2))
    await stop()
    expect([await lake.ids(), await lake.letterIds(), (await lake.position()).next]).toEqual([['1', '2', '3'], [], 3])
  })
})

it('counts what it discards and the tombstones that it skips', async () => {
  const lake = await recLake({ dataset: { failurePolicy: 'discard', tombstones: 'skip' } })
  lake.send([null, BAD, ...lake.good('a'), null])
  await lake.catchUp()
  expect([await lake.ids(), await lake.letterIds()]).toEqual([['a'], []])
  expect(await lake.position()).toMatchObject({ next: 4, tallies: { events: 4, letters: 0, discarded: 1, skipped: 2 } })
})

describe('a plugin', () => {
  async function withPlugin(source, options = {}) {
    const lake = await recLake({ dataset: { failurePolicy: { module: './policy.mjs', options } } })
    if (source) lake.file('policy.mjs', source)
    lake.send([BAD, BAD, ...lake.good('a')])
    return lake
  }

  it('gets its options, and its letters are stored once even if it never syncs them', async () => {
    const lake = await withPlugin(
      `export default ({ options, deadLetters }) => ({
        handle(event, cause) { if (event.offset === BigInt(options.keep)) for (const _ of [1, 2]) deadLetters.add(event, cause) },
        sync() {}, close() {} })`,
      { keep: 1 },
    )
    await lake.catchUp()
    expect(await lake.letterIds()).toEqual(['events/0/1'])
    expect((await lake.position()).tallies).toMatchObject({ letters: 1, discarded: 1 })
  })

  it('cannot save an event that it was not handed', async () => {
    const lake = await withPlugin(`export default ({ deadLetters }) => ({
      handle: (event, cause) => deadLetters.add({ ...event, offset: 2n }, cause), sync() {}, close() {} })`)
    lake.json.retry = { backoff: { type: 'none' } }
    await expect(lake.catchUp()).rejects.toThrow('events/0/2 is not an event that the open batch has handed')
    expect(await lake.letterIds()).toEqual([])
  })

  it.each([
    ['is missing', undefined],
    ['exports no builder', 'export default {}'],
    ['builds no policy', 'export default () => ({ handle() {} })'],
  ])('that %s is an error of the config', async (_, source) => {
    const running = (await withPlugin(source)).catchUp()
    await expect(running).rejects.toBeInstanceOf(ConfigError)
    await expect(running).rejects.toThrow('datasets[0].failurePolicy')
  })
})
