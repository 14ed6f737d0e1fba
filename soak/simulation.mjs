import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { build } from 'rolldown'
import { inProject, say } from '../bench/tools.mjs'
import { startLocalCatalog } from '../sandbox/local-catalog.mjs'
import { isOnIceberg } from './seeds.mjs'
import { addCounts } from './tally.mjs'

/** The processes that a schedule kills are never freed, so each player gets only so many. */
const PER_PROCESS = 1000

/** A schedule is mostly short-lived garbage and code that runs once. */
const PLAYER = { cwd: inProject(), execArgv: ['--max-semi-space-size=64', '--single-threaded-gc'] }

/**
 * Plays the tests' simulation for consecutive seeds on `players` cores, until all are done or `signal` aborts.
 * No seed from `nextSeed` on has been played.
 */
export async function runSimulation({ schedules, firstSeed, players, signal }) {
  // Inside the project but outside node_modules, where the bundle finds both its packages and `#engine.wasm`.
  const dir = await mkdtemp(inProject('.soak-'))
  const result = { counts: { schedules: 0 }, problems: [], nextSeed: firstSeed }
  let handedOut = 0
  let catalog

  function note(seed, { problems, counts }) {
    addCounts(result.counts, { ...counts, schedules: 1, 'schedules on Iceberg': Number(isOnIceberg(seed)) })
    result.nextSeed = Math.max(result.nextSeed, seed + 1)
    result.problems.push(...problems)
    for (const problem of problems) say(problem)
  }

  /** Resolves to how many of the seeds the process got through. */
  async function playInProcess(first, share) {
    const args = [join(dir, 'simulate.mjs'), first, share, catalog?.url]
    const player = fork(inProject('soak/play-schedules.mjs'), args, PLAYER)
    const stop = () => player.kill()
    signal.addEventListener('abort', stop)
    let seed = first
    player.on('message', (outcome) => note(seed++, outcome))
    await once(player, 'close')
    signal.removeEventListener('abort', stop)
    if (seed < first + share && !signal.aborted)
      note(seed, { problems: [`seed ${seed++}: the schedule crashed or hung`] })
    return seed - first
  }

  async function playShares() {
    while (handedOut < schedules && !signal.aborted) {
      const share = Math.min(PER_PROCESS, Math.ceil(schedules / players), schedules - handedOut)
      const first = firstSeed + handedOut
      handedOut += share
      for (let done = 0; done < share && !signal.aborted; ) {
        done += await playInProcess(first + done, share - done)
        say(`${result.counts.schedules} schedules played`)
      }
    }
  }

  try {
    const input = inProject('test/support/simulation/simulate.ts')
    const output = { dir, entryFileNames: 'simulate.mjs', codeSplitting: false }
    await build({ input, output, platform: 'node', external: /^[^./]/, checks: { ineffectiveDynamicImport: false } })
    if (Array.from({ length: Math.min(schedules, 100) }).some((_, at) => isOnIceberg(firstSeed + at)))
      catalog = await startLocalCatalog({ cacheDir: inProject('.cache') })
    await Promise.all(Array.from({ length: players }, playShares))
    return result
  } finally {
    await catalog?.stop()
    await rm(dir, { recursive: true })
  }
}
