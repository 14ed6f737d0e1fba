import { readFileSync } from 'node:fs'
import { parquetReadObjects } from 'hyparquet'
import { compressors } from 'hyparquet-compressors'
import { onTestFinished, vi } from 'vitest'
import { Lake } from '../../src/lake/lake.ts'
import { DatasetSink } from '../../src/sink/dataset-sink.ts'
import { LocalStore } from '../../src/store/local.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { readPositions } from '../../src/table/positions.ts'
import { partitionAttemptsPath } from '../../src/table/side-paths.ts'
import { FaultyStore } from '../support/faulty-store.ts'
import { createLake } from '../support/lake.ts'

export const record = (name, ...fields) => ({ type: 'record', name, fields })
export const ID = { name: 'id', type: 'string' }
export const REC = record('rec', ID, { name: 'msg', type: ['string', 'null'], default: 'default' })
export const BAD = Buffer.from('{"secret":"s3cr3t"}')

export const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 10 })

export const retryThen = (attempts, then) => ({ type: 'retry', attempts, then })

/** A lake whose registry knows `rec`, with quick looks at what has landed. */
export async function recLake(options = {}) {
  const lake = await createLake(options)
  const write = lake.writer(REC)
  const attemptsFile = (partition = 0) => lake.statePath(partitionAttemptsPath({ topic: 'events', partition }))
  return Object.assign(lake, {
    write,
    good: (...ids) => ids.map((id) => write({ id, msg: null })),
    ids: (table?) => idsOf(lake, table),
    letterIds: async (table?) => (await lake.letters(table)).map(({ id }) => id),
    position: async (partition = 0) => readPositions(await lake.table()).get(`events/${partition}`),
    attemptsFile,
    attempts: (partition = 0) => JSON.parse(readFileSync(attemptsFile(partition), 'utf8')),
    logged: (text) => lake.logs.filter(({ msg }) => msg.includes(text)),
    /** One sink without a daemon, over a store with these faults. `change` may replace any of its options. */
    async sink({ faults = undefined, store = undefined, partitions = lake.topic, change = (_) => ({}) } = {}) {
      const config = lake.config()
      const faulty = new FaultyStore(store ?? new LocalStore(lake.path('')), faults)
      const options = await new Lake(config, { store: faulty, log: lake.log })
        .dataset(config.datasets[0], 'events')
        .sinkOptions()
      const sink = new DatasetSink({ ...options, ...change(options) })
      sink.done.catch(() => {})
      sink.assign(partitions)
      onTestFinished(() => sink.close().catch(() => {}))
      return sink
    },
  })
}

/** A sink that shares a capacity and has a store in memory. Returns the running totals of its commits. */
export async function sinkWithin(lake, capacity, partitions, { store = new MemoryStore(), ...overrides } = {}) {
  const landed = { commits: 0, rows: 0, files: 0, letters: 0 }
  function committed(report) {
    landed.commits++
    for (const key of ['rows', 'files', 'letters']) landed[key] += report[key]
  }
  const change = ({ rows }) => ({
    capacity,
    rows: { ...rows, memory: capacity.memory.rows },
    committed,
    ...overrides,
  })
  await lake.sink({ store, partitions, change })
  return landed
}

/** The `id` of every row, sorted. */
async function idsOf(lake, name) {
  const table = await lake.table(name)
  const ids = []
  for (const path of table.files.keys()) {
    const file = new Uint8Array(await table.store.get(path)).buffer
    for (const { id } of await parquetReadObjects({ file, compressors, columns: ['id'] })) ids.push(id)
  }
  return ids.sort()
}

/** Options for `lake.sink` that put a record of all calls around the policy. `before` may throw, or wait. */
export function watchedPolicy(before = (_method, _event?) => undefined) {
  const lives = []
  const change = (options) => ({
    async policy(context) {
      const inner = await options.policy(context)
      const calls = []
      lives.push(calls)
      const watched = (method) => [
        method,
        async (...args) => {
          calls.push(method)
          await before(method, args[0])
          return inner[method](...args)
        },
      ]
      return Object.fromEntries(['handle', 'sync', 'close'].map(watched))
    },
  })
  return { lives, change }
}
