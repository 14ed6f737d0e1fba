import { rm } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { program } from 'commander'
import { checkAgreement } from '../checks.mjs'
import { buildPeers, findPeer } from '../peers.mjs'
import { fixed, formatTable, median, verdict } from '../report.mjs'
import { withStage } from '../stage.mjs'
import { count, execute, fail, installPython, measure, python, say, someOf } from '../tools.mjs'
import { openChanges, rangesOf, SCHEMA } from './changes.mjs'
import { PEERS } from './peers.mjs'
import { tablesIn, withMirror } from './sluice.mjs'

const MEBIBYTE = 2 ** 20
const TARGETS = { scan: 1.5, visibleSeconds: 10, mebibytes: 456 }
const PARTS = { race, scale }

const options = program
  .name('npm run bench:current --')
  .description('Keeps the newest row of each key with Sluice and its peers, and checks each table. Needs Linux.')
  .option('--parts <list>', 'race, scale or both', someOf(Object.keys(PARTS)), ['race'])
  .option('--peers <list>', 'race: what to run beside Sluice, or "sluice"', someOf([...Object.keys(PEERS), 'sluice']), [
    ...Object.keys(PEERS),
  ])
  .option('--changes <count>', 'race: changes in all', count, 10_000_000)
  .option('--keys <count>', 'race: keys that they fall on', count, 5_000_000)
  .option('--batch <count>', 'race: changes in each merge', count, 500_000)
  .option('--scale-keys <count>', 'scale: keys in the table', count, 50_000_000)
  .option('--scale-batch <count>', 'scale: changes in each timed batch', count, 100_000)
  .option('--scale-runs <count>', 'scale: timed batches', count, 10)
  .option('--deletes <kind>', "the current table's way to delete", 'vectors')
  .option('--keep <dir>', "keep the input here and reuse it, and leave Sluice's tables there")
  .option('--profile <dir>', "write a CPU profile of Sluice's threads here, and check and scan no table")
  .parse()
  .opts()

/** Reads a table with DuckDB, and throws unless each key has its newest change. */
async function checkTable(name, table, { model }) {
  const columns = SCHEMA.fields.map((field) => field.name)
  const summary = JSON.parse(await python('newest.py', [table, ...columns]))
  if (isDeepStrictEqual(summary.counts, model)) return summary
  throw new Error(`${name}'s table has ${JSON.stringify(summary.counts)}, and not ${JSON.stringify(model)}`)
}

/** Runs `work` beside Sluice, and gives its result with what the daemon has cost and where its tables are. */
async function runSluice(stage, { topic }, batch, work) {
  const lake = resolve(options.keep ?? stage.scratch, `lake-${topic}`)
  await rm(lake, { recursive: true, force: true })
  const nodeOptions = options.profile ? ['--cpu-prof', `--cpu-prof-dir=${options.profile}`] : []
  return withMirror(stage, { topic, batch, deletes: options.deletes, lake, nodeOptions }, async (daemon) => ({
    ...(await work(daemon)),
    ...tablesIn(lake),
    cpu: daemon.cpuSeconds(),
    peakBytes: daemon.peakBytes(),
  }))
}

/** Sluice writes the fresh table too, as another writer's encodings would count for as much as the deleted rows. */
async function timeScans({ broker, registry, scratch }, input, table) {
  const [topic, output] = ['fresh', join(scratch, 'fresh')]
  await input.copyNewest(topic)
  await execute(await findPeer('sluice').command({ broker, registry: registry.url, group: topic, topic, output }))
  return JSON.parse(await python('scan.py', [table, output]))
}

async function race(stage) {
  const asked = Object.entries(PEERS).filter(([name]) => options.peers.includes(name))
  const peers = await buildPeers(asked.map(([name, peer]) => ({ name, ...peer })))
  const { changes, keys, batch } = options
  const input = await openChanges(stage, 'race', options)

  // Sluice would take a backlog in fewer and larger merges, so each batch is sent when the one before is visible.
  const ours = await runSluice(stage, input, { maxEvents: batch, maxAge: '10s' }, async (daemon) => {
    for (const range of rangesOf(0, changes, batch)) {
      await input.send(await input.pack(...range))
      await daemon.untilVisible(range[1])
      say(`sluice: ${fixed(range[1])} changes, ${fixed(daemon.cpuSeconds(), 1)} CPU s`)
    }
  })
  if (options.profile) return [`Sluice: ${fixed(ours.cpu, 1)} CPU s, ${fixed(ours.peakBytes / MEBIBYTE)} MiB`]
  const results = [{ name: 'sluice', ...ours, ...(await checkTable('sluice', ours.current, input)) }]
  const scan = await timeScans(stage, input, ours.current)

  for (const { name, command, target } of peers) {
    say(`${name}: ${fixed(changes)} changes`)
    const job = { broker: stage.broker, topic: input.topic, log: ours.log, batch, output: join(stage.scratch, name) }
    const { cpuSeconds, peakBytes } = await measure(await command(job))
    const summary = await checkTable(name, job.output, input)
    results.push({ name, target, cpu: cpuSeconds, peakBytes, ...summary })
    await rm(job.output, { recursive: true })
  }
  const references = {}
  for (const { name, checksums } of results) checkAgreement(references, 'all', name, checksums)

  const rows = results.map(({ name, target, cpu, peakBytes, commits }) => [
    ...[name, fixed(commits), fixed(cpu, 1), fixed(changes / cpu), fixed(peakBytes / MEBIBYTE)],
    ...(target ? [fixed(cpu / ours.cpu, 2), `${target}: ${verdict(cpu / ours.cpu >= target)}`] : ['', '']),
  ])
  const slowdown = scan.kept / scan.fresh
  return [
    `${fixed(changes)} changes over ${fixed(keys)} keys, in batches of ${fixed(batch)}\n`,
    ...formatTable(['peer', 'commits', 'CPU s', 'changes/CPU s', 'peak MiB', 'Sluice ×', 'target'], rows),
    `\nDuckDB scans Sluice's table in ${fixed(scan.kept, 2)} s, and a freshly written one in ${fixed(scan.fresh, 2)} s: ` +
      `${fixed(slowdown, 2)} times. Target: at most ${TARGETS.scan}: ${verdict(slowdown <= TARGETS.scan)}`,
  ]
}

async function scale(stage) {
  const { scaleKeys: keys, scaleBatch: batch, scaleRuns: runs, keep } = options
  const changes = keys + runs * batch
  const input = await openChanges(stage, 'scale', { keys, changes, keep })
  say(`Loading ${fixed(keys)} keys`)
  await input.sendFirst(keys)

  const ours = await runSluice(stage, input, { maxAge: '1s' }, async (daemon) => {
    await daemon.untilVisible(keys)
    const loaded = { cpu: daemon.cpuSeconds(), peakBytes: daemon.peakBytes() }
    say(`sluice: ${fixed(keys)} keys, ${fixed(loaded.cpu, 1)} CPU s`)
    const delays = []
    for (const range of rangesOf(keys, changes, batch)) {
      const batches = await input.pack(...range)
      const sentAt = performance.now()
      await input.send(batches)
      await daemon.untilVisible(range[1])
      delays.push((performance.now() - sentAt) / 1000)
      say(`sluice: a batch is visible after ${fixed(delays.at(-1), 2)} s`)
    }
    return { loaded, delays }
  })
  if (!options.profile) await checkTable('sluice', ours.current, input)

  const [longest, peak] = [Math.max(...ours.delays), ours.peakBytes / MEBIBYTE]
  const under = (figure, most) => `under ${most}: ${verdict(figure < most)}`
  return formatTable(
    [`${fixed(keys)} keys`, 'Sluice', 'target'],
    [
      ['landing and merging them: CPU s', fixed(ours.loaded.cpu, 1), ''],
      ['  peak MiB', fixed(ours.loaded.peakBytes / MEBIBYTE), ''],
      [`a batch of ${fixed(batch)} changes: CPU s`, fixed((ours.cpu - ours.loaded.cpu) / runs, 2), ''],
      [`  s from produce to visible, median of ${runs}`, fixed(median(ours.delays), 2), ''],
      ['  at most', fixed(longest, 2), under(longest, TARGETS.visibleSeconds)],
      ['peak MiB in all', fixed(peak), under(peak, TARGETS.mebibytes)],
    ],
  )
}

try {
  await installPython()
  await withStage(async (stage) => {
    for (const part of options.parts) console.log(`${(await PARTS[part](stage)).join('\n')}\n`)
  })
} catch (error) {
  fail(error)
}
