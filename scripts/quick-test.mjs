// Runs the most urgent of the tests that need only Node, for a fixed time. So it stays quick however the suite grows.
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { dirname, relative } from 'node:path'
import { parseArgs } from 'node:util'
import { BaseSequencer, createVitest } from 'vitest/node'
import { byUrgency } from './quick-order.mjs'

const RESULTS = 'node_modules/.cache/quick-test.json'
// The build comes before this time, and a test that has begun runs to its end.
const { values, positionals } = parseArgs({
  options: { seconds: { type: 'string', default: '75' } },
  allowPositionals: true,
})
if (!(values.seconds > 0)) throw new Error('--seconds must be a number above 0')

const git = (...args) => (spawnSync('git', [...args, '-z'], { encoding: 'utf8' }).stdout ?? '').split('\0')
const changed = [...git('diff', 'HEAD', '--name-only'), ...git('ls-files', '--others', '--exclude-standard')]
const results = existsSync(RESULTS) ? JSON.parse(readFileSync(RESULTS, 'utf8')) : {}
const pathOf = ({ moduleId }) => relative('.', moduleId).replaceAll('\\', '/')
const compare = byUrgency(changed.filter(Boolean), results)

class UrgentFirst extends BaseSequencer {
  sort = async (files) => files.toSorted((a, b) => compare(pathOf(a), pathOf(b)))
}

let isTimeUp = false
let finished = 0
const recorder = {
  onTestModuleEnd(module) {
    if (isTimeUp && module.ok()) return
    const { collectDuration, duration } = module.diagnostic()
    results[pathOf(module)] = { millis: Math.round(collectDuration + duration), hasFailed: !module.ok() }
    finished++
  },
}

process.env.SLUICE_QUICK_TESTS = 'true'
const vitest = await createVitest('test', {
  watch: false,
  project: 'unit',
  maxWorkers: availableParallelism(),
  sequence: { sequencer: UrgentFirst },
  reporters: ['dot', recorder],
})
const timer = setTimeout(() => {
  isTimeUp = true
  void vitest.cancelCurrentRun('time-up')
}, 1000 * values.seconds)
const all = await vitest.globTestSpecifications(positionals)
const { testModules, unhandledErrors } = await vitest.start(positionals)
clearTimeout(timer)
await vitest.close()

mkdirSync(dirname(RESULTS), { recursive: true })
writeFileSync(RESULTS, JSON.stringify(results))
const hasPassed = finished > 0 && unhandledErrors.length === 0 && testModules.every((module) => module.ok())
console.log(
  `${hasPassed ? 'Passed' : 'FAILED'}: ${finished} of ${all.length} files ran to their end, without the tests that need ` +
    'more than Node. `npm test` runs them all.',
)
// Vitest takes a run that was cut short for one that failed.
process.exit(hasPassed ? 0 : 1)
