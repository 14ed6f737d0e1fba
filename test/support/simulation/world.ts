import { tmpdir } from 'node:os'
import { setImmediate } from 'node:timers/promises'
import avro from 'avsc'
import { pino } from 'pino'
import { parseConfig } from '../../../src/config/load.ts'
import { HttpClient } from '../../../src/core/http.ts'
import { Lake } from '../../../src/lake/lake.ts'
import { DatasetSink } from '../../../src/sink/dataset-sink.ts'
import { MemorySource } from '../../../src/sources/memory.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { RestCatalog } from '../../../src/table/iceberg/catalog.ts'
import { FakeClock } from '../fake-clock.ts'
import { type Fault, FaultyStore } from '../faulty-store.ts'
import { framed } from '../lake.ts'

const record = (name, ...more) => ({ type: 'record', name, fields: [{ name: 'id', type: 'string' }, ...more] })
/** By id, less one. */
const SCHEMAS = [record('Order'), record('Order', { name: 'qty', type: 'int' }), record('Refund')]
const TYPES = SCHEMAS.map((schema) => avro.Type.forSchema(schema))
const UNKNOWN_ID = 99

export const log = pino({ level: 'silent' })

const http = new HttpClient(30_000)

const configs = new Map()

/** There are few, and parsing one takes a tenth of a schedule's time. */
function configOf(json) {
  const key = JSON.stringify(json)
  if (!configs.has(key)) configs.set(key, parseConfig(json, tmpdir()))
  return configs.get(key)
}

export interface WorldOptions {
  /** For Iceberg tables: a real catalog's address, and a namespace that is new. Its requests meet the store's faults. */
  catalog?: { url: string; namespace: string }
  /** Gives the store's operation of this number this fault, in place of random ones. */
  faultAt?: { index: number; fault: Fault }
}

/** The topic, the store and the registry that the members of one schedule share, and how unreliable they are. */
export class World {
  readonly clock = new FakeClock()
  readonly disk = new MemoryStore(this.clock)
  readonly store = new FaultyStore(
    this.disk,
    ({ index }) => this.faultOf(index),
    () => this.below(30),
  )
  /** Where each event belongs, by `partition/offset`: a record's name, 'letter', 'discarded' or 'skipped'. */
  readonly expected = new Map<string, string>()
  /** Broken promises that were seen on the way. */
  readonly problems: string[] = []
  readonly partitions
  readonly config
  readonly isRouted: boolean
  isHealed = false
  private state: number
  private readonly faultRate: number
  private readonly ends: number[]

  constructor(
    seed: number,
    private readonly options: WorldOptions = {},
  ) {
    this.state = seed
    this.isRouted = seed % 2 === 1
    this.faultRate = options.faultAt ? 0 : this.pick([0, 0.01, 0.04, 0.12])
    this.partitions = new MemorySource().createTopic('events', 1 + this.below(3), 'topic-id')
    this.ends = this.partitions.map(() => 0)
    for (const partition of this.partitions) partition.sliceSize = 1 + this.below(8)
    const dataset = {
      name: this.isRouted ? '{record}' : 'Order',
      format: options.catalog ? 'iceberg' : 'delta',
      topics: ['events'],
      tombstones: 'skip',
      compression: 'none',
      batch: { maxAge: this.pick(['1s', '20s']), maxEvents: this.pick([2, 7, 1000]) },
      failurePolicy: this.pick(['save', 'save', JSON.parse('{ "type": "retry", "attempts": 3, "then": "save" }')]),
    }
    const retry = { backoff: { type: 'periodic', interval: '500ms', attempts: this.pick([undefined, undefined, 4]) } }
    this.config = configOf({ store: { url: tmpdir() }, catalog: options.catalog, retry, datasets: [dataset] })
  }

  /** As one process has it: the tables' files are in `store`, and each request goes through `perform`. */
  catalogThrough(store, perform = (_name, run) => run()) {
    if (!this.options.catalog) return undefined
    const { awaited } = this.clock
    const send = (method, ...rest) => {
      const run = () => {
        const reply = http.send(method, ...rest).finally(() => awaited.delete(reply))
        awaited.add(reply)
        return reply
      }
      return perform(method === 'GET' ? 'get' : 'putIfAbsent', run)
    }
    const clock = { now: this.clock.now, after: (_, callback) => setImmediate().then(callback) && (() => {}) }
    const openStore = (location) => store.child(`warehouse${location}`)
    return new RestCatalog({ ...this.config.catalog, maxSnapshots: 10, http: { send }, clock, openStore })
  }

  /** Mulberry32. */
  random(): number {
    this.state = (this.state + 0x6d2b79f5) | 0
    let mixed = Math.imul(this.state ^ (this.state >>> 15), this.state | 1)
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61)
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32
  }

  below = (limit: number) => Math.floor(this.random() * limit)

  pick = (choices) => choices[this.below(choices.length)]

  /** Throws now and then, as a registry, a broker or a plugin may. */
  mayFail(what: string): void {
    if (!this.isHealed && this.random() < this.faultRate) throw new Error(`${what} failed`)
  }

  produce(): void {
    const partition = this.below(this.partitions.length)
    const offset = this.ends[partition] + this.pick([0, 0, 0, 0, 2])
    const id = `${partition}/${offset}`
    const good = (index) => framed(index + 1, TYPES[index].toBuffer({ id, qty: 1 }))
    const [value, fate] = this.pick([
      [good(0), 'Order'],
      [good(0), 'Order'],
      [good(1), 'Order'],
      [good(2), this.isRouted ? 'Refund' : 'letter'],
      [good(0).subarray(0, 7), 'letter'],
      [framed(UNKNOWN_ID, Buffer.from(id)), 'letter'],
      [Buffer.from('drop me'), 'discarded'],
      [null, 'skipped'],
    ])
    this.partitions[partition].append([{ offset, value, key: Buffer.from(id), timestamp: 0 }])
    this.ends[partition] = offset + 1
    this.expected.set(id, fate)
  }

  readonly lookup = {
    find: async ({ id }) => {
      this.mayFail('the registry')
      return id === UNKNOWN_ID ? { kind: 'unknown' } : { kind: 'found', ...schemaText(id) }
    },
    latest: async () => {
      this.mayFail('the registry')
      return schemaText(1)
    },
  }

  private async faultOf(index: number): Promise<Fault | undefined> {
    if (this.random() < 0.3) await setImmediate()
    if (this.isHealed) return undefined
    if (this.options.faultAt?.index === index) return this.options.faultAt.fault
    return this.random() < this.faultRate ? this.pick(['fail', 'lose', 'late']) : undefined
  }
}

const schemaText = (id) => ({ text: JSON.stringify(SCHEMAS[id - 1]), references: [] })

/** One process with the real sink. A member that is frozen for good has crashed. */
export class Member {
  sink: DatasetSink
  /** Set while the member's calls to the store hang. */
  private frozen: Promise<void> | undefined
  private wake = () => {}
  private openPolicies = 0
  private readonly sources

  private constructor(private readonly world: World) {
    this.sources = world.partitions.map((inner) => ({
      topic: inner.topic,
      partition: inner.partition,
      topicId: inner.topicId,
      read: (from) => inner.read(from),
      async range() {
        world.mayFail('the broker')
        return inner.range()
      },
    }))
  }

  static async start(world: World): Promise<Member> {
    const member = new Member(world)
    const store = new FaultyStore(world.store, () => member.frozen)
    const catalog = world.catalogThrough(store, (name, run) =>
      store.perform(name, 'catalog', () => world.store.perform(name, 'catalog', run)),
    )
    const lake = new Lake(world.config, { store, catalog, log, lookup: world.lookup, clock: world.clock })
    const options = await lake.dataset(world.config.datasets[0], 'events').sinkOptions()
    const policy = async (context) => member.unreliable(await options.policy(context))
    member.sink = new DatasetSink({ ...options, policy })
    member.sink.done.catch(({ message }) => {
      if (!message.includes('the last batch was rolled back')) world.problems.push(`a sink gave up: ${message}`)
    })
    return member
  }

  assign(wanted: (partition: number) => boolean): void {
    this.sink.assign(this.sources.filter(({ partition }) => wanted(partition)))
  }

  freeze(): void {
    this.frozen ??= new Promise((resolve) => {
      this.wake = resolve
    })
  }

  thaw(): void {
    this.frozen = undefined
    this.wake()
  }

  async stop(): Promise<void> {
    await this.sink.close().catch(() => {})
    if (this.openPolicies !== 0) this.world.problems.push('a policy was not closed')
  }

  private unreliable(inner) {
    const { world } = this
    world.mayFail('the builder')
    this.openPolicies++
    let isClosed = false
    let isBusy = false
    const call = async (name, work) => {
      if (isClosed || isBusy) world.problems.push(`${name} was called ${isClosed ? 'after close' : 'during a call'}`)
      isBusy = true
      try {
        if (world.random() < 0.3) await setImmediate()
        await work()
        world.mayFail(name)
      } finally {
        isBusy = false
      }
    }
    return {
      handle: (event, cause) => call('handle', () => `${event.value}` === 'drop me' || inner.handle(event, cause)),
      sync: () => call('sync', () => inner.sync()),
      close: () =>
        call('close', () => {
          isClosed = true
          this.openPolicies--
          return inner.close()
        }),
    }
  }
}
