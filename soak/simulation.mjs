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

/** Plays the tests' simulation for consecutive seeds, until all are done or `signal` aborts. */
export async function runSimulation({ schedules, firstSeed, signal }) {
  // Inside the project, where the bundle finds its packages.
  const dir = await mkdtemp(inProject('node_modules', '.soak-'))
  const result = { played: 0, problems: [] }
  try {
    const input = inProject('test/support/simulation/simulate.ts')
    const output = { dir, entryFileNames: 'simulate.mjs' }
    await build({ input, output, platform: 'node', external: /^[^./]/, checks: { ineffectiveDynamicImport: false } })
    while (result.played < schedules && !signal.aborted) {
      const first = firstSeed + result.played
      const share = Math.min(PER_PROCESS, schedules - result.played)
      const player = fork(inProject('soak/play-schedules.mjs'), [join(dir, 'simulate.mjs'), first, share], PLAYER)
      const stop = () => player.kill()
      signal.addEventListener('abort', stop)
      player.on('message', (problems) => {
        result.played++
        result.problems.push(...problems)
        for (const problem of problems) say(problem)
      })
      await once(player, 'close')
      signal.removeEventListener('abort', stop)
      if (firstSeed + result.played < first + share && !signal.aborted)
        result.problems.push(`seed ${firstSeed + result.played++}: the schedule crashed or hung`)
      say(`${result.played} schedules played`)
    }
    return result
  } finally {
    await rm(dir, { recursive: true })
  }
}
