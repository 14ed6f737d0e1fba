// Loaded on first use otherwise, which takes real time that a schedule does not allow for.
import { ATTEMPTS_FOLDER } from '../../../src/table/side-paths.ts'
import '../../../src/table/delta/checkpoint-reader.ts'
import '../../../src/table/delta/checkpoint-writer.ts'
import { partitionKey, readPositions } from '../../../src/table/positions.ts'
import { check, openTable, tableAt } from './check.ts'
import { Member, World, type WorldOptions } from './world.ts'

/** Simulated seconds in which healthy members must have landed everything. */
const PATIENCE = 400

/** Plays one seeded schedule, heals the world, lets the survivors finish, and returns the world for `check`. */
export async function play(seed: number, options: WorldOptions & { steps?: number } = {}): Promise<World> {
  const world = new World(seed, options)
  const { below, pick, clock } = world
  const members: Member[] = []
  const stopping: Promise<void>[] = []
  const reassign = (at) => members[at].assign(() => world.random() < 0.7)
  const start = async (at) => {
    members[at] = await Member.start(world)
    reassign(at)
  }
  const produce = () => Array.from({ length: 1 + below(4) }, () => world.produce())
  const crash = (at) => {
    members[at].freeze()
    return start(at)
  }
  const restart = (at) => {
    members[at].thaw()
    stopping.push(members[at].stop())
    return start(at)
  }
  const freeze = (at) => members[at].freeze()
  const thaw = (at) => members[at].thaw()
  const wait = () => clock.advance(pick([500, 1000, 16_000]), 0)
  const actions = [produce, produce, produce, wait, wait, wait, reassign, crash, restart, freeze, thaw, thaw]

  for (let at = 0, count = 2 + below(2); at < count; at++) await start(at)
  produce()
  for (let step = 0; step < (options.steps ?? 40); step++) {
    await pick(actions)(below(members.length))
    await clock.advance(0, below(12))
  }

  world.isHealed = true
  for (const [at, member] of members.entries()) {
    member.thaw()
    member.assign((partition) => partition % members.length === at)
  }
  await awaitStops(world, stopping)
  await finish(world)
  await awaitStops(
    world,
    members.map((member) => member.stop()),
  )
  await world.store.settle()
  return world
}

/** A last commit may wait its turn, so time must go on. */
async function awaitStops(world: World, stops: Promise<void>[]): Promise<void> {
  let isOver = false
  const over = Promise.all(stops).finally(() => {
    isOver = true
  })
  for (let tick = 0; !isOver && tick < PATIENCE * 20; tick++) await world.clock.advance(tick < 20 ? 0 : 50)
  if (isOver) await over
  else world.problems.push('a member did not stop')
}

async function finish(world: World): Promise<void> {
  const home = await openTable(world)
  const ends = await Promise.all(world.partitions.map(async (partition) => (await partition.range()).end))
  const { state } = tableAt(world)
  const mayPark = world.config.retry.backoff.attempts !== undefined
  for (let second = 0, quiet = 0; second < PATIENCE; second++) {
    if (mayPark && second % 30 === 2) for (const { path } of await state.list(ATTEMPTS_FOLDER)) await state.delete(path)
    const before = world.store.operations
    await world.clock.advance(1000, 20)
    await home.refresh()
    const positions = readPositions(home)
    const isThere = world.partitions.every((each, at) => (positions.get(partitionKey(each))?.next ?? 0) === ends[at])
    // The offsets come before the record tables have their files.
    quiet = isThere && world.store.operations === before ? quiet + 1 : 0
    if (quiet > 1 || (isThere && (!world.isRouted || second > 40))) return
  }
  world.problems.push('the members made no more progress')
}

/** Plays and checks `schedules` seeds. Returns the problems, each with the seed that shows it. */
export async function simulate({ schedules, firstSeed = 0 }): Promise<string[]> {
  const problems: string[] = []
  for (let seed = firstSeed; seed < firstSeed + schedules; seed++)
    problems.push(...(await check(await play(seed))).map((problem) => `seed ${seed}: ${problem}`))
  return problems
}
