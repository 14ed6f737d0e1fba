// Sends its parent the problems and the counts of each schedule.
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { isOnIceberg } from './seeds.mjs'

const PATIENCE = 120_000

const [bundle, first, count, url] = process.argv.slice(2)
const { simulate } = await import(pathToFileURL(bundle))
// What is loaded on first use takes real time, and would have a seed play differently as a process's first.
await simulate(2, { features: ['current', 'upkeep', 'widening'], log: 'silent' })
const send = promisify(process.send.bind(process))
const watchdog = setTimeout(() => process.exit(1), PATIENCE)
for (let seed = Number(first); seed < Number(first) + Number(count); seed++) {
  await send(await simulate(seed, { catalog: isOnIceberg(seed) ? { url, namespace: `seed_${seed}` } : undefined }))
  watchdog.refresh()
}
process.exit()
