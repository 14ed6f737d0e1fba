import { readFileSync } from 'node:fs'
import { describe, expect, it } from 'vitest'
import { z } from 'zod'
import { ConfigError, NonRecoverableEventError } from '../../src/core/errors.ts'
import { LetterBatch } from '../../src/letters/batch.ts'
import { letterStore } from '../../src/letters/location.ts'
import { readLetters } from '../../src/letters/read.ts'
import { LocalStore } from '../../src/store/local.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { FaultyStore, scriptedFaults } from '../support/faulty-store.ts'
import { open, schema, tempFolder } from '../table/helpers.ts'

const malformed = new NonRecoverableEventError('MALFORMED_BODY', 'cut "short"', { schemaId: '7', path: 'a.b', byte: 0 })
const unknown = new NonRecoverableEventError('MISSING_SCHEMA', 'no such id')
const event = (offset, fields = {}) => ({
  ...{ topic: 'orders', partition: 0, offset: BigInt(offset), epoch: 0, timestamp: offset },
  ...{ key: null, value: Buffer.from(`value ${offset}`), headers: [], ...fields },
})

async function ledger(store = new MemoryStore()) {
  const table = await open(store)
  const { store: letters, properties } = letterStore(table)
  const batch = (...events) => {
    const batch = new LetterBatch(table, letters)
    for (const event of events) batch.add(event, malformed, [])
    return batch
  }
  const commit = async (batch) => {
    await batch.sync()
    return table.commit({ schema, properties, marks: batch.marks(), oldestStamp: batch.oldestStamp })
  }
  const read = async (filter = {}) => {
    const found = []
    for await (const letter of readLetters(table, letters, filter)) found.push(letter)
    return found
  }
  return { table, letters, batch, commit, read, ids: async (filter = {}) => (await read(filter)).map(({ id }) => id) }
}

describe('a letter', () => {
  it('holds the event byte for byte, and fits the published schema', async () => {
    const { batch, commit, read } = await ledger()
    const attempts = [{ node: 'a', startedAt: 't0', finishedAt: 't1', error: 'line\nbreak' }]
    const headers = [
      { key: 'h', value: null },
      { key: '\uFFFD', rawKey: Buffer.from([255]), value: Buffer.from('a') },
    ]
    const letters = batch(event(1, { timestamp: null, value: null }), event(2, { timestamp: 9e15 }))
    letters.add(
      event(41, { epoch: 1, key: Buffer.alloc(0), value: Buffer.from([0, 255]), headers }),
      malformed,
      attempts,
    )
    await commit(letters)
    const [timeless, far, full] = await read()
    expect(full).toEqual({
      ...{ id: 'orders/0/41@1', topic: 'orders', partition: 0, offset: '41', epoch: 1 },
      ...{ timestamp: '1970-01-01T00:00:00.041Z', key: '', value: 'AP8=', attempts },
      headers: [headers[0], { key: '\uFFFD', rawKey: '/w==', value: 'YQ==' }],
      cause: { code: 'MALFORMED_BODY', message: 'cut "short"', schemaId: '7', path: 'a.b', byte: 0 },
    })
    expect(timeless).toMatchObject({ timestamp: null, value: null })
    expect(far).toMatchObject({ timestamp: null, timestampMillis: '9000000000000000' })
    const published = z.fromJSONSchema(JSON.parse(readFileSync('schemas/letter.schema.json', 'utf8')))
    expect([timeless, far, full, { ...full, offset: 41 }].map((letter) => published.safeParse(letter).success)).toEqual(
      [true, true, true, false],
    )
  })

  it('has its own time, to the millisecond, from the first date to the last', async () => {
    const { batch, commit, read } = await ledger()
    const times = [-8.64e15, -1001, -1, 0, 7, 999, 1000, 8.64e15 - 1, 8.64e15]
    await commit(batch(...times.map((timestamp, offset) => event(offset, { timestamp }))))
    expect((await read()).map(({ timestamp }) => timestamp)).toEqual(times.map((time) => new Date(time).toISOString()))
  })

  it.each(['..', 'a/b "c".avro', 'é'.repeat(300)])('of any topic name is kept (%#)', async (topic) => {
    const { batch, commit, ids } = await ledger(new LocalStore(tempFolder()))
    await commit(batch(event(1, { topic })))
    expect(await ids({ id: `${topic}/0/1` })).toEqual([`${topic}/0/1`])
  })
})

describe('the ledger', () => {
  it('shows only letters whose commit landed', async () => {
    const { batch, commit, ids } = await ledger()
    const [winner, loser] = [batch(event(1)), batch(event(1), event(2))]
    await loser.sync()
    expect(await ids()).toEqual([])
    await commit(winner)
    loser.add(event(3), malformed, [])
    expect([await commit(loser), await ids()]).toEqual(['fenced', ['orders/0/1']])
  })

  it('gives letters in order, however they were added and synced', async () => {
    const { batch, commit, ids } = await ledger()
    const first = batch(event(10), event(2), event(1, { partition: 10 }), event(1, { partition: 9 }))
    const syncing = first.sync()
    await Promise.resolve()
    first.add(event(9), malformed, [])
    await Promise.all([syncing, commit(first)])
    await commit(batch(event(0, { epoch: 1 }), event(11), event(5, { topic: 'a' })))
    expect(await ids()).toEqual([
      'a/0/5',
      ...['0/2', '0/9', '0/10', '0/11', '0/0@1', '9/1', '10/1'].map((id) => `orders/${id}`),
    ])
  })

  it.each(['fail', 'lose', 'late'])('holds each letter once after a sync that met a fault (%s)', async (fault) => {
    const store = new FaultyStore(
      new MemoryStore(),
      scriptedFaults([fault], ({ name }) => name === 'finish'),
    )
    const { batch, commit, ids } = await ledger(store)
    const letters = batch(event(1), event(1, { partition: 1 }))
    await expect(letters.sync()).rejects.toThrow('injected')
    expect(() => letters.marks()).toThrow('not synced')
    letters.add(event(2), malformed, [])
    await commit(letters)
    await store.settle()
    expect([letters.pendingBytes, await ids()]).toEqual([0, ['orders/0/1', 'orders/0/2', 'orders/1/1']])
  })

  it('splits a large batch, and reads one file to find one letter', async () => {
    const store = new FaultyStore(new MemoryStore())
    const { letters, batch, commit, ids } = await ledger(store)
    await commit(batch(...[1, 2, 3].map((offset) => event(offset, { value: Buffer.alloc(2 ** 21) }))))
    expect(await letters.list('')).toHaveLength(3)
    store.plan = scriptedFaults([undefined, 'fail'], ({ name }) => name === 'get')
    expect(await ids({ id: 'orders/0/2' })).toEqual(['orders/0/2'])
  })

  it('keeps the bytes of full files apart, while one waits after a failed sync and others reuse buffers', async () => {
    const store = new FaultyStore(new MemoryStore())
    const { batch, commit, read } = await ledger(store)
    const large = (offset, partition) => event(offset, { partition, value: Buffer.alloc(2 ** 20, offset) })
    const waiting = batch(large(1, 0), large(2, 0))
    store.plan = scriptedFaults(['fail'], ({ name }) => name === 'upload')
    await expect(waiting.sync()).rejects.toThrow()
    for (const offset of [3, 5]) await commit(batch(large(offset, 1), large(offset + 1, 1)))
    await commit(waiting)
    const isWhole = ({ offset, value }) => value === large(Number(offset)).value.toString('base64')
    expect((await read()).map(isWhole)).toEqual(Array(6).fill(true))
  })

  it('names a file that is damaged or missing', async () => {
    const { letters, batch, commit, read } = await ledger()
    await commit(batch(event(1)))
    const [{ path }] = await letters.list('')
    await letters.put(path, [Buffer.from(String(await letters.get(path)).replace('dmFs', 'dmFt'))])
    await expect(read()).rejects.toThrow(`${path} is damaged`)
    await letters.delete(path)
    await expect(read()).rejects.toThrow(`topics/orders/0/*${/-n\d+-/.exec(path)}*.jsonl is missing`)
  })
})

it.each([
  [{ id: 'orders/0/2' }, [2]],
  [{ id: 'orders/0/2@1' }, []],
  [{ id: 'orders/0/2', topic: 'other' }, []],
  [{ topic: 'other' }, [4]],
  [{ partition: 0 }, [1, 2, 3]],
  [{ cause: 'MISSING_SCHEMA' }, [3]],
  [{ schemaId: '7', partition: 0 }, [1, 2]],
  [{ since: 2 }, [2, 3]],
  [{ until: 2 }, [1]],
  [{ key: 'k1' }, [1]],
  [{ key: 'k' }, []],
  [{ contains: 'ue 3' }, [3]],
  [{ contains: 'k1' }, [1, 2]],
])('the filter %j finds %j', async (filter, offsets) => {
  const { batch, commit, read } = await ledger()
  const letters = batch(
    event(1, { key: Buffer.from('k1') }),
    event(2, { headers: [{ key: 'h', value: Buffer.from('k1') }] }),
    event(4, { topic: 'other', partition: 1, timestamp: null }),
  )
  letters.add(event(3), unknown, [])
  await commit(letters)
  expect((await read(filter)).map(({ offset }) => Number(offset))).toEqual(offsets)
})

it('explains an id that is not one', async () => {
  await expect((await ledger()).read({ id: '41' })).rejects.toThrow('looks like orders/0/41')
})

it('refuses another place for letters than the one that the table recorded', async () => {
  const root = new MemoryStore()
  const table = await open(root.child('table'))
  const { store, properties } = letterStore(table, root.child('letters'))
  await table.commit({ schema, properties, marks: [] })
  expect(store.url).toBe(`memory:/letters/${table.id}`)
  expect(letterStore(table, root.child('letters')).properties).toEqual(properties)
  expect(() => letterStore(table)).toThrow(ConfigError)
  expect(() => letterStore(table, root.child('elsewhere'))).toThrow(store.url)
})
