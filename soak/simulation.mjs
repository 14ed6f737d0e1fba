import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { build } from 'rolldown'
import { inProject, say } from '../bench/tools.mjs'

/** The members that a schedule crashes are never freed, so each process plays only so many. */
const PER_PROCESS = 2500

/** A schedule is mostly short-lived garbage and code that runs once. */
const PLAYER = { execArgv: ['--max-semi-space-size=64', '--single-threaded-gc'] }

/** Plays the tests' simulation for consecutive seeds on `players` cores, until all are done or `signal` aborts. */
export async function runSimulation({ schedules, firstSeed, players, signal }) {
  // Inside the project but outside node_modules, where the bundle finds both its packages and `#engine.wasm`.
  const dir = await mkdtemp(inProject('.soak-'))
  const result = { played: 0, problems: [] }
  let handedOut = 0

  /** Resolves to how many of the seeds the process got through. */
  async function playInProcess(first, share) {
    const player = fork(inProject('soak/play-schedules.mjs'), [join(dir, 'simulate.mjs'), first, share], PLAYER)
    const stop = () => player.kill()
    signal.addEventListener('abort', stop)
    let played = 0
    player.on('message', (problems) => {
      played++
      result.problems.push(...problems)
      for (const problem of problems) say(problem)
    })
    await once(player, 'close')
    signal.removeEventListener('abort', stop)
    if (played < share && !signal.aborted)
      result.problems.push(`seed ${first + played++}: the schedule crashed or hung`)
    return played
  }

  async function playShares() {
    while (handedOut < schedules && !signal.aborted) {
      const share = Math.min(PER_PROCESS, Math.ceil(schedules / players), schedules - handedOut)
      const first = firstSeed + handedOut
      handedOut += share
      for (let done = 0; done < share && !signal.aborted; ) {
        const played = await playInProcess(first + done, share - done)
        done += played
        result.played += played
        say(`${result.played} schedules played`)
      }
    }
  }

  try {
    const input = inProject('test/support/simulation/simulate.ts')
    const output = { dir, entryFileNames: 'simulate.mjs' }
    await build({ input, output, platform: 'node', external: /^[^./]/, checks: { ineffectiveDynamicImport: false } })
    await Promise.all(Array.from({ length: players }, playShares))
    return result
  } finally {
    await rm(dir, { recursive: true })
  }
}
