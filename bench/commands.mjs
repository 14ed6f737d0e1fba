import { readFile, writeFile } from 'node:fs/promises'
import { Option, program } from 'commander'
import { createProgram } from '../dist/cli/program.js'
import { leavesOf, nameOf } from '../scripts/command-reference.mjs'
import { namespaceAt } from './catalog.mjs'
import { writeContainer } from './files.mjs'
import { findPeer } from './peers.mjs'
import { fixed, formatTable, median } from './report.mjs'
import { withStage } from './stage.mjs'
import { CLOUDS, startBucket } from './stores.mjs'
import { count, fail, installPython, measure, say, sluice } from './tools.mjs'
import { FORMATS } from './workloads/formats.mjs'
import { findWorkload } from './workloads/index.mjs'

const EVENTS_PER_COMMIT = 5000
const BAD_SHARE = 0.01
const HELP = { runs: 5, targetMs: 150 }

const FIRST_QUARTER_END = Date.parse('2026-03-01T06:00:00Z')
/** The key with the hundredth most events, which has a few in most files. */
const PERSON = 'user-100'

/**
 * In the order in which they run, each perhaps with more keys for the `dataset`. Letters that still fail make the replay end
 * with 3, and so do those that erase cannot judge, and those that leave a current table stale in the audit.
 */
const stepsFor = ({ output, file, catalog, field }, current) => [
  { name: 'init', config: `${output}-first.json` },
  { name: 'check' },
  { name: 'run', args: ['--until-caught-up'] },
  { name: 'status' },
  { name: 'resume' },
  { name: 'wait', args: ['--through', '2026-03-01T12:00:00Z'] },
  { name: 'offsets show' },
  { name: 'audit' },
  { name: 'audit --kafka' },
  { name: 'dlq summary' },
  { name: 'dlq list' },
  { name: 'dlq show' },
  { name: 'dlq export' },
  { name: 'dlq accept-loss' },
  { name: 'repair' },
  { name: 'accept-rules' },
  { name: 'dlq replay', args: ['--yes'], status: 3 },
  { name: 'dlq purge', args: ['--yes', '--cause', 'MALFORMED_BODY'] },
  { name: 'widen' },
  { name: 'repartition' },
  { name: 'compact', args: ['--yes'] },
  { name: 'vacuum', args: ['--yes', '--retention', '0s', '--log-retention', '0s'] },
  { name: 'tasks list' },
  { name: 'ddl', args: ['--for', 'duckdb'] },
  { name: 'merge', args: ['--yes'], dataset: { current } },
  { name: 'audit', label: 'audit, with current', dataset: { current }, status: 3 },
  {
    name: 'reload',
    args: ['--from', '2026-03-01T10:00:00Z', '--to', '2026-03-01T11:00:00Z', '--yes'],
    dataset: { current },
  },
  {
    name: 'erase',
    // The condition on a field makes it decode the letters too.
    args: ['--where', `${catalog ? '_kafka_key' : '_key'}=${PERSON}`, '--where', `${field}=0`, '--yes'],
    dataset: { current },
    status: 3,
  },
  { name: 'expire', args: ['--yes'], dataset: { current, expireAfter: `${Date.now() - FIRST_QUARTER_END}ms` } },
  { name: 'offsets set', args: ['--to', 'earliest', '--yes'] },
  { name: 'ingest', args: [file] },
]
/** The first takes no input, the second serves what `status` and `dlq` return, and the third needs a pending task. */
const UNTIMED = ['demo', 'console', 'tasks cancel']

const options = program
  .name('npm run bench:commands --')
  .description('Times every sluice command on a small input and on one ten times larger.')
  .option('--events <count>', 'events in the small input, of which 1% are bad', count, 100_000)
  .option('--growth <count>', 'how many times larger the other is; with 1, each command runs once', count, 10)
  .option('--workload <name>', 'an .avsc file, or one of those of npm run bench', 'flat')
  .addOption(new Option('--format <name>', 'of the events').choices(Object.keys(FORMATS)).default('AVRO'))
  .addOption(new Option('--store <cloud>', 'keep the tables on its emulator').choices(CLOUDS))
  .addOption(new Option('--iceberg', "keep them in Apache's REST catalog, on local disk").conflicts('store'))
  .parse()
  .opts()
const { growth: mostGrowth } = options

/** Runs the steps in order on one table, and returns each one's cost by its name. */
async function timeSteps(stage, bucket, events) {
  const sound = { ...findWorkload(options.workload), name: `events_${events}`, events }
  const workload = { ...sound, format: options.format, badShare: BAD_SHARE }
  const job = stage.job(workload, await stage.load(workload))
  if (options.iceberg) job.catalog = await namespaceAt(job.output, job.group)
  const [config, file] = [`${job.output}.json`, `${job.output}.avro`]
  await findPeer('sluice').command(job)
  const defaults = { batch: { maxEvents: EVENTS_PER_COMMIT }, maintenance: false }
  const usual = { ...JSON.parse(await readFile(config, 'utf8')), defaults }
  if (bucket) usual.store = { url: `${bucket.url}/lake`, endpoint: bucket.endpoint }
  await writeContainer({ ...sound, fileCodec: 'null' }, file)

  const current = { name: `${workload.name}_current`, changes: 'upsert' }
  const costs = new Map()
  for (const { name, label = name, args = [], dataset, status, config: own = config } of stepsFor(
    { ...job, file, field: workload.versions[0].type.fields[0].name },
    current,
  )) {
    say(`${fixed(events)} events: ${label}`)
    await writeFile(config, JSON.stringify({ ...usual, datasets: [{ ...usual.datasets[0], ...dataset }] }))
    costs.set(label, await measure(sluice(...name.split(' '), ...args, '-c', own), status))
  }
  return costs
}

async function helpMilliseconds() {
  const times = []
  while (times.length < HELP.runs) times.push(1000 * (await measure(sluice('--help'))).seconds)
  return median(times)
}

function report(small, large, help) {
  const cpu = (cost) => cost.cpuSeconds
  const mebibytes = ({ peakBytes }) => fixed(peakBytes / 2 ** 20)
  const names = [...small.keys()]
  const growth = (name) => cpu(large.get(name)) / cpu(small.get(name))
  const rows = names.map((name) => {
    const pair = [small.get(name), large.get(name)]
    const seconds = [...pair.map((cost) => cost.seconds), ...pair.map(cpu)].map((value) => fixed(value, 2))
    return [name, ...seconds, fixed(growth(name), 1), ...pair.map(mebibytes)]
  })
  const header = ['command', 'small s', 'large s', 'small CPU s', 'large CPU s', 'CPU growth', 'small MiB', 'large MiB']
  const untimed = leavesOf(createProgram())
    .map(nameOf)
    .filter((command) => ![...names, ...UNTIMED].includes(command))
  const problems = [
    ...names.filter((name) => growth(name) > mostGrowth).map((name) => `${name} grows faster than its input`),
    ...untimed.map((command) => `${command} is not timed`),
    ...(help > HELP.targetMs ? ['--help misses its target'] : []),
  ]
  console.log(`${formatTable(header, rows).join('\n')}

The small input is ${fixed(options.events)} events, 1% of them dead letters, committed ${fixed(EVENTS_PER_COMMIT)} at a time.
The large one has ${mostGrowth} times as much, so the target for growth is at most ${mostGrowth}. Times are of one whole process.
--help takes ${fixed(help)} ms, the median of ${HELP.runs} runs; its target is ${HELP.targetMs} ms.`)
  for (const problem of problems) console.log(`MISSED: ${problem}`)
}

try {
  await installPython()
  const help = await helpMilliseconds()
  await withStage(async (stage) => {
    const bucket = options.store && (await startBucket(options.store))
    try {
      const small = await timeSteps(stage, bucket, options.events)
      report(small, mostGrowth > 1 ? await timeSteps(stage, bucket, options.events * mostGrowth) : small, help)
    } finally {
      await bucket?.stop()
    }
  })
} catch (error) {
  fail(error)
}
