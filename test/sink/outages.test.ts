import { existsSync } from 'node:fs'
import avro from 'avsc'
import { describe, expect, it } from 'vitest'
import { SluiceError } from '../../src/core/errors.ts'
import { varint } from '../../src/core/slice.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { scriptedFaults } from '../support/faulty-store.ts'
import { createLake, framed } from '../support/lake.ts'
import { BAD, eventually, ID, REC, recLake, record } from './helpers.ts'

const NEWER = record('rec', ...REC.fields, { name: 'n', type: 'int', default: 0 })
const NOT_FOUND = { status: 404, body: { error_code: 40403, message: 'Schema not found' } }
const QUICK = { batch: { maxAge: '20ms' } }

describe('a bad event', () => {
  it('becomes a letter that says what is wrong, beside its neighbours, and stays out of the log', async () => {
    const lake = await recLake()
    const [good] = lake.good('s3cr3t')
    const endless = (items) => {
      const { id } = lake.writer(record('rec', { name: `${items}s`, type: { type: 'array', items } }), items)
      return framed(id, varint(2 ** 31))
    }
    const cases = [
      [BAD, /JSON/],
      [Buffer.alloc(0), /empty/],
      [Buffer.concat([good, Buffer.from('x')]), /left over/],
      [Buffer.from(good).fill(0xff, 6, 7), /^id .*UTF-8/],
      [endless('string'), /^strings/],
      [endless('null'), /^nulls/],
      [lake.writer(record('rec', { name: 'id', type: 'boolean' }), 'other')({ id: true }), /^id /],
    ]
    lake.send([...lake.good('a'), ...cases.map(([value]) => value), ...lake.good('b')])
    await lake.catchUp()
    expect(await lake.ids()).toEqual(['a', 'b'])
    expect((await lake.letters()).map(({ cause }) => `${cause.path} ${cause.message}`)).toEqual(
      cases.map(([, pattern]) => expect.stringMatching(pattern)),
    )
    expect(JSON.stringify(lake.logs)).not.toContain('s3cr3t')
  })

  it('is not what a tombstone is', async () => {
    const lake = await recLake()
    lake.send([...lake.good('a'), { key: Buffer.from('k'), value: null }])
    await lake.catchUp()
    expect([await lake.ids(), await lake.letterIds(), (await lake.position()).next]).toEqual([['a', null], [], 2])
  })
})

describe('the registry', () => {
  it.each([
    ['an HTML page', { status: 200, body: '<html>' }],
    ['503', { status: 503 }],
    ['401', { status: 401 }],
    ['"not found", as a replica that lags does', NOT_FOUND],
  ])('holds only the partition with a new id while it answers %s', async (_, reply) => {
    const lake = await recLake({ partitions: 2, dataset: QUICK })
    lake.json.schemaRegistry.notFoundGrace = '1h'
    const newer = lake.writer(NEWER, 'newer')
    lake.registry.intercept(({ path }) => (path.includes(`/ids/${newer.id}`) ? reply : undefined))
    lake.send([...lake.good('a'), newer({ id: 'b', msg: null, n: 1 })], 0)
    lake.start()
    await eventually(() => expect(lake.logged('the partition waits')).not.toEqual([]))
    lake.send(lake.good('c'), 1)
    await eventually(async () => expect(await lake.ids()).toEqual(['a', 'c']))
    lake.registry.intercept()
    await eventually(async () => expect(await lake.ids()).toEqual(['a', 'b', 'c']))
    expect([await lake.letterIds(), existsSync(lake.attemptsFile())]).toEqual([[], false])
  })

  it('is not believed while it knows nothing of the topic', async () => {
    const lake = await createLake()
    lake.send([framed(1, avro.Type.forSchema(REC).toBuffer({ id: 'a', msg: null }))])
    const running = lake.catchUp()
    await eventually(() => expect(lake.logs.at(-1).reason).toContain('may be the wrong registry'))
    expect(lake.writer(REC).id).toBe(1)
    await running
    expect([(await lake.table()).files.size, await lake.letters()]).toEqual([1, []])
  })

  it('is asked once for each unknown id of old events, none of which waits', async () => {
    const lake = await recLake()
    lake.json.schemaRegistry.notFoundGrace = '1h'
    lake.send(Array.from({ length: 1200 }, (_, n) => ({ value: framed(1000 + (n % 600), BAD), timestamp: 0 })))
    await lake.catchUp()
    expect(await lake.letters()).toHaveLength(1200)
    expect(lake.registry.requests.filter(({ path }) => path.includes('/ids/')).length).toBeLessThan(610)
    expect(lake.logged('waits')).toEqual([])
  })

  it('is asked again for an event that is newer than its "not found"', async () => {
    const lake = await recLake({ dataset: QUICK })
    const value = framed(lake.write.id + 1, Buffer.from('\x02a\x02\x02'))
    lake.start()
    lake.send([value])
    await eventually(async () => expect(await lake.letterIds()).toEqual(['events/0/0']))
    lake.writer(NEWER)
    lake.send([value])
    await eventually(async () => expect(await lake.ids()).toEqual(['a']))
  })

  it('resolves references two deep, and a GUID in a header', async () => {
    const lake = await recLake({ dataset: { name: '{record}' } })
    lake.registry.behaviour.guids = true
    const country = record('Country', { name: 'code', type: 'string' })
    const refer = (name) => [{ name, subject: name, version: 1 }]
    lake.registry.register('Country', country)
    lake.registry.register('Address', record('Address', { name: 'country', type: 'Country' }), refer('Country'))
    const id = lake.registry.register('Order', record('Order', ID, { name: 'to', type: 'Address' }), refer('Address'))
    const guid = Buffer.from(`01${lake.registry.guidOf(id).replaceAll('-', '')}`, 'hex')
    lake.send([
      framed(id, Buffer.from('\x02a\x04SE')),
      { value: Buffer.from('\x02b\x04SE'), headers: [{ key: '__value_schema_id', value: guid }] },
    ])
    await lake.catchUp()
    expect(await lake.ids('Order')).toEqual(['a', 'b'])
  })

  it('does not hold up a stop by hanging', async () => {
    const lake = await recLake()
    const newer = lake.writer(NEWER, 'newer')
    const isNewer = ({ path }) => path.includes(`/ids/${newer.id}`)
    lake.registry.intercept((request) => (isNewer(request) ? new Promise(() => {}) : undefined))
    lake.send([...lake.good('a'), newer({ id: 'b', msg: null, n: 1 })])
    const { stop } = lake.start()
    await eventually(() => expect(lake.registry.requests.some(isNewer)).toBe(true))
    await stop()
    expect([await lake.ids(), lake.logged('waits')]).toEqual([['a'], []])
  })
})

describe('a hold for an outage', () => {
  it('ends when the broker is back, even if no event comes', async () => {
    const lake = await recLake()
    const [partition] = lake.topic
    partition.range = () => Promise.reject(new SluiceError('SOURCE_FAILED', 'no leader'))
    await lake.sink()
    await eventually(() => expect(lake.attempts().hold).toMatchObject({ code: 'SOURCE_FAILED', error: 'no leader' }))
    delete partition.range
    await eventually(() => expect(existsSync(lake.attemptsFile())).toBe(false))
  })

  it('ends when the store is back, even if no event comes', async () => {
    const lake = await recLake()
    const clock = new FakeClock()
    const sink = await lake.sink({ faults: scriptedFaults(['fail']), change: () => ({ clock }) })
    await eventually(() => expect(sink.holds).toMatchObject([{ hold: { code: 'STORE_FAILED' } }]))
    await eventually(async () => {
      await clock.advance(15_000)
      expect(sink.holds).toEqual([])
    })
  })

  it('does not begin later than the event that it was first held at', async () => {
    const lake = await recLake()
    lake.registry.intercept(() => ({ status: 503 }))
    lake.send(lake.good('a', 'b'))
    const running = lake.catchUp()
    await eventually(() => expect(lake.logged('waits')).not.toEqual([]))
    lake.topic[0].keep(1)
    await expect(running).rejects.toThrow('offsets 0-0 were deleted')
  })
})

describe('a failure of the store is called that', () => {
  const failOnce = (folder) => {
    let left = 1
    return ({ path }) => (path.includes(folder) && left-- > 0 ? 'fail' : undefined)
  }
  const codes = (lake) => lake.logged('waits, and').map(({ code }) => code)

  it.each(['handle', 'sync'])("when it comes through the policy's %s", async (method) => {
    const lake = await recLake({ dataset: QUICK })
    const policy = ({ deadLetters }) => ({
      async handle(event, cause) {
        deadLetters.add(event, cause)
        if (method === 'handle') await deadLetters.sync()
      },
      sync: () => deadLetters.sync(),
      close() {},
    })
    lake.send([BAD])
    await lake.sink({ faults: failOnce('/letters/'), change: () => ({ policy }) })
    await eventually(async () => expect(await lake.letterIds()).toEqual(['events/0/0']))
    expect([codes(lake), (await lake.letters())[0].attempts.length]).toEqual([['STORE_FAILED'], 1])
  })

  it("when a record's table cannot be opened", async () => {
    const lake = await recLake({ dataset: { ...QUICK, name: '{record}' } })
    lake.send(lake.good('a'))
    await lake.sink({ faults: failOnce('rec/_delta_log/') })
    await eventually(async () => expect(await lake.ids('rec')).toEqual(['a']))
    expect(codes(lake)).toEqual(['STORE_FAILED'])
  })
})
