import { describe, expect, it } from 'vitest'
import { eventually, recLake } from '../../sink/helpers.ts'
import { createLake, framed } from '../../support/lake.ts'
import { body, rawWriter, record } from '../avro/helpers.ts'
import { LOOKS_LIKE_GUID, reference, stalled, status } from './helpers.ts'

const QUICK = { batch: { maxAge: '20ms' } }
const UNKNOWN_ID = framed(999_999, body('x'))
const ORDER = record('Order', { id: 'string' }, { namespace: 'shop' })
const NEWER = record('Order', { id: 'string', n: 'int' }, { namespace: 'shop' })

const outcome = async (lake) => ({
  rows: (await lake.table()).files.size === 0 ? [] : (await lake.rows()).map(({ id }) => id),
  letters: (await lake.letters()).map(({ offset }) => Number(offset)),
})

describe('an event that starts like a GUID', () => {
  const isForGuid = ({ path }) => path.includes('/guids/')

  it.each([
    ["Confluent's before 8.0", { status: 404, body: { error_code: 404, message: 'HTTP 404 Not Found' } }],
    ["Redpanda's", { status: 404, body: { code: 404, message: 'Not found' } }],
    ['a gateway that lists its paths', { status: 403, body: '<html>' }],
    ['a server with another method there', { status: 405 }],
  ])('is a letter where the registry answers as %s does', async (_, reply) => {
    const lake = await recLake()
    lake.registry.intercept((request) => (isForGuid(request) ? reply : undefined))
    lake.send([LOOKS_LIKE_GUID, ...lake.good('a'), LOOKS_LIKE_GUID])
    await lake.catchUp()
    expect(await outcome(lake)).toEqual({ rows: ['a'], letters: [0, 2] })
    expect((await lake.letters())[0].cause.code).toBe('MISSING_SCHEMA')
  })

  /** One event has landed, so the registry is trusted. The next is good, and names its schema by GUID. */
  async function runningLake() {
    const lake = await recLake({ dataset: QUICK })
    lake.registry.behaviour.guids = true
    lake.send(lake.good('a'))
    lake.start()
    await eventually(async () => expect(await lake.ids()).toEqual(['a']))
    const byGuid = (id, text) => body(Buffer.from(`01${lake.registry.guidOf(id).replaceAll('-', '')}`, 'hex'), text, 1)
    return Object.assign(lake, { byGuid })
  }

  it.each([404, 403, 503])('waits while a proxy answers everything with %i', async (status) => {
    const lake = await runningLake()
    lake.registry.intercept(() => ({ status, body: '<html>' }))
    lake.send([lake.byGuid(1, 'b')])
    expect(await stalled(lake)).toContain(`HTTP ${status}`)
    lake.registry.intercept()
    await eventually(async () => expect(await outcome(lake)).toEqual({ rows: ['a', 'b'], letters: [] }))
  })

  it('lands if the outage ends between two requests', async () => {
    const lake = await runningLake()
    const replies = [{ status: 404 }]
    lake.registry.intercept(() => replies.shift())
    lake.send([lake.byGuid(1, 'b')])
    await eventually(async () => expect(await outcome(lake)).toEqual({ rows: ['a', 'b'], letters: [] }))
  })

  it('waits if a registry that has served GUIDs stops doing so', async () => {
    const lake = await runningLake()
    lake.send([lake.byGuid(1, 'b')])
    await eventually(async () => expect(await lake.ids()).toEqual(['a', 'b']))
    lake.registry.intercept((request) => (isForGuid(request) ? { status: 404 } : undefined))
    lake.send([LOOKS_LIKE_GUID])
    expect([await stalled(lake), await lake.letters()]).toEqual([expect.stringContaining('HTTP 404'), []])
  })

  it('waits if the URL has a wrong path', async () => {
    const lake = await recLake()
    lake.json.schemaRegistry.url += '/wrong'
    lake.send([LOOKS_LIKE_GUID])
    lake.start()
    expect([await stalled(lake), await lake.letters()]).toEqual([
      expect.stringContaining('check schemaRegistry.url'),
      [],
    ])
  })
})

describe('a registry that answers 403 for other subjects and unknown ids', () => {
  async function guardedLake(readable, dataset = {}) {
    const lake = await createLake({ dataset: { ...QUICK, ...dataset } })
    const granted = new Set(readable)
    lake.registry.behaviour.mayRead = (subject) => granted.has(subject)
    return Object.assign(lake, { granted })
  }
  const landed = (lake, rows, letters = []) =>
    eventually(async () => expect(await outcome(lake)).toEqual({ rows, letters }))

  describe.each(['events-value', 'shop.Order', 'events-shop.Order'])('with a right to %s alone', (subject) => {
    it.each([
      ['for an id', false],
      ['also for the subject that comes with an id', true],
    ])('lands good events and makes letters of garbage, if it checks rights %s', async (_, checksQuery) => {
      const lake = await guardedLake([subject])
      const write = rawWriter(lake, ORDER, subject)
      lake.registry.intercept(({ path }) =>
        checksQuery && path.includes('?subject=') && !path.endsWith(`=${subject}`) ? { status: 403 } : undefined,
      )
      lake.send([UNKNOWN_ID, write('a'), LOOKS_LIKE_GUID, framed(77, body()), write('b')])
      await lake.catchUp()
      expect(await outcome(lake)).toEqual({ rows: ['a', 'b'], letters: [0, 2, 3] })
      expect((await lake.letters())[0].cause.message).toContain('999999 that Sluice may read')
    })

    it('waits while the right is revoked', async () => {
      const lake = await guardedLake([subject])
      lake.send([rawWriter(lake, ORDER, subject)('a')])
      lake.start()
      await landed(lake, ['a'])
      lake.granted.clear()
      lake.send([rawWriter(lake, NEWER, subject)('b', 1)])
      expect(await stalled(lake)).toContain('HTTP 403')
      lake.granted.add(subject)
      await landed(lake, ['a', 'b'])
    })
  })

  it("makes a letter of a lone bad event after a restart, by the table's own id", async () => {
    const lake = await guardedLake(['shop.Order'])
    for (const value of [rawWriter(lake, ORDER, 'shop.Order')('a'), UNKNOWN_ID]) {
      lake.send([value])
      await lake.catchUp()
    }
    expect(await outcome(lake)).toEqual({ rows: ['a'], letters: [1] })
  })

  it("waits after a restart if the right to the table's own id is revoked, though another remains", async () => {
    const lake = await guardedLake(['old', 'new'])
    const write = rawWriter(lake, ORDER, 'old')
    lake.send([write('a')])
    await lake.catchUp()
    lake.granted.delete('old')
    lake.send([write('b'), rawWriter(lake, NEWER, 'new')('c', 1)])
    lake.start()
    expect([await stalled(lake), await lake.letters()]).toEqual([expect.stringContaining('HTTP 403'), []])
  })

  it('lands an event whose right comes back between two requests', async () => {
    const lake = await guardedLake([])
    lake.registry.intercept(({ path }) => void (path.endsWith('/latest') && lake.granted.add('events-value')))
    lake.send([rawWriter(lake, ORDER)('a')])
    await lake.catchUp()
    expect(await outcome(lake)).toEqual({ rows: ['a'], letters: [] })
  })

  it('waits with a wrong password', async () => {
    const lake = await guardedLake(['events-value'])
    lake.registry.behaviour.auth = { username: 'sluice', password: 'right' }
    Object.assign(lake.json.schemaRegistry, { username: 'sluice', password: 'wrong' })
    lake.send([UNKNOWN_ID, rawWriter(lake, ORDER)('a')])
    lake.start()
    expect([await stalled(lake), await lake.letters()]).toEqual([expect.stringContaining('HTTP 401'), []])
  })

  it('does not take a right to the values for one to the keys', async () => {
    const lake = await guardedLake(['events-value'], { key: 'avro' })
    lake.send([{ value: rawWriter(lake, ORDER)('a'), key: rawWriter(lake, '"int"', 'events-key')(1) }])
    lake.start()
    expect(await stalled(lake)).toContain('subject=events-key')
    lake.granted.add('events-key')
    await landed(lake, ['a'])
  })

  it("does not take a right to one topic for one to the dataset's other", async () => {
    const lake = await guardedLake(['events-value'], { topics: ['events', 'others'] })
    const [others] = lake.source.createTopic('others', 1)
    lake.send([rawWriter(lake, ORDER)('a')])
    await lake.catchUp()
    others.append([{ value: rawWriter(lake, NEWER, 'others-value')('b', 1) }])
    lake.start()
    expect([await stalled(lake), await lake.letters()]).toEqual([expect.stringContaining('subject=others-value'), []])
  })

  it('waits for the right to a subject that a schema refers to, and names it', async () => {
    const lake = await guardedLake(['events-value'])
    lake.registry.register('Status', status('PAID'))
    const id = lake.registry.register('events-value', record('Order', { id: 'Status' }), [reference('Status')])
    lake.registry.register('events-value', ORDER)
    lake.send([framed(id, body(0))])
    lake.start()
    expect(await stalled(lake)).toContain('refuses version 1 of the subject Status')
    lake.granted.add('Status')
    await landed(lake, ['PAID'])
  })

  it('waits if the subject is revoked while another still shares its old id', async () => {
    const lake = await guardedLake(['events-value', 'others-value'])
    lake.registry.register('others-value', ORDER)
    lake.send([rawWriter(lake, ORDER)('a')])
    lake.start()
    await landed(lake, ['a'])
    lake.granted.delete('events-value')
    lake.send([rawWriter(lake, NEWER)('b', 1)])
    expect([await stalled(lake), await lake.letters()]).toEqual([expect.stringContaining('HTTP 403'), []])
  })

  it("does not read the default context's id in place of the topic's, which is refused", async () => {
    const lake = await guardedLake(['others-value'])
    lake.registry.register('others-value', record('Order', { other: 'string' }))
    lake.registry.intercept(({ path }) => (path.includes('?subject=') ? { status: 403 } : undefined))
    lake.send([rawWriter(lake, ORDER, ':.eu:events-value')('a')])
    lake.start()
    await stalled(lake)
    expect(await outcome(lake)).toEqual({ rows: [], letters: [] })
  })
})
