import { describe, expect, it } from 'vitest'
import { NeedsAttentionError } from '../../src/core/errors.ts'
import { arrayOf, field, structOf } from '../../src/engine/types.ts'
import { LocalStore } from '../../src/store/local.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { commitPath } from '../../src/table/delta/log-files.ts'
import { HORIZON_MARK } from '../../src/table/marks.ts'
import { FaultyStore, InjectedFault, randomFaults, scriptedFaults } from '../support/faulty-store.ts'
import { append, appendMany, dataFile, open, schema, tempFolder } from './helpers.ts'

const isCommit = ({ name }) => name === 'putIfAbsent'
const actionsOf = async (table, version) =>
  Object.assign(
    {},
    ...String(await table.store.get(commitPath(version)))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  )

async function rivals(store = new MemoryStore()) {
  const first = await open(store)
  await append(first)
  return [first, await open(store)]
}

describe('a commit', () => {
  it('creates the table, which opening does not', async () => {
    const table = await open(new MemoryStore())
    expect([table.version, table.schema, await table.store.list('')]).toEqual([-1, null, []])
    expect(await append(table)).toBe('landed')
    const again = await open(table.store)
    expect([again.id, again.version, again.schema, again.files.size, again.mark('n')]).toEqual([
      table.id,
      0,
      schema,
      1,
      1,
    ])
  })

  it('is fenced if a rival created the table first, and adopts its id', async () => {
    const store = new MemoryStore()
    const [first, second] = [await open(store), await open(store)]
    await append(first)
    expect(await second.commit({ schema, marks: [] })).toBe('fenced')
    expect(second.id).toBe(first.id)
  })

  it.each([
    [
      'a mark moved',
      (table) => ({ marks: [{ key: 'n', expect: table.mark('n'), next: 7 }] }),
      () => ({ marks: [{ key: 'n', expect: 1 }] }),
    ],
    [
      'an absent mark appeared',
      () => ({ marks: [{ key: 'm', next: 0 }] }),
      () => ({ marks: [{ key: 'm', expect: undefined }] }),
    ],
    [
      'its file was removed',
      (table) => ({ remove: [...table.files.keys()] }),
      (table) => ({ remove: [...table.files.keys()] }),
    ],
    [
      'a column got another type',
      () => ({ schema: structOf([field('x', 'long')]) }),
      () => ({ schema: structOf([field('x', 'string')]) }),
    ],
    ['a property got another value', () => ({ properties: { p: 'a' } }), () => ({ properties: { p: 'b' } })],
    [
      'its own precondition ceased to hold',
      () => ({ marks: [{ key: 'm', next: 0 }] }),
      (table) => ({ holds: () => table.mark('m') === undefined }),
    ],
    [
      'the horizon passed a data file',
      () => ({ marks: [{ key: HORIZON_MARK, next: 9e12 }] }),
      (table) => ({ add: [dataFile(table)] }),
    ],
    [
      'the horizon reached a side file',
      () => ({ marks: [{ key: HORIZON_MARK, next: 5 }] }),
      () => ({ oldestStamp: 5 }),
    ],
  ])('is fenced after a lost race in which %s', async (_, theirs, ours) => {
    const [rival] = await rivals()
    const overtake = async (operation) =>
      void (isCommit(operation) && (await rival.commit({ marks: [], ...theirs(rival) })))
    const table = await open(new FaultyStore(rival.store, overtake))
    expect(await table.commit({ marks: [], ...ours(table) })).toBe('fenced')
    expect((await open(rival.store)).version).toBe(1)
  })

  it('changes the partition columns only of a table without rows, and fences files that lack them', async () => {
    const [table] = await rivals()
    const repartition = () => table.commit({ partitionColumns: ['id'], marks: [] })
    expect(await repartition()).toBe('fenced')
    await table.commit({ remove: [...table.files.keys()], marks: [] })
    expect([await repartition(), await append(table)]).toEqual(['landed', 'fenced'])
  })

  it("keeps a rival's columns and properties", async () => {
    const [first, second] = await rivals()
    await first.commit({ schema: structOf([field('a', 'long')]), properties: { a: '1' }, marks: [] })
    await second.commit({ schema: structOf([field('b', 'long')]), properties: { b: '2' }, marks: [] })
    expect(second.schema.fields.map(({ name }) => name)).toEqual(['id', 'a', 'b'])
    expect(second.properties).toEqual({ a: '1', b: '2' })
  })

  it('repeats neither metadata nor protocol, which it raises only for a column without time zone', async () => {
    const [table] = await rivals()
    await append(table)
    await append(table, { schema: structOf([field('times', arrayOf('timestamp_ntz'))]) })
    expect((await actionsOf(table, 0)).protocol).toEqual({ minReaderVersion: 1, minWriterVersion: 2 })
    expect(Object.keys(await actionsOf(table, 1))).toEqual(['commitInfo', 'txn', 'add'])
    expect((await actionsOf(table, 2)).protocol.writerFeatures).toEqual(['appendOnly', 'invariants', 'timestampNtz'])
  })

  it('lands files stamped past a horizon that is ahead of the clock', async () => {
    const [table] = await rivals()
    await table.commit({ marks: [{ key: HORIZON_MARK, next: 9e12 }] })
    expect([table.stamp(), await append(table)]).toEqual([9e12 + 1, 'landed'])
  })

  it("refuses a partition column that would expose letters to delta-rs's VACUUM", async () => {
    const change = { schema: structOf([field('_d', 'long')]), partitionColumns: ['_d'], marks: [] }
    await expect((await open(new MemoryStore())).commit(change)).rejects.toThrow('_dead_letters')
  })

  it('lands once for each of many racing writers and concurrent calls', async () => {
    const tables = await rivals(new LocalStore(tempFolder()))
    const keys = Array.from({ length: 24 }, (_, at) => `writer/${at}`)
    const results = await Promise.all(keys.map((key, at) => append(tables[at % 2], { marks: [{ key, next: at }] })))
    const table = await open(tables[0].store)
    expect(results).toEqual(keys.map(() => 'landed'))
    expect([table.version, table.files.size]).toEqual([24, 25])
    expect(new Map(table.marks('writer/'))).toEqual(new Map(keys.map((key, at) => [key, at])))
  })
})

describe('over a failing store', () => {
  it.each(['fail', 'lose', 'late'])('a commit that meets one fault (%s) lands once', async (fault) => {
    const table = await open(new FaultyStore(new MemoryStore(), scriptedFaults([fault], isCommit), () => 0))
    expect(await append(table)).toBe('landed')
    expect((await open(table.store)).version).toBe(0)
  })

  it('work that is redone is fenced by its first try, if that lands late', async () => {
    const store = new FaultyStore(new MemoryStore(), undefined, () => Infinity)
    const [table] = await rivals(store)
    store.plan = scriptedFaults(Array(4).fill('late'), isCommit)
    await expect(append(table)).rejects.toThrow('could not learn whether')
    store.plan = async (operation) => void (isCommit(operation) && (await store.settle()))
    expect([await append(table), table.mark('n'), table.files.size]).toEqual(['fenced', 2, 2])
  })

  it('a checkpoint that fails does not fail its commit', async () => {
    const store = new FaultyStore(new MemoryStore(), ({ path }) => (path.endsWith('.parquet') ? 'fail' : undefined))
    const table = await open(store)
    await appendMany(table, 10)
    expect(await append(table)).toBe('landed')
  })

  it.each([1, 2, 3, 4, 5])('racing writers never misreport an outcome (seed %i)', async (seed) => {
    const random = () => {
      seed = (seed * 48271) % 2147483647
      return seed / 2147483647
    }
    const inner = new MemoryStore()
    const store = new FaultyStore(inner, undefined, () => random() * 40)
    const tables = [await open(store), await open(store), await open(store)]
    store.plan = randomFaults(random, 0.25)
    const outcomes = new Map()
    await Promise.all(
      tables.map(async (table) => {
        while ((table.mark('n') ?? 0) < 45) {
          const file = dataFile(table)
          const unknown = (error) => expect(error.cause ?? error).toBeInstanceOf(InjectedFault)
          outcomes.set(file.path, await append(table, { add: [file] }).catch((error) => void unknown(error)))
        }
      }),
    )
    await store.settle()
    const table = await open(inner)
    expect(table.files.size).toBe(table.mark('n'))
    for (const [path, outcome] of outcomes) if (outcome) expect(table.files.has(path)).toBe(outcome === 'landed')
  })
})

describe('a table that Sluice cannot honour', () => {
  const withField = (extra) => ({ schemaString: JSON.stringify(structOf([{ ...field('id', 'long'), ...extra }])) })
  const withProperty = (key, value) => [key, { configuration: { [key]: value } }]

  it.each([
    withProperty('delta.setTransactionRetentionDuration', 'interval 1 day'),
    withProperty('delta.constraints.positive', 'id > 0'),
    withProperty('delta.columnMapping.mode', 'name'),
    ['delta.invariants on the column id', withField({ metadata: { 'delta.invariants': '{}' } })],
    ['NOT NULL on the column id', withField({ nullable: false })],
    ['rowTracking', {}, { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ['rowTracking'] }],
    ['protocol (1,8)', {}, { minReaderVersion: 1, minWriterVersion: 8 }],
  ])('is refused, naming %s', async (name, changed, protocol = undefined) => {
    const [table] = await rivals()
    const metaData = { ...(await actionsOf(table, 0)).metaData, ...changed }
    await table.store.put(commitPath(1), [
      Buffer.from(`${JSON.stringify({ metaData })}\n${JSON.stringify({ protocol })}`),
    ])
    await expect(append(table)).rejects.toThrow(name)
    expect(() => table.assertWritable()).toThrow(NeedsAttentionError)
  })
})

describe('a table that is dropped', () => {
  async function dropped() {
    const table = await open(new MemoryStore())
    await append(table)
    const { id } = table
    for (const { path } of await table.store.list('')) await table.store.delete(path)
    await table.refresh()
    return { table, id }
  }

  it('has another id when its creator begins it again', async () => {
    const { table, id } = await dropped()
    expect(await append(table)).toBe('landed')
    expect(table.id).not.toBe(id)
  })

  it('says so to work that goes on', async () => {
    const { table } = await dropped()
    await expect(table.commit({ marks: [] })).rejects.toMatchObject({ code: 'STORE_FAILED' })
  })
})
