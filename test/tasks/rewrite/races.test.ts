import { expect, it, vi } from 'vitest'
import { soleCapacity } from '../../../src/core/capacity/capacity.ts'
import { field, structOf } from '../../../src/engine/types.ts'
import { compact, vacuum } from '../../../src/index.ts'
import { Lake } from '../../../src/lake/lake.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { awaitUnpaused, isPaused, PAUSE_LEASE, pauseMove } from '../../../src/table/layout-marks.ts'
import { Table } from '../../../src/table/table.ts'
import { compactTable } from '../../../src/tasks/compact/compact.ts'
import { Submitter } from '../../../src/tasks/submitter.ts'
import { widenKind } from '../../../src/tasks/widen/kind.ts'
import { double, float, rawWriter, record } from '../../formats/avro/helpers.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { leaveTask } from '../helpers.ts'

const [from, to] = ['float', 'double'].map((type) => structOf([field('price', type)]))

/** Two files of floats. `widen` runs the task, and awaits `before` ahead of each operation on the store. */
async function racingLake(name = 'events', partitions = 1) {
  const lake = await createLake({ partitions, dataset: { name, batch: { maxAge: '10ms' }, maintenance: false } })
  const v1 = rawWriter(lake, record('Event', { price: 'float' }))
  const table = name === 'events' ? name : 'Event'
  const sent = []
  const send = (partition = 0) => lake.send([v1(float(sent.push(sent.length + 1)))], partition)
  const landOne = () => lake.catchUp(send())
  await landOne()
  await landOne()
  return Object.assign(lake, {
    sendOne: send,
    landOne,
    async widen(before) {
      const store = new FaultyStore(new LocalStore(lake.path('')), async (operation) => void (await before(operation)))
      const own = new Lake(lake.config(), { store, capacity: soleCapacity() })
      const [target] = await own.tables(table)
      return new Submitter(own).run(target, { kind: widenKind, parameters: { from, to }, isShared: true })
    },
    async expectWidened(prices = sent) {
      const stored = await runPython(
        `import pyarrow.parquet as pq\nfrom deltalake import DeltaTable\nprint(json.dumps([str(pq.read_schema(path).field('price').type) for path in DeltaTable(input).file_uris()]))`,
        lake.path(table),
      )
      expect(new Set(stored)).toEqual(new Set(['double']))
      expect((await lake.rows({ table })).map(({ price }) => price).sort((a, b) => a - b)).toEqual(prices)
      expect(isPaused(await lake.table(table))).toBe(false)
    },
  })
}

const storesData = ({ name, path }) => name === 'finish' && path.endsWith('.parquet')
const once = (work) => {
  let isDone = false
  return async (operation) => {
    if (isDone || !storesData(operation)) return
    isDone = true
    await work()
  }
}

describeWithPython('a widening', () => {
  it.each(['events', '{record}'])('of %s catches up with a daemon that never lets up', async (name) => {
    const lake = await racingLake(name)
    const table = await lake.table(name === 'events' ? name : 'Event')
    const daemon = lake.start()
    await lake.widen(async (operation) => {
      if (!storesData(operation)) return
      await table.refresh()
      const { version } = table
      lake.sendOne()
      // The daemon commits for each file that is rewritten, until it is asked to wait.
      await vi.waitFor(
        () => table.refresh().then(() => expect(table.version > version || isPaused(table)).toBe(true)),
        5000,
      )
    })
    await daemon.stop()
    await lake.catchUp()
    await lake.expectWidened()
    expect((await lake.table(name === 'events' ? name : 'Event')).mark('sluice/pause')).toBeGreaterThan(0)
  })

  it('redoes a file that another engine changes meanwhile', async () => {
    const lake = await racingLake()
    const update = `from deltalake import DeltaTable\nDeltaTable(input).update({'price': 'price + 10'}, predicate='price = 1')`
    await lake.widen(once(() => runPython(update, lake.path())))
    await lake.expectWidened([2, 11])
  })

  it('has its files spared by vacuum, and holds compaction off', async () => {
    const lake = await racingLake()
    const reports = []
    await lake.widen(async ({ path }) => {
      if (!/widen.*end-/.test(path) || reports.length > 0) return
      reports.push(await vacuum(lake.config(), { apply: true, retention: 0 }))
      await expect(compact(lake.config(), { apply: true })).rejects.toThrow('is being rewritten')
    })
    expect(reports).toMatchObject([{ tables: [{ orphans: 0 }] }])
    await lake.expectWidened()
  })

  it('fences a compaction of files that lack the column, which would bring the old type back', async () => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 1 } } })
    const v0 = rawWriter(lake, record('Event', { id: 'long' }))
    lake.send([v0(1), v0(2)])
    await lake.catchUp()
    await (await lake.table()).commit({ schema: from, marks: [] })
    let widened: Promise<unknown>
    const turn = async () => {
      const own = new Lake(lake.config(), { store: new LocalStore(lake.path('')), capacity: soleCapacity() })
      widened ??= new Submitter(own).run((await own.tables())[0], { kind: widenKind, parameters: { from, to } })
      await widened
    }
    await compactTable(await lake.table(), { compression: 'snappy', beforeLast: turn })
    const [path] = (await lake.table()).files.keys()
    const read = `import pyarrow.parquet as pq\nprint(json.dumps(str(pq.read_schema(input).field('price').type)))`
    expect(await runPython(read, `${lake.path()}/${path}`)).toBe('double')
  })

  it('holds up only the partitions that need it', async () => {
    const lake = await racingLake('events', 2)
    let release = () => {}
    const gate = new Promise((resolve) => (release = resolve))
    let running = () => {}
    const started = new Promise((resolve) => (running = resolve))
    const widened = lake.widen(once(() => gate.then(running())))
    await started
    lake.start()
    lake.send([rawWriter(lake, record('Event', { price: 'double' }))(double(19.99))])
    await vi.waitFor(() => expect(JSON.stringify(lake.logs)).toContain('events wait while the table is widened'))
    lake.sendOne(1)
    await vi.waitFor(async () => expect((await lake.table()).files.size).toBe(3))
    release()
    await widened
    await vi.waitFor(async () => expect((await lake.table()).files.size).toBe(4), 10_000)
    await lake.expectWidened([1, 2, 3, 19.99])
  })

  it('that a killed process has left is taken up by a daemon', async () => {
    const lake = await racingLake()
    await leaveTask(lake, 'widen', { from, to })
    await (await lake.table()).commit({ marks: [pauseMove(undefined, true)] })
    lake.start()
    await vi.waitFor(async () => expect((await lake.table()).mark('sluice/task/widen/ended')).toBe(1), 10_000)
    await lake.expectWidened()
  })
})

it('ends a pause that nobody renews', async () => {
  const lake = await createLake()
  let waited = 0
  const clock = {
    now: Date.now,
    after(ms, callback) {
      waited += ms
      const timer = setImmediate(callback)
      return () => clearImmediate(timer)
    },
  }
  await (await lake.table()).commit({ schema: from, marks: [pauseMove(undefined, true)] })
  const table = await Table.open(new LocalStore(lake.path()), { clock, log: lake.log, side: lake.at().side })
  await awaitUnpaused(table)
  expect([isPaused(await lake.table()), waited >= PAUSE_LEASE]).toEqual([false, true])
})
