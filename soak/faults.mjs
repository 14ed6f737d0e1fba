import { writeFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { execute } from '../bench/tools.mjs'
import { below, between, pick } from '../bench/workloads/values.mjs'
import { brokerFaultsOf } from './broker-faults.mjs'
import { acceptCuts, command, erase, RACERS, race, reload } from './commands.mjs'
import { TOPICS } from './topics.mjs'
import { REPORTS, tablesOf, verifyReport } from './verify.mjs'

const MEETING_PATIENCE = 8000
const INTRUDER_PATIENCE = 30_000
const CLOCK_ERRORS = [30_000, 3 * 3_600_000, 366 * 86_400_000].flatMap((ms) => [ms, -ms])

const BAD_REPLIES = [
  { refuse: { status: 503, code: 'SlowDown' } },
  { delay: 1500 },
  { reply: 'lost' },
  { reply: 'cut' },
  { reply: 'late', delay: 3000 },
]

/**
 * Each fault takes its `target` for itself while it lasts, and mends it before it resolves: to false if nothing met it.
 * Commands and changes of schema are drawn like faults, and not counted as such.
 * The first daemon is never ended, so that its memory can be judged.
 */
export function faultsOf(stage) {
  const { daemons, kafka, events } = stage
  const total = (count) => daemons.reduce((sum, { counts }) => sum + counts[count], 0)
  const fault = (kind, weight, target, inject) => ({ kind, weight, target, inject })

  const restart = (daemon, signal) => async (random) => {
    await whileWorking(daemon, random)
    await daemon.end(signal)
    daemon.start()
  }

  const pause = (daemon) => async (random) => {
    await whileWorking(daemon, random)
    daemon.signal('SIGSTOP')
    await setTimeout(pick(random, [500, 1000, 2000, 9000]))
    daemon.signal('SIGCONT')
  }

  const fillDisk = (daemon) => async (random) => {
    const limit = (bytes) => execute(['prlimit', `--pid=${daemon.pid}`, `--fsize=${bytes}:`])
    const before = daemon.counts.refusedWrites
    await limit(pick(random, [0, 100, 1500]))
    return untilMet(() => daemon.counts.refusedWrites > before, random).finally(() => limit('unlimited'))
  }

  const spoil = (proxy, plan) => async (random) => {
    let spoiled = 0
    proxy.plan = () => {
      const chosen = plan(random)
      if (chosen) spoiled++
      return chosen
    }
    const isMet = await untilMet(() => spoiled > 0, random, 6000)
    proxy.plan = () => undefined
    return isMet
  }

  async function breakRegistry(random) {
    const status = pick(random, [401, 429, 500, 503])
    let refused = 0
    stage.registryFault = () => {
      refused++
      return { status }
    }
    // Known schemas are cached, so only a new one makes the daemons ask.
    events.changeSchema()
    const isMet = await untilMet(() => refused > 0, random, 3000)
    stage.registryFault = undefined
    return isMet
  }

  const breakPolicy = (fault, longest) => async (random) => {
    const before = total('policyFaults')
    writeFileSync(
      stage.policySwitch,
      `${fault} ${pick(random, ['build', 'handle', 'handle', 'sync', 'sync', 'close'])}`,
    )
    const isMet = await untilMet(() => total('policyFaults') > before, random, longest)
    writeFileSync(stage.policySwitch, '')
    return isMet
  }

  const moveClock = (daemon) => async (random) => {
    const before = daemon.counts.commits
    daemon.setClockError(pick(random, CLOCK_ERRORS))
    return untilMet(() => daemon.counts.commits > before, random, 8000).finally(() => daemon.setClockError(0))
  }

  async function widen(random) {
    const writer = events.changeSchema(pick(random, Object.keys(TOPICS)), 'int')
    await setTimeout(between(random, 1000, 6000))
    events.widen(writer)
  }

  /** It must be refused, unless it cannot get that far. */
  async function intrude() {
    const options = { deployment: stage.intruder, statuses: [1, 2], killAfter: INTRUDER_PATIENCE }
    const { errors } = await command(stage, ['run'], options)
    if (errors.includes('"msg":"committed"')) stage.problem('a second deployment has landed events in the same group')
    return errors.includes('kafka.groupId')
  }

  const datasets = [stage.main, stage.neighbour].flatMap((each) => each.datasets.map((dataset) => [each, dataset]))

  /** It loses races, and may read what a vacuum is deleting. */
  function maintain(random) {
    const table = pick(random, tablesOf(...pick(random, datasets)))
    const work = pick(random, ['compact', 'metadata', 'vacuum'])
    return stage.readers.maintain(table, work).catch(() => false)
  }

  const outage = () => ({ refuse: { status: 500, code: 'InternalError' } })
  const badReplies = (random) => (random() < 0.3 ? pick(random, BAD_REPLIES) : undefined)
  return [
    ...daemons
      .slice(1)
      .flatMap((daemon) => [
        fault('daemon killed', 4, daemon, restart(daemon, 'SIGKILL')),
        fault('daemon stopped', 1, daemon, restart(daemon, 'SIGTERM')),
      ]),
    ...daemons.flatMap((daemon) => [
      fault('daemon paused', 3, daemon, pause(daemon)),
      fault('disk full', 3, daemon, fillDisk(daemon)),
      fault('clock jumped', 2, daemon, moveClock(daemon)),
    ]),
    ...Object.entries(brokerFaultsOf(stage)).map(([kind, [weight, inject]]) => fault(kind, weight, kafka, inject)),
    // With the brokers sound, the group is never empty when it comes.
    fault('second deployment in the group', 1.5, kafka, intrude),
    ...Object.entries(stage.proxies).flatMap(([name, proxy]) => [
      fault(`${name} down`, 4, proxy, spoil(proxy, outage)),
      fault(`${name} slow, or replies lost`, 10, proxy, spoil(proxy, badReplies)),
    ]),
    fault('registry down', 4, 'registry', breakRegistry),
    fault('policy throws', 10, 'policy', breakPolicy('throw')),
    fault('policy hangs', 2, 'policy', breakPolicy('hang', 15_000)),
    fault("another engine's upkeep", 6, 'engine', maintain),
  ]
    .map((each) => ({ ...each, isFault: true }))
    .concat(
      fault('schema changed', 2, 'registry', async () => events.changeSchema()),
      fault('column widened', 2, 'widening', widen),
      fault('cut accepted', 2, 'operator', () => acceptCuts(stage)),
      Object.keys(RACERS).map((name) => fault(`racing ${name}`, 3, 'shell', (random) => race(stage, name, random))),
      fault('racing reload', 4, 'another shell', (random) => reload(stage, random)),
      fault('racing erase', 4, 'a third shell', (random) => erase(stage, random)),
      Object.keys(REPORTS).map((name) =>
        fault(`healthy ${name}`, 5, name, (random) => verifyReport(stage, name, ...pick(random, datasets))),
      ),
    )
}

/** Waits until a daemon has run into the fault, and up to `longest` more. False if none does. */
async function untilMet(isMet, random, longest = 1000) {
  const rest = below(random, longest)
  for (const deadline = Date.now() + MEETING_PATIENCE; !isMet(); await setTimeout(100))
    if (Date.now() > deadline) return false
  return setTimeout(rest, true)
}

/** Resolves at some point of a batch, unless the daemon does not get to commit. */
async function whileWorking(daemon, random) {
  const delay = below(random, 1200)
  await daemon.untilCommit(20_000)
  await setTimeout(delay)
}
