import { randomInt } from 'node:crypto'
import { resolve } from 'node:path'
import { Command, Option } from 'commander'
import { count, interrupted, pythonEnvironment, say } from '../bench/tools.mjs'
import { Fuzzer } from '../test/support/fuzz/fuzzer.mjs'

const MOST_FINDINGS = 20
const REPORT_EVERY = 30_000

const options = new Command('npm run fuzz --')
  .description("Lands mutated events of random schemas, and compares each outcome with Python's. See CONTRIBUTING.md.")
  .addOption(new Option('--format <name>', 'of the events').choices(['avro', 'protobuf', 'json']).default('avro'))
  .option('--minutes <count>', 'how long to begin new cases', count, 1)
  .option('--seed <number>', 'of the first case, and one more for each next; by default a random one', count)
  .option('--cases <count>', 'stop after so many', count)
  .option('--against <folder>', 'another built checkout, whose rows and causes must be the same')
  .parse()
  .opts()
const { format, minutes, seed: first = randomInt(1, 2 ** 30), cases = Infinity, against } = options

const python = pythonEnvironment('test/support/python/requirements.txt')
await python.install()
const fuzzer = new Fuzzer({ python: python.program('python'), against: against && resolve(against) })
const totals = { cases: 0, events: 0, distinct: 0, rows: 0, letters: 0, files: 0, findings: 0 }
const started = Date.now()

function report() {
  const seconds = (Date.now() - started) / 1000
  const counts = Object.entries(totals).map(([name, total]) => `${total} ${name}`)
  say(`${Math.round(seconds)} s: ${counts.join(', ')}; ${Math.round(totals.events / seconds)} events a second`)
}

say(`seeds from ${first}`)
const reports = setInterval(report, REPORT_EVERY)
while (totals.cases < cases && totals.findings < MOST_FINDINGS && Date.now() - started < minutes * 60_000) {
  const seed = first + totals.cases
  const { problems, counts } = await fuzzer.run(format === 'avro' ? 'any' : format, seed)
  // Ctrl-C ends Python too, which is no finding.
  if (interrupted.aborted) break
  for (const [name, more] of Object.entries({ ...counts, cases: 1 })) totals[name] += more
  if (problems.length === 0) continue
  totals.findings++
  console.log(`${problems.join('\n')}\nTo repeat it: npm run fuzz -- --format ${format} --seed ${seed} --cases 1\n`)
}
clearInterval(reports)
await fuzzer.stop()
report()
process.exitCode = Number(totals.findings > 0)
