import { randomInt } from 'node:crypto'
import { availableParallelism } from 'node:os'
import { Command, Option } from 'commander'
import { fixed } from '../bench/report.mjs'
import { count, interrupted } from '../bench/tools.mjs'
import { runCampaign } from './campaign.mjs'
import { formatCampaign, growthProblems } from './report.mjs'
import { runSimulation } from './simulation.mjs'

const STORES = ['disk', 's3']

const options = new Command('npm run soak --')
  .description('Runs three daemons under faults, and simulated schedules beside them. See docs/faults.md.')
  .option('--minutes <count>', 'of faults, for each store', count, 3)
  .addOption(new Option('--store <kind>', 'keep the tables only there').choices(STORES))
  .option('--rate <count>', 'events a second', count, 300)
  .option('--schedules <count>', 'simulated schedules, with seeds from --seed on; by default as many as fit', count)
  .addOption(new Option('--only <part>', 'leave the other part out').choices(['daemons', 'simulation']))
  .option('--seed <number>', 'by default a random one', count)
  .option('--keep', 'keep the logs of a run that finds no problem')
  .parse()
  .opts()
const { seed = randomInt(1, 2 ** 30), schedules, minutes, only } = options
const stores = options.store ? [options.store] : STORES

async function campaigns() {
  const problems = []
  for (const store of stores) {
    const result = await runCampaign({ ...options, seed, store })
    const found = [...result.problems, ...growthProblems(result)]
    console.log(`${formatCampaign(result)}\nProblems: ${found.length}.`)
    problems.push(...found)
  }
  return problems
}

async function simulation() {
  const stop = new AbortController()
  interrupted.addEventListener('abort', () => stop.abort())
  if (!schedules) setTimeout(() => stop.abort(), minutes * 60_000 * (only ? 1 : stores.length))
  const { counts, problems } = await runSimulation({
    schedules: schedules ?? Infinity,
    firstSeed: seed,
    players: only ? availableParallelism() : 1,
    signal: stop.signal,
  })
  console.log(
    `\nPlayed ${fixed(counts.schedules)} schedules, with seeds from ${seed} on. Problems: ${problems.length}.`,
  )
  return problems
}

console.log(`Seed ${seed}`)
const parts = await Promise.allSettled([
  only === 'simulation' ? [] : campaigns(),
  only === 'daemons' ? [] : simulation(),
])
const problems = parts.flatMap(
  ({ value, reason }) => value ?? (interrupted.aborted ? [] : `the run itself failed: ${reason.stack}`),
)
if (interrupted.aborted) problems.push('the run was interrupted')
console.log(problems.length > 0 ? `\nFAILED with seed ${seed}\n${problems.join('\n')}` : '\nPassed')
process.exit(problems.length > 0 ? 1 : 0)
