import { resolve } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { soleCapacity } from '../../../src/core/capacity/capacity.ts'
import { runMember } from '../../../src/daemon/member.ts'
import { standIns } from '../../../src/lake/lake.ts'
import { loadPolicy } from '../../../src/lake/policies.ts'
import { FaultyStore } from '../faulty-store.ts'
import { DISCARDED } from './topic.ts'
import type { World } from './world.ts'

const POLICY = resolve('test/support/simulation/policy.mjs')

/** Holds up those who wait at it, while it is shut. */
class Gate {
  passed: Promise<void> | undefined
  private wake = () => {}

  shut(): void {
    this.passed ??= new Promise((resolve) => {
      this.wake = resolve
    })
  }

  open(): void {
    this.passed = undefined
    this.wake()
  }
}

/** One process's own way to the world. Any operation of Sluice's that is given its `config` goes that way. */
export class Process {
  readonly config
  readonly log
  readonly broker
  readonly node: string
  /** While it is shut, the process's calls to the store hang. */
  readonly storeGate = new Gate()
  /** While it is shut, calls to the failure policy hang. */
  readonly policyGate = new Gate()
  /** How far its clock is off. As on a real machine, that does not move its timers. */
  clockError = 0
  protected openPolicies = 0
  private isDead = false

  constructor(
    protected readonly world: World,
    role: string,
  ) {
    world.count(role)
    const node = `${role} ${world.counts[role]}`
    const store = new FaultyStore(world.store, () => this.storeGate.passed)
    const catalog = world.catalogThrough(store, (name, run) =>
      store.perform(name, 'catalog', () => world.store.perform(name, 'catalog', run)),
    )
    const clock = {
      now: () => world.clock.now() + this.clockError,
      after: (ms, callback) => world.clock.after(ms, () => this.isDead || callback()),
    }
    const partitions = world.topic.partitions.map((inner) => this.unreliablePartition(inner))
    this.node = node
    this.log = world.log.child({ node })
    this.broker = { partitions: async () => partitions }
    const [dataset] = world.config.datasets
    const build = async (context) => this.unreliablePolicy(await (await loadPolicy(dataset.failurePolicy, ''))(context))
    const failurePolicy = { type: 'plugin', module: POLICY, options: { build } }
    this.config = { ...world.config, datasets: [{ ...dataset, failurePolicy }] }
    const { log } = this
    standIns.set(this.config, {
      store,
      catalog,
      clock,
      node,
      log,
      lookup: world.topic.lookup,
      capacity: soleCapacity(),
    })
  }

  kill(): void {
    this.isDead = true
    this.storeGate.shut()
  }

  private unreliablePartition(inner) {
    return Object.assign(Object.create(inner), {
      read: (from, lastEpoch) => inner.read(from, lastEpoch),
      range: async () => {
        this.world.mayFail('the broker', 'SOURCE_FAILED')
        return inner.range()
      },
    })
  }

  private unreliablePolicy(inner) {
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
        await this.policyGate.passed
        await work()
        world.mayFail(name)
      } finally {
        isBusy = false
      }
    }
    return {
      handle: (event, cause) => call('handle', () => `${event.value}` === DISCARDED || inner.handle(event, cause)),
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

/** The real daemon, whose partitions and group the schedule decides. */
export class Member extends Process {
  private readonly stopping = new AbortController()
  private readonly source = {
    ...this.broker,
    membership: undefined,
    assigned: undefined,
    start: async (assigned) => {
      this.source.assigned = assigned
    },
    stop: async () => {},
  }
  private done: Promise<void>

  static async start(world: World): Promise<Member> {
    const member = new Member(world, 'daemon')
    const { config, log, source, stopping } = member
    let isOver = false
    member.done = runMember(config, { log, source, signal: stopping.signal }).catch(({ message }) => {
      isOver = true
      if (!message.includes('the last batch was rolled back')) world.problems.push(`a daemon gave up: ${message}`)
    })
    while (!source.assigned && !isOver) await world.clock.advance(0, 1)
    return member
  }

  /** It may be told other things than the rest, as one that has missed a rebalance is. */
  async assign(wanted: (partition: number) => boolean, group: Member[]): Promise<void> {
    const members = group.map(({ node }) => node)
    const firstReaders = new Map([['events', members[0]]])
    this.source.membership = { self: this.node, leader: members.at(-1), members, firstReaders }
    this.source.assigned?.((await this.broker.partitions()).filter(({ partition }) => wanted(partition)))
  }

  /** Ends whatever it hangs in, and sets its clock right. */
  mend(): void {
    this.storeGate.open()
    this.policyGate.open()
    this.clockError = 0
  }

  async stop(): Promise<void> {
    this.stopping.abort()
    await this.done
    if (this.openPolicies !== 0) this.world.problems.push('a policy was not closed')
  }
}
