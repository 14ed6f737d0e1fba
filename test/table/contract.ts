import { expect, it } from 'vitest'
import { DAY, systemClock } from '../../src/core/clock.ts'
import { StoreError } from '../../src/core/errors.ts'
import { silentLog } from '../../src/core/log.ts'
import { field, structOf } from '../../src/engine/types.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { planCommit } from '../../src/table/change.ts'
import { FaultyStore, scriptedFaults } from '../support/faulty-store.ts'

const ID = '7f1d0c52-3a5e-4c0b-9d53-0b6f3c1e8a24'
const TIME = 1_700_000_000_000
const REFUSALS = ['unreadable', 'unwritable', 'lost-marks', 'lost-commit', 'rolled-back']
const schema = structOf([field('id', 'long'), field('day', 'string')])
const stats = { rows: 3, columns: [{ path: ['id'], type: 'long', nullCount: 0, min: 1n, max: 2n ** 62n }] }

const file = (path, more = {}) => ({ path, stamp: 1, size: 10, partitionValues: {}, stats, ...more })

/** Plans the change on the format's snapshot as a table does, and counts the mark `n` up. */
function commit(format, change = {}, time = TIME) {
  const n = format.snapshot.marks.get('n')
  const marks = [{ key: 'n', expect: n, next: (n ?? 0) + 1 }]
  return format.tryCommit(planCommit(format.snapshot, { schema, marks, ...change }, ID, time))
}

/** All that a snapshot promises, as plain data. */
function viewOf({ snapshot }) {
  const { version, id, createdAt, schema, partitionColumns, properties } = snapshot
  const files = Array.from(snapshot.files, ([path, { size, rows, partitionValues, modificationTime, stats }]) => [
    path,
    { size, rows, partitionValues, modificationTime, stats },
  ])
  return {
    version,
    id,
    createdAt,
    schema,
    partitionColumns,
    properties,
    files: new Map(files),
    marks: new Map(snapshot.marks.all),
  }
}

async function all(items) {
  const found = []
  for await (const item of items) found.push(item)
  return found.flat()
}

const versionsOf = async (format, range) => (await all(format.history(range))).map(({ version }) => version)

/**
 * What `Table` relies on in every format.
 * @param newFormat makes the format of the table in a store, without asking the store anything. The request that
 *   decides a commit must pass a `FaultyStore` as a `putIfAbsent`
 */
export function tableFormatContract(newFormat) {
  /** A new table, and a way to look at it as another process. */
  function newTable() {
    const [store, state] = [new MemoryStore(), new MemoryStore()]
    async function open(through = store) {
      const format = newFormat(through, { clock: systemClock, log: silentLog, state: () => state })
      await format.load()
      return format
    }
    return { store, state, open }
  }

  async function tableOf(commits) {
    const table = newTable()
    const format = await table.open()
    for (let at = 0; at < commits; at++) await commit(format, { add: [file(`${at}.parquet`)] })
    return { ...table, format }
  }

  /** Expires all that the format lets go, and returns the paths that it offered. */
  async function expire({ format, store }, { cutoff = Date.now(), preview = false } = {}) {
    await (await format.checkpoint()).written
    const paths = []
    async function remove({ path }) {
      paths.push(path)
      if (!preview) await store.delete(path)
    }
    await format.expire({ now: Date.now(), cutoff, fileCutoff: cutoff, preview, remove })
    return paths
  }

  it('loads a table that does not exist, and writes nothing', async () => {
    const { format, store, state } = await tableOf(0)
    expect(viewOf(format)).toMatchObject({ version: -1, id: undefined, schema: null, properties: {}, files: new Map() })
    expect([await store.list(''), await state.list('')]).toEqual([[], []])
  })

  it('shows all of a commit to its writer, to a reader that loads again, and to a new one', async () => {
    const { format, open } = await tableOf(0)
    const reader = await open()
    const add = [
      file('day=a%20b é/1.parquet', { partitionValues: { day: 'a b é' } }),
      file('2.parquet', { partitionValues: { day: null } }),
    ]
    const marks = [
      { key: 'a/b c', next: Number.MAX_SAFE_INTEGER },
      { key: 'zero', next: 0 },
    ]
    expect(await commit(format, { add, marks, partitionColumns: ['day'], properties: { a: '1' } })).toBe('landed')

    const view = viewOf(format)
    expect(view).toMatchObject({
      version: 0,
      id: ID,
      createdAt: TIME,
      schema,
      partitionColumns: ['day'],
      properties: { a: '1' },
    })
    for (const { path, partitionValues } of add)
      expect(view.files.get(path)).toMatchObject({ size: 10, rows: 3, partitionValues })
    for (const { key, next } of marks) expect(view.marks.get(key)).toEqual({ value: next, movedAt: TIME })
    await reader.load()
    expect([viewOf(reader), viewOf(await open())]).toEqual([view, view])
    expect(REFUSALS.flatMap((kind) => reader.refusal(kind) ?? [])).toEqual([])
  })

  it('keeps the marks, properties and files that a commit does not mention', async () => {
    const { format, open } = await tableOf(2)
    await commit(format, { properties: { a: '1', b: '1' } })
    await commit(format, {
      marks: [],
      remove: ['0.parquet'],
      replaceProperties: { b: '2' },
      schema: structOf([field('x', 'long')]),
    })
    const { version, properties, files, marks, schema } = viewOf(await open())
    expect([version, [...files.keys()], marks.get('n').value]).toEqual([3, ['1.parquet'], 3])
    expect(properties).toMatchObject({ a: '1', b: '2' })
    expect(schema.fields.map(({ name }) => name)).toEqual(['id', 'day', 'x'])
  })

  it('orders its files by when they were added', async () => {
    const { format } = await tableOf(1)
    await commit(format, { add: [file('later')] }, TIME + 1)
    const [first, later] = ['0.parquet', 'later'].map((path) => format.snapshot.files.get(path).modificationTime)
    expect(later).toBeGreaterThan(first)
  })

  it('takes statistics typed, as it encoded them, or as a live file has them, alike', async () => {
    const { format } = await tableOf(1)
    const live = format.snapshot.files.get('0.parquet')
    const encoded = JSON.parse(JSON.stringify(format.encodeStats(stats, [])))
    await commit(format, {
      add: [file('a', { stats: encoded }), file('b', { stats: live.stats }), file('c', { stats: undefined })],
    })
    const { files } = viewOf(format)
    const [first, ...copies] = ['0.parquet', 'a', 'b'].map((path) => ({ ...files.get(path), modificationTime: 0 }))
    expect(copies).toEqual([first, first])
    expect(format.nullCounts(first.stats)(['id'])).toBe(0)
    expect(files.get('c').rows).toBeUndefined()
  })

  it.each([
    ['create the table', 0, () => ({})],
    ['add files', 1, (at) => ({ add: [file(`rival-${at}`)] })],
    ['only move a mark', 1, () => ({})],
    ['only set a property', 1, (at) => ({ marks: [], properties: { winner: `${at}` } })],
  ])('lets one of several rivals that %s have the next version', async (_, commits, changeOf) => {
    const { open } = await tableOf(commits)
    const rivals = await Promise.all(Array.from({ length: 5 }, () => open()))
    const outcomes = await Promise.all(rivals.map((rival, at) => commit(rival, changeOf(at))))
    expect(outcomes.toSorted()).toEqual(['landed', ...Array(4).fill('lost-race')])
    const won = viewOf(rivals[outcomes.indexOf('landed')])
    expect(won.version).toBe(commits)
    for (const rival of rivals) await rival.load()
    expect(rivals.map(viewOf)).toEqual(Array(5).fill(won))
  })

  it.each(['fail', 'lose', 'late'])(
    'finds out the outcome when any one request of a commit meets a fault (%s)',
    async (fault) => {
      for (const hasRival of [false, true]) {
        for (let at = 0, isMet = true; isMet; at++) {
          const { format: rival, store, open } = await tableOf(1)
          const faulty = new FaultyStore(store)
          const format = await open(faulty)
          if (hasRival) await commit(rival, { add: [file('theirs')] })
          const before = faulty.operations
          faulty.plan = scriptedFaults([...Array(at), fault])
          expect(await commit(format, { add: [file('ours')] })).toBe(hasRival ? 'lost-race' : 'landed')
          isMet = faulty.operations - before > at
          await faulty.settle()
          const { version, files } = viewOf(await open())
          expect([version, [...files.keys()].sort()]).toEqual([1, ['0.parquet', hasRival ? 'theirs' : 'ours']])
        }
      }
    },
  )

  it.each([
    ['fail', 0],
    ['lose', 1],
    ['late', 1],
  ])(
    'rejects rather than guess while the deciding request and all after it meet a fault (%s)',
    async (fault, version) => {
      const { store, open } = await tableOf(1)
      const faulty = new FaultyStore(store, undefined, () => Infinity)
      const format = await open(faulty)
      let hasBegun = false
      faulty.plan = ({ name }) => {
        hasBegun ||= name === 'putIfAbsent'
        return hasBegun ? fault : undefined
      }
      const error = await commit(format, { add: [file('ours')] }).catch((error) => error)
      expect(error).toBeInstanceOf(StoreError)
      expect(error.message).toContain('injected fault')
      await faulty.settle()
      faulty.plan = () => undefined
      await format.load('recent')
      expect(viewOf(format)).toEqual(viewOf(await open()))
      expect([format.snapshot.version, format.snapshot.files.has('ours')]).toEqual([version, version === 1])
    },
  )

  it('tells what each commit did', async () => {
    const { format } = await tableOf(2)
    await commit(format, { operation: 'OPTIMIZE', dataChange: false, remove: ['0.parquet'], add: [file('a b')] })
    await commit(format, { operation: 'DELETE', remove: ['a b'] }, TIME + 1)
    const [rearranged, deleted] = await all(format.history({ since: 2, until: 3 }))
    const stored = { path: 'a b', size: 10, partitionValues: {} }
    expect(rearranged).toMatchObject({
      operation: 'OPTIMIZE',
      time: TIME,
      isOwn: true,
      added: [{ ...stored, rows: 3 }],
      removed: [],
    })
    expect(deleted).toMatchObject({ version: 3, operation: 'DELETE', time: TIME + 1, added: [], removed: [stored] })
    expect(deleted.marks.get('n')).toBe(4)
  })

  it('tells its schemas, newest first, and the statistics of what a commit added', async () => {
    const format = await newTable().open()
    expect(await all(format.schemas())).toEqual([])
    const columns = [...schema.fields]
    for (let version = 0; version < 25; version++) {
      if ([3, 4, 20].includes(version)) columns.push(field(`c${version}`, 'long'))
      const add = [file(`f${version}`, { stats: { ...stats, columns: [{ ...stats.columns[0], max: 5n }] } })]
      await commit(format, { schema: structOf([...columns]), add }, TIME + version)
    }
    const schemas = await all(format.schemas())
    expect(schemas.map(({ version, time, schema }) => [version, time - TIME, schema.fields.at(-1).name])).toEqual([
      [20, 20, 'c20'],
      [4, 4, 'c4'],
      [3, 3, 'c3'],
      [0, 0, 'day'],
    ])
    const [{ added }] = await all(format.history({ since: 7, until: 7 }))
    expect(format.ranges(added[0].stats)('id', 'long')).toEqual({ min: 1, max: 5 })
  })

  it('reads a part of its history in either order, without a load', async () => {
    const { store, state } = await tableOf(5)
    const format = newFormat(store, { clock: systemClock, log: silentLog, state: () => state })
    expect(await versionsOf(format, { since: 1, until: 3 })).toEqual([1, 2, 3])
    expect(await versionsOf(format, { since: -9, until: 2, newestFirst: true })).toEqual([2, 1, 0])
  })

  it('tells when files were removed', async () => {
    const { format, open } = await tableOf(1)
    const now = Date.now()
    await commit(format, { add: [file('a b')] })
    await commit(format, { remove: ['a b'] }, now)
    const reader = await open()
    const removals = [{ path: 'a b', removedAt: now }]
    expect(await all(reader.removedFiles())).toEqual(removals)
    expect(await all(reader.removedSince({ now: now + DAY, cutoff: now - DAY }))).toEqual(removals)
    expect(await all(reader.removedSince({ now: now + 2 * DAY, cutoff: now + DAY }))).toEqual([])
  })

  it('expires nothing after the cutoff, and nothing in a preview', async () => {
    const table = await tableOf(25)
    const listings = async () => [await table.store.list(''), await table.state.list('')]
    expect(await expire(table, { cutoff: Date.now() - DAY })).toEqual([])
    const before = await listings()
    const offered = await expire(table, { preview: true })
    expect(await listings()).toEqual(before)
    expect(await expire(table)).toEqual(offered)
  })

  it('has lost no mark or file wherever an expiry is killed, and its history is shorter after one', async () => {
    const table = await tableOf(25)
    const view = viewOf(table.format)
    for (const path of await expire(table, { preview: true })) {
      await table.store.delete(path)
      expect(viewOf(await table.open()), path).toEqual(view)
    }
    const left = await versionsOf(table.format, { since: 0, until: 24 })
    expect([left[0] > 0, left.at(-1)]).toEqual([true, 24])
    expect(await versionsOf(table.format, { since: 0, until: 24, newestFirst: true })).toEqual(left.toReversed())
  })

  it('does not call a commit landed whose base has expired, and catches up afterwards', async () => {
    const table = await tableOf(2)
    const stalled = await table.open()
    for (let at = 0; at < 25; at++) await commit(table.format)
    await expire(table)
    expect(await commit(stalled, { add: [file('late')] }).catch(() => 'unknown')).not.toBe('landed')
    await stalled.load()
    expect([viewOf(stalled), viewOf(await table.open())]).toEqual([viewOf(table.format), viewOf(table.format)])
  })

  it('finds nothing to put back in a sound table', async () => {
    const { format } = await tableOf(12)
    await format.load('all')
    expect(await format.recovery.restoreCommits({})).toEqual([])
    expect(viewOf({ snapshot: await format.recovery.rebuild() })).toEqual(viewOf(format))
  })
}
