import { setTimeout } from 'node:timers/promises'
import { check } from './check.ts'
import { Command, dropTable } from './commands.ts'
import { Member } from './process.ts'
import { type Feature, World, type WorldOptions } from './world.ts'

/** Simulated seconds that healthy processes get for anything. */
const PATIENCE = 400
const CLOCK_ERRORS = [0, 30_000, 3 * 3_600_000, 366 * 86_400_000].flatMap((ms) => [ms, -ms])

/** One seeded run of daemons and commands under faults. */
class Schedule {
  private readonly members: Member[] = []
  private readonly stops: Promise<void>[] = []
  private commands: Command[] = []
  /** Why a command did not succeed. */
  private last: unknown

  constructor(private readonly world: World) {}

  async disturb(steps: number): Promise<void> {
    const { world, members } = this
    const { below, pick, clock } = world
    const actions = this.actions()
    for (let at = 0, count = 2 + below(2); at < count; at++) await this.start(at)
    this.produce()
    for (let step = 0; step < steps; step++) {
      await pick(actions)(below(members.length))
      await clock.advance(0, below(12))
    }
  }

  /** Once the faults are over, the daemons and the remedies that `status` names must get everything right. */
  async recover(): Promise<void> {
    const { world, members } = this
    world.isHealed = true
    world.topic.knowsEarlySchema = true
    for (const [at, member] of members.entries()) {
      member.mend()
      await member.assign((partition) => partition % members.length === at, members)
    }
    await this.awaitStops()
    await this.repeat('wait')
    await this.until('a command did not end', () => this.commands.every(({ outcome }) => outcome))
    await world.store.settle()
    if (world.topic.events.some(({ isEarly }) => isEarly)) await this.repeat('replay')
    await this.repeat('status')
    if (world.has('current')) await this.repeat('wait')
    this.stops.push(...members.map((member) => member.stop()))
    await this.awaitStops()
    if (!(await this.succeeds('audit'))) this.fail('the audit is not clean')
  }

  private actions(): ((at: number) => unknown)[] {
    const { world, members } = this
    const { pick, topic } = world
    const fault = (name: string, inject) => (at: number) => {
      world.count(name, members[at].node)
      return inject(members[at], at)
    }
    const command = (name: string) => () => this.commands.push(new Command(world, name))
    const produce = () => this.produce()
    const pass = () => world.clock.advance(pick([500, 1000, 16_000]), 0)
    const mend = (at) => members[at].mend()
    const learnSchema = () => {
      topic.knowsEarlySchema = true
    }
    const byFeature: Partial<Record<Feature, unknown[]>> = {
      upkeep: [command('compact'), command('vacuum')],
      'letter commands': [command('replay'), command('purge'), learnSchema],
      current: [command('merge')],
      reload: [command('reload')],
      erase: [command('erase')],
      'unclean elections': [fault('log cut', () => topic.cut()), command('remedy')],
      'hung plugins': [fault('policy hung', (member) => member.policyGate.shut())],
      'clock jumps': [fault('clock jumped', (member) => (member.clockError = pick(CLOCK_ERRORS)))],
      'dropped tables': [() => world.below(2) && dropTable(world), command('remedy')],
    }
    return [
      ...[produce, produce, produce, produce, pass, pass, pass, pass, mend, mend],
      (at) => this.reassign(at),
      fault('daemon frozen', (member) => member.storeGate.shut()),
      fault('daemon killed', (member, at) => {
        member.kill()
        return this.start(at)
      }),
      fault('daemon stopped', (member, at) => {
        member.mend()
        this.stops.push(member.stop())
        return this.start(at)
      }),
      () => command(pick(['status', 'wait', 'audit']))(),
      () => this.endCommand(),
      ...world.features.flatMap((feature) => byFeature[feature] ?? []),
    ]
  }

  private produce(): void {
    for (let left = 1 + this.world.below(4); left > 0; left--) this.world.topic.produce()
  }

  private async start(at: number): Promise<void> {
    this.members[at] = await Member.start(this.world)
    await this.reassign(at)
  }

  private reassign(at: number): Promise<void> {
    return this.members[at].assign(() => this.world.random() < 0.7, this.members)
  }

  private endCommand(): void {
    const { world } = this
    const command = world.pick(this.commands)
    if (!command || command.outcome) return
    world.count('command ended')
    if (world.below(2)) command.interrupt()
    else this.commands.splice(this.commands.indexOf(command), 1)[0].kill()
  }

  /** Only `wait` is not waited for to its end, as a remedy may be what it lacks. */
  private async succeeds(name: string): Promise<boolean> {
    const { clock } = this.world
    const command = new Command(this.world, name)
    const end = name === 'wait' ? clock.now() + 30_000 : Infinity
    await this.until(`${name} did not end`, () => command.outcome || clock.now() > end)
    command.interrupt()
    const { failure } = command.outcome ?? { failure: 'it goes on waiting' }
    this.last = failure ?? this.last
    return !failure
  }

  private async repeat(name: string): Promise<void> {
    for (let tries = 0; !(await this.succeeds(name)); tries++) {
      await this.succeeds('remedy')
      if (tries === 40) this.fail(`${name} never succeeds`)
      await this.world.clock.advance(15_000)
    }
  }

  private async awaitStops(): Promise<void> {
    let isOver = false
    void Promise.all(this.stops).then(() => (isOver = true))
    await this.until('a daemon did not stop', () => isOver)
  }

  /** The clock moves only while nothing else does. */
  private async until(failure: string, isOver: () => unknown): Promise<void> {
    const { clock, store } = this.world
    for (let seconds = 0, turns = 0; !isOver(); turns++) {
      const before = store.operations
      await clock.advance(0, 4)
      if (isOver() || (store.operations !== before && turns % 200 !== 199)) continue
      if (seconds > 2 * PATIENCE) this.fail(failure)
      // A module that is loaded on first use takes real time.
      if (seconds > PATIENCE / 40) await setTimeout(seconds / 40)
      seconds += 0.5
      await clock.advance(500, 0)
    }
  }

  private fail(problem: string): never {
    throw new Stuck(`${problem}: ${this.last}`)
  }
}

class Stuck extends Error {}

/** Plays one seeded schedule, heals the world, lets the survivors finish, and returns the world for `check`. */
export async function play(seed: number, options: WorldOptions & { steps?: number } = {}): Promise<World> {
  const world = new World(seed, options)
  const schedule = new Schedule(world)
  await schedule.disturb(options.steps ?? 50)
  await schedule.recover().catch((error) => {
    if (!(error instanceof Stuck)) throw error
    world.problems.push(error.message)
  })
  return world
}

/** Plays and checks one seed. Each problem names it. */
export async function simulate(seed: number, options?: WorldOptions) {
  const world = await play(seed, options)
  const problems = await check(world).catch(({ message }) => [...world.problems, message])
  const named = `seed ${seed} (${[world.format, ...world.features].join(', ')})`
  return { problems: problems.slice(0, 3).map((problem) => `${named}: ${problem}`), counts: world.counts }
}
