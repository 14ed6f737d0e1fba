import { appendFileSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { interrupted, say } from '../bench/tools.mjs'
import { below, seeded } from '../bench/workloads/values.mjs'
import { acceptCuts, command, hasArrived, MEND, PURGE, REPLAY } from './commands.mjs'
import { faultsOf } from './faults.mjs'
import { Producers } from './producer.mjs'
import { withStage } from './stage.mjs'
import { verifyAll } from './verify.mjs'

const MEAN_GAP = 1000
const SAMPLE_EVERY = 2000
const RECOVERY = 180_000

/** Feeds two deployments under faults for some minutes, lets them recover, and checks what they stored. */
export async function runCampaign({ store, minutes, seed, rate, keep }) {
  const dir = await mkdtemp(join(tmpdir(), 'sluice-soak-'))
  say(`${store}: the logs are in ${dir}`)
  const problems = []
  const problem = (text) => {
    problems.push(text)
    say(`PROBLEM at ${new Date().toISOString()}: ${text}`)
  }
  const result = await withStage({ dir, store, seed, problem }, async (stage) => {
    const { daemons } = stage
    const producers = new Producers(
      stage,
      rate,
      [2, 3, 4].map((each) => seeded(seed + each)),
    )
    stage.producers = producers
    await Promise.any(daemons.map((daemon) => daemon.untilCommit(RECOVERY)))
    const started = Date.now()
    const sampler = setInterval(() => {
      for (const daemon of daemons) daemon.sample(Date.now() - started)
    }, SAMPLE_EVERY)
    const faults = await injectFaults(stage, seeded(seed), started + minutes * 60_000).finally(() => {
      clearInterval(sampler)
      return producers.stop(RECOVERY)
    })
    interrupted.throwIfAborted()
    const { transactions } = producers
    await finish(stage)
    return { faults, daemons, transactions, found: await verifyAll(stage, transactions) }
  })
  if (problems.length === 0 && !keep) await rm(dir, { recursive: true })
  return { ...result, store, minutes, problems }
}

/** Starts faults at random, so that they overlap. Returns how many of each kind were injected, and how many were met. */
async function injectFaults(stage, random, until) {
  const faults = faultsOf(stage)
  const counts = Object.fromEntries(faults.map(({ kind, isFault }) => [kind, { isFault, injected: 0, met: 0 }]))
  const busy = new Map()

  async function inject({ kind, target, inject }, seed) {
    const started = new Date()
    const isMet = (await inject(seeded(seed))) !== false
    counts[kind].injected++
    if (isMet) counts[kind].met++
    const entry = { started, ended: new Date(), kind, daemon: target.name, isMet }
    appendFileSync(join(stage.dir, 'faults.log'), `${JSON.stringify(entry)}\n`)
  }

  while (Date.now() < until && !interrupted.aborted) {
    // The same numbers are drawn whatever is busy, so that a seed always gives the same plan.
    const [fault, seed, gap] = [pickByWeight(random, faults), below(random, 2 ** 32), below(random, 2 * MEAN_GAP)]
    if (!busy.has(fault.target)) {
      const injecting = inject(fault, seed).catch(({ message }) => stage.problem(`${fault.kind}: ${message}`))
      busy.set(
        fault.target,
        injecting.finally(() => busy.delete(fault.target)),
      )
    }
    await setTimeout(gap)
  }
  await Promise.all(busy.values())
  return counts
}

function pickByWeight(random, faults) {
  let rest = random() * faults.reduce((sum, { weight }) => sum + weight, 0)
  for (const fault of faults) {
    rest -= fault.weight
    if (rest < 0) return fault
  }
  return faults.at(-1)
}

/** The daemons must catch up unaided, but for cut logs. A last replay and purge then leave each event only one right place. */
async function finish(stage) {
  const deployments = [stage.main, stage.neighbour]
  const demand = async (deployment, args, isGood) => {
    const result = await command(stage, args, { deployment, statuses: [0, 1, 3] })
    if (!isGood(result)) stage.problem(`sluice ${args.join(' ')} failed in the end:\n${result.output}${result.errors}`)
  }
  const wait = (deployment) =>
    demand(deployment, ['wait', '--through', 'now', '--timeout', `${RECOVERY}ms`], hasArrived)
  const addsUp = ({ output }) => output && JSON.parse(output).datasets.every(({ ok }) => ok)
  if (stage.upheavals.begun > 0) await acceptCuts(stage)
  await Promise.all(deployments.map(wait))
  stage.events.hidden.clear()
  await Promise.all(
    deployments.map(async (deployment) => {
      for (const args of [REPLAY, MEND, PURGE]) await command(stage, args, { deployment })
      await wait(deployment)
      for (const daemon of deployment.daemons) {
        const status = await daemon.end('SIGTERM')
        if (status !== 0) stage.problem(`${daemon.name} stopped with ${status}, with no fault`)
      }
      await demand(deployment, ['audit', '--kafka', '--json'], addsUp)
    }),
  )
}
