import { readFileSync } from 'node:fs'
import { relative } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { parquetReadObjects } from 'hyparquet'
import { compressors } from 'hyparquet-compressors'
import { soleCapacity } from '../../src/core/capacity/capacity.ts'
import { TaskService } from '../../src/daemon/task-service.ts'
import { Dataset, Lake } from '../../src/lake/lake.ts'
import { letterStore } from '../../src/letters/location.ts'
import { readLetters } from '../../src/letters/read.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { decodeCommit } from '../../src/table/delta/actions.ts'
import { KINDS } from '../../src/tasks/kinds.ts'
import { TaskList } from '../../src/tasks/list.ts'
import { Submitter } from '../../src/tasks/submitter.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { FaultyStore } from '../support/faulty-store.ts'
import { filesUnder } from './helpers.ts'
// The clock would run away while tasks loaded these on demand.
import '../../src/table/delta/checkpoint-reader.ts'
import '../../src/table/delta/checkpoint-writer.ts'
import '../../src/lake/load.ts'
import '../../src/letters/fold.ts'
import '../../src/tasks/compact/compact.ts'
import '../../src/tasks/expire/expire.ts'
import '../../src/tasks/replay/replay.ts'
import '../../src/tasks/repartition/repartition.ts'
import '../../src/tasks/vacuum/vacuum.ts'
import '../../src/tasks/widen/widen.ts'

export const isWrite = ({ name }) => ['put', 'putIfAbsent', 'finish', 'delete'].includes(name)

/** A replay reads the config's schema files, and the clock must not run away meanwhile. */
const isReadingFiles = () => process.getActiveResourcesInfo().some((name) => /^(FSReq|CloseReq)/.test(name))

/**
 * The real task services of a group's members, and commands beside them, on a copy of a lake in memory and on a clock
 * that the test drives. The first member leads, and the last reads the topic.
 */
export async function createCluster(lake, names = ['a', 'b', 'c']) {
  const timers = new FakeClock()
  await timers.advance(Date.now() - timers.now())
  /** As on a real machine, a wrong date (`error`) does not move the timers. */
  const clock = { error: 0, now: () => timers.now() + clock.error, after: timers.after }
  const store = new MemoryStore(clock)
  const root = lake.path('')
  for (const file of filesUnder(root)) await store.put(relative(root, file), [readFileSync(file)])
  const config = lake.config()
  const frozen = new Map()
  let memberships = new Map()
  let operations = 0

  const cluster = {
    clock,
    store,
    config,
    /** Sees each store operation of each node first, and may give it a fault or hold it back. */
    before: (_node, _operation) => undefined,
    context(node) {
      const faulty = new FaultyStore(store, async (operation) => {
        operations++
        const fault = cluster.before(node, operation)
        await frozen.get(node)?.thawed
        return fault
      })
      return new Lake(config, { store: faulty, node, clock, log: lake.log, capacity: soleCapacity() })
    },
    regroup(members) {
      const firstReaders = new Map([['events', members.at(-1)]])
      memberships = new Map(members.map((self) => [self, { self, leader: members[0], members, firstReaders }]))
    },
    /** To the others, the node is dead. It is not told: when it thaws it goes on as if nothing had happened. */
    freeze(node) {
      let thaw = () => {}
      frozen.set(node, { thawed: new Promise((resolve) => (thaw = resolve)), thaw })
      const stale = memberships.get(node)
      cluster.regroup([...memberships.keys()].filter((name) => !frozen.has(name)))
      memberships.set(node, stale)
    },
    thaw(node) {
      frozen.get(node).thaw()
      frozen.delete(node)
    },
    /** A command's task. Its `outcome` is set once the command has ended. */
    submit(kind, parameters, node = 'command', request: { table?: string; signal?: AbortSignal } = {}) {
      const command = { outcome: undefined }
      const own = cluster.context(node)
      new Lake(config, { store })
        .tables(request.table)
        .then(([target]) =>
          new Submitter(own).run(
            target.with({ store: own.store, node, clock, log: own.log, capacity: soleCapacity() }),
            { kind: KINDS[kind], parameters, ...request },
          ),
        )
        .then(
          (finished) => (command.outcome = finished),
          (error) => (command.outcome = error),
        )
      return command
    },
    /** Lets the nodes work until they wait for the clock, and moves it on, until the condition holds. */
    async until(condition, step = 500) {
      for (let steps = 0; !(await condition()); steps++) {
        if (steps > 20_000) throw new Error('the condition never held')
        for (let seen = -1; seen !== operations || isReadingFiles(); ) {
          seen = operations
          for (let turn = 0; turn < 5; turn++) await setImmediate()
        }
        await timers.advance(step, 1)
      }
    },
    pass(ms, step = 500) {
      const end = clock.now() + ms
      return cluster.until(() => clock.now() >= end, step)
    },
    table: (name = 'events') => new Dataset(new Lake(config, { store, clock }), name, config.datasets[0]).open(),
    tasks: async (recurrences = []) => new TaskList('events', await cluster.table(), { clock }).all(recurrences, 100),
    async commits() {
      const files = (await store.list('events/_delta_log')).filter(({ path }) => path.endsWith('.json'))
      return Promise.all(files.map(async ({ path }) => decodeCommit(await store.get(path))))
    },
    async ids() {
      const table = await cluster.table()
      const ids = []
      for (const path of table.files.keys()) {
        const file = new Uint8Array(await table.store.get(path)).buffer
        for (const { id } of await parquetReadObjects({ file, compressors, columns: ['id'] })) ids.push(id)
      }
      return ids.sort()
    },
    async letters() {
      const table = await cluster.table()
      const letters = []
      for await (const letter of readLetters(table, letterStore(table).store)) letters.push(letter)
      return letters
    },
    async stop() {
      cluster.before = () => undefined
      for (const node of [...frozen.keys()]) cluster.thaw(node)
      await Promise.all([...services.values()].map((service) => service.stop()))
    },
  }

  cluster.regroup(names)
  const services = new Map(
    names.map((name) => {
      const source = {
        get membership() {
          return memberships.get(name)
        },
      }
      return [name, new TaskService(cluster.context(name), config.datasets, source)]
    }),
  )
  await cluster.pass(1000)
  return Object.assign(cluster, { services })
}
