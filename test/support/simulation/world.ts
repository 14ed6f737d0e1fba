import { tmpdir } from 'node:os'
import { setImmediate } from 'node:timers/promises'
import { pino } from 'pino'
import { parseConfig } from '../../../src/config/load.ts'
import { type ErrorCode, SluiceError } from '../../../src/core/errors.ts'
import { HttpClient } from '../../../src/core/http.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { RestCatalog } from '../../../src/table/iceberg/catalog.ts'
import { FakeClock } from '../fake-clock.ts'
import { type Fault, FaultyStore } from '../faulty-store.ts'
import { Topic } from './topic.ts'
import { WRITERS } from './writers.ts'

/** Each is in one schedule of three. A fault shows sooner where few others get in its way. */
const FEATURES = [
  'widening',
  'upkeep',
  'letter commands',
  'current',
  'reload',
  'erase',
  'unclean elections',
  'hung plugins',
  'clock jumps',
  'dropped tables',
] as const
export type Feature = (typeof FEATURES)[number]

const LOG_LEVEL = process.env.SLUICE_SIMULATION_LOG ?? 'silent'

const http = new HttpClient(30_000)

const configs = new Map()

/** Parsing one takes a tenth of a short schedule's time. */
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
  /** In place of random ones. */
  features?: Feature[]
  /** A level, in place of the environment's. */
  log?: string
}

/** What the processes of one schedule share, and how unreliable it is. */
export class World {
  readonly clock = new FakeClock()
  readonly log = pino(
    { level: 'silent', base: null, timestamp: () => `,"time":"${new Date(this.clock.now()).toJSON()}"` },
    process.stderr,
  )
  readonly disk = new MemoryStore(this.clock)
  readonly store = new FaultyStore(
    this.disk,
    ({ index }) => this.faultOf(index),
    () => this.below(30),
  )
  /** Broken promises that were seen on the way. */
  readonly problems: string[] = []
  /** How often each fault, command and report of health has happened. */
  readonly counts: Record<string, number> = {}
  readonly topic: Topic
  readonly config
  readonly isRouted: boolean
  readonly format: string
  readonly features: Feature[]
  /** How often another engine has dropped a table. */
  drops = 0
  /** How many commands that give up the rows of dropped tables are under way, or were killed. */
  givingUp = 0
  isHealed = false
  /** How many operations on the store came while it could fail. */
  exposed = 0
  private stillness: Promise<unknown> | undefined
  private state: number
  private readonly faultRate: number

  constructor(
    seed: number,
    private readonly options: WorldOptions = {},
  ) {
    this.state = seed
    this.log.level = options.log ?? LOG_LEVEL
    this.isRouted = seed % 2 === 1
    this.format = this.pick(Object.keys(WRITERS))
    const unfit: Feature[] = this.isRouted ? ['current', 'reload'] : ['dropped tables']
    this.features = options.features ?? FEATURES.filter((each) => this.below(3) === 0 && !unfit.includes(each))
    this.faultRate = options.faultAt ? 0 : this.pick([0, 0.01, 0.04, 0.12])
    this.topic = new Topic(this)
    const upkeep = { compact: { every: '1m' }, vacuum: { every: '1m', retention: '0s', logRetention: '0s' } }
    const dataset = {
      name: this.isRouted ? '{record}' : 'Order',
      format: options.catalog ? 'iceberg' : 'delta',
      topics: ['events'],
      key: 'string',
      tombstones: this.has('current') ? 'row' : 'skip',
      compression: 'none',
      batch: { maxAge: this.pick(['1s', '20s']), maxEvents: this.pick([2, 7, 1000]) },
      failurePolicy: this.pick(['save', 'save', JSON.parse('{ "type": "retry", "attempts": 3, "then": "save" }')]),
      maintenance: this.has('upkeep') ? upkeep : { compact: false, vacuum: false },
      current: this.has('current')
        ? { name: 'Current', changes: 'upsert', deletes: this.pick(['vectors', 'rewrite']) }
        : undefined,
    }
    const retry = { backoff: { type: 'periodic', interval: '500ms', attempts: this.pick([undefined, undefined, 4]) } }
    this.config = configOf({ store: { url: tmpdir() }, catalog: options.catalog, retry, datasets: [dataset] })
  }

  has = (feature: Feature) => this.features.includes(feature)

  count(what: string, node?: string): void {
    this.log.info({ node }, what)
    this.counts[what] = (this.counts[what] ?? 0) + 1
  }

  /** As one process has it: the tables' files are in `store`, and each request goes through `perform`. */
  catalogThrough(store, perform = (_name, run) => run()) {
    if (!this.options.catalog) return undefined
    const send = (method, ...rest) =>
      perform(method === 'GET' ? 'get' : 'putIfAbsent', () => this.clock.awaiting(http.send(method, ...rest)))
    const clock = { now: this.clock.now, after: (_, callback) => setImmediate().then(callback) && (() => {}) }
    const openStore = (location) => store.child(`warehouse${location}`)
    return new RestCatalog({ ...this.config.catalog, maxSnapshots: 10, http: { send }, clock, openStore })
  }

  /** No process gets to the store or the catalog meanwhile. */
  async whileStill<Result>(work: () => Promise<Result>): Promise<Result> {
    while (this.stillness) await this.stillness
    const working = this.clock.advance(0, 1).then(work)
    this.stillness = Promise.allSettled([working]).then(() => {
      this.stillness = undefined
    })
    return working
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
  mayFail(what: string, code?: ErrorCode): void {
    if (this.isHealed || this.random() >= this.faultRate) return
    throw code ? new SluiceError(code, `${what} failed`) : new Error(`${what} failed`)
  }

  private async faultOf(index: number): Promise<Fault | undefined> {
    if (this.random() < 0.3) await setImmediate()
    while (this.stillness) await this.stillness
    if (this.isHealed) return undefined
    this.exposed++
    if (this.options.faultAt?.index === index) return this.options.faultAt.fault
    return this.random() < this.faultRate ? this.pick(['fail', 'lose', 'late']) : undefined
  }
}
