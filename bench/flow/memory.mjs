import { setTimeout } from 'node:timers/promises'
import { program } from 'commander'
import { fixed, formatTable, verdict } from '../report.mjs'
import { withStage } from '../stage.mjs'
import { say, someOf } from '../tools.mjs'
import { withDaemon } from './daemon.mjs'
import { createTopics, fillTopics, packBatches, sampleEvents } from './topics.mjs'

const MEBIBYTE = 2 ** 20
const ALLOWANCE = 200
const IDLE_TARGET = 2
/** A writer that has just opened looks at its table more often. */
const SETTLING = 12_000
/** An idle daemon is to give back this share of what a burst took, within so many seconds of the last commit. */
const GIVE_BACK = { share: 0.8, seconds: 60 }

const flat = (stage, topics) =>
  packBatches(sampleEvents(stage, topics, 'flat', 1200 * options.mebibytes), { batchEvents: 100 })

/**
 * `budgets` is the size of the backlog as a multiple of `bufferMemory`. The peak is to keep a `margin` under the bound.
 * A burst comes when the daemon is already running.
 */
const CASES = {
  backlog: { budgets: 11, partitions: 100, batches: flat },
  compressible: {
    budgets: 11,
    partitions: 32,
    batches(stage, topics) {
      const [event] = sampleEvents(stage, topics, 'large', 1)
      const events = Array(Math.floor((8 * MEBIBYTE) / event.value.length)).fill(event)
      return packBatches(events, { codec: 'zstd', fullBytes: 9 * MEBIBYTE })
    },
  },
  partitions: {
    budgets: 0.2,
    batches: flat,
    dataset: { partitionBy: [{ type: 'hash', source: 'event_id', name: 'bucket', buckets: 10_000 }] },
  },
  topics: { budgets: 3, topicCount: 500, partitions: 1, batches: flat, margin: 0.15, idles: true },
  burst: { budgets: 4, batches: flat, isBurst: true },
}

const options = program
  .name('npm run bench:memory --')
  .description('Lands backlogs that would not fit in memory, and a burst, and reports resident memory. Needs Linux.')
  .option('--mebibytes <count>', 'bufferMemory, to which the backlogs are sized', Number, 256)
  .option('--cases <list>', `some of ${Object.keys(CASES)}`, someOf(Object.keys(CASES)), Object.keys(CASES))
  .option('--idle-seconds <count>', 'how long to watch the idle datasets', Number, 65)
  .parse()
  .opts()

async function watchIdle(daemon, datasets) {
  await setTimeout(SETTLING)
  const [cpu, commits] = [daemon.cpuSeconds(), daemon.commits]
  await setTimeout(options.idleSeconds * 1000)
  const percent = (100 * (daemon.cpuSeconds() - cpu)) / options.idleSeconds
  const written = daemon.commits - commits
  return (
    `${datasets} idle datasets, over ${options.idleSeconds} s: ${fixed(percent, 2)}% of a core and ${written} commits. ` +
    `Target: under ${IDLE_TARGET}% and none: ${verdict(percent < IDLE_TARGET && written === 0)}`
  )
}

/** @param before the resident bytes before the burst, whose last commit has just landed */
async function watchRelease(daemon, before) {
  const [peak, startedAt] = [daemon.peakBytes(), performance.now()]
  const seconds = () => (performance.now() - startedAt) / 1000
  const shareOf = (resident) => Math.max(peak - resident, 0) / (peak - before)
  let idle
  await daemon.until(() => {
    idle = daemon.residentBytes()
    return shareOf(idle) >= GIVE_BACK.share || seconds() >= GIVE_BACK.seconds
  }, 250)
  const size = (bytes) => `${fixed(bytes / MEBIBYTE)} MiB`
  return (
    `Resident: ${size(before)} before the burst, ${size(peak)} at its peak, and ${size(idle)} ${fixed(seconds())} s after ` +
    `its last commit, so ${fixed(100 * shareOf(idle))}% was given back. ` +
    `Target: ${100 * GIVE_BACK.share}% within ${GIVE_BACK.seconds} s: ${verdict(shareOf(idle) >= GIVE_BACK.share)}`
  )
}

async function measure(stage, name, settings) {
  const { budgets, topicCount = 1, partitions = 4, dataset, margin = 0, idles, isBurst } = settings
  const topics = Array.from({ length: topicCount }, (_, index) => `${name}-${index}`)
  const backlog = budgets * options.mebibytes
  say(`${name}: loading and landing ${fixed(backlog)} MiB`)
  await createTopics(stage, topics, partitions)
  const batches = settings.batches(stage, topics)
  let events = 0
  async function send(bytes) {
    events += await fillTopics(stage, topics, partitions, batches, bytes)
  }
  // A few events come before a burst, so that the code which they load does not count as the burst's memory.
  await send(isBurst ? 1 : backlog * MEBIBYTE)
  const config = {
    bufferMemory: `${options.mebibytes}MiB`,
    datasets: [{ name: '{topic}', topicPattern: `${name}-.*`, batch: { maxAge: '5s' }, ...dataset }],
  }
  return withDaemon(stage, config, async (daemon) => {
    const landed = () => daemon.until(() => daemon.rows >= events)
    await landed()
    const before = daemon.residentBytes()
    if (isBurst) await send(backlog * MEBIBYTE).then(landed)
    if (daemon.rows !== events) throw new Error(`${name}: ${events} events became ${daemon.rows} rows`)
    const cpu = daemon.cpuSeconds()
    const note = await (isBurst ? watchRelease(daemon, before) : idles && watchIdle(daemon, topicCount))
    const [peak, bound] = [daemon.peakBytes() / MEBIBYTE, options.mebibytes + ALLOWANCE]
    const target = bound * (1 - margin)
    const figures = [fixed(backlog), fixed(events), fixed(daemon.commits), fixed(cpu, 1), fixed(peak)]
    say(`${name}: ${fixed(peak)} MiB at the peak`)
    const outcome = [`${fixed(100 * (1 - peak / bound))}%`, `under ${fixed(target)}: ${verdict(peak < target)}`]
    return { row: [name, ...figures, ...outcome], note }
  })
}

await withStage(async (stage) => {
  const results = []
  for (const name of options.cases) results.push(await measure(stage, name, CASES[name]))
  const header = ['case', 'backlog MiB', 'events', 'commits', 'CPU s', 'peak MiB', 'margin', 'target']
  const rows = results.map(({ row }) => row)
  console.log([...formatTable(header, rows), '', ...results.flatMap(({ note }) => note ?? [])].join('\n'))
})
