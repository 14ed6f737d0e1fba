import { randomInt } from 'node:crypto'
import { availableParallelism } from 'node:os'
import { Command, InvalidArgumentError, Option } from 'commander'
import { count, interrupted } from '../bench/tools.mjs'
import { runCampaign } from './campaign.mjs'
import { countsOf, formatCampaign, formatCounts, growthProblems } from './report.mjs'
import { runSimulation } from './simulation.mjs'
import { Tally } from './tally.mjs'

const STORES = ['disk', 's3']

function positive(text) {
  if (Number(text) > 0) return Number(text)
  throw new InvalidArgumentError('It must be a number above 0.')
}

const options = new Command('npm run soak --')
  .description('Runs daemons under faults, and simulated schedules beside them. See docs/faults.md.')
  .option('--minutes <number>', 'of faults, for each store', positive, 3)
  .addOption(new Option('--store <kind>', 'keep the tables only there').choices(STORES))
  .option('--rate <count>', 'events a second', count, 150)
  .option('--schedules <count>', 'simulated schedules, with seeds from --seed on; by default as many as fit', count)
  .option('--players <count>', 'processes that play them; by default one, or alone one for each core', count)
  .addOption(new Option('--only <part>', 'leave the other part out').choices(['daemons', 'simulation']))
  .option('--seed <number>', "by default the tally's next, or a random one", count)
  .option('--tally <file>', 'add the run to those in this file, and print their sums')
  .option('--keep', 'keep the logs of a run that finds no problem')
  .parse()
  .opts()
const tally = new Tally(options.tally)
const { seed = tally.nextSeed ?? randomInt(1, 2 ** 30), schedules, minutes, only } = options
const stores = options.store ? [options.store] : STORES

async function campaigns() {
  const problems = []
  for (const store of stores) {
    const result = await runCampaign({ ...options, seed, store })
    const found = [...result.problems, ...growthProblems(result)]
    console.log(formatCampaign(result))
    tally.add({ part: 'daemons', store, seed, nextSeed: seed + 1, counts: countsOf(result), problems: found })
    problems.push(...found)
  }
  console.log(formatCounts('daemons', tally.sums('daemons')))
  return problems
}

async function simulation() {
  const stop = new AbortController()
  interrupted.addEventListener('abort', () => stop.abort())
  if (!schedules) setTimeout(() => stop.abort(), minutes * 60_000 * (only ? 1 : stores.length))
  const result = await runSimulation({
    schedules: schedules ?? Infinity,
    firstSeed: seed,
    players: options.players ?? (only ? availableParallelism() : 1),
    signal: stop.signal,
  })
  tally.add({ part: 'simulation', seed, ...result })
  console.log(formatCounts('simulation', tally.sums('simulation')))
  return result.problems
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
