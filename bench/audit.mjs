import { readdir, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { program } from 'commander'
import { OrderGenerator } from '../dist/cli/demo/orders.js'
import { loadConfig } from '../dist/config/load.js'
import { silentLog } from '../dist/core/log.js'
import { sliceOf } from '../dist/core/slice.js'
import { runDaemon } from '../dist/daemon/daemon.js'
import { startRegistry } from '../sandbox/registry.mjs'
import { fixed, formatTable, median } from './report.mjs'
import { count, execute, installPython, interrupted, measure, say, sluice, withScratch } from './tools.mjs'

const TARGET = { rows: 10_000_000, seconds: 5 }
const PARTITIONS = 8
/** The last event of each slice is bad. */
const SLICE_ROWS = 2000

const options = program
  .name('npm run bench:audit --')
  .description('Times sluice audit on a table that the sink has filled with orders from eight partitions.')
  .option('--rows <count>', 'rows in the table, at least', count, TARGET.rows)
  .option('--batch <count>', 'events in each commit, and so in each file', count, 100_000)
  .option('--runs <count>', 'runs of the audit', count, 3)
  .parse()
  .opts()

/** Each partition repeats one slice of events. The audit reads only their positions, which do not repeat. */
function sourceOf(registry, slices) {
  const orders = new OrderGenerator(registry)
  const time = Date.parse('2026-03-01T10:00:00Z')
  const events = Array.from({ length: SLICE_ROWS + 1 }, (_, index) => ({
    ...(index < SLICE_ROWS ? orders.good(time) : orders.bad('truncated', time)),
    offset: BigInt(index),
    headers: [],
  }))
  const partitions = Array.from({ length: PARTITIONS }, (_, partition) => {
    const first = sliceOf('orders', partition, events, events.length)
    return {
      ...{ topic: 'orders', partition, topicId: 'bench' },
      range: async () => ({ start: 0, end: slices * events.length }),
      read(from) {
        let nextOffset = from
        const next = async () => {
          const offsets = first.offsets.map((offset) => offset + nextOffset)
          nextOffset += events.length
          return { ...first, offsets, nextOffset }
        }
        return { next, close() {} }
      },
    }
  })
  return { start: async (assigned) => assigned(partitions), partitions: async () => partitions, async stop() {} }
}

async function timeAudit(folder, registry) {
  const slices = Math.ceil(options.rows / PARTITIONS / SLICE_ROWS)
  const [rows, letters] = [slices * PARTITIONS * SLICE_ROWS, slices * PARTITIONS]
  const file = join(folder, 'sluice.json')
  const datasets = [{ name: 'orders', topics: ['orders'], batch: { maxEvents: options.batch } }]
  await writeFile(file, JSON.stringify({ schemaRegistry: { url: registry.url }, store: { url: '.' }, datasets }))
  say(`Landing ${fixed(rows)} rows and ${fixed(letters)} letters`)
  const source = sourceOf(registry, slices)
  await runDaemon(await loadConfig(file), { log: silentLog, signal: interrupted, source, untilCaughtUp: true })

  const audit = sluice('audit', '-c', file)
  const [found] = JSON.parse(await execute([...audit, '--json'])).datasets
  if (found.rows !== rows || found.letters !== letters)
    throw new Error(`the audit counted ${found.rows} rows and ${found.letters} letters`)
  const runs = []
  for (let run = 0; run < options.runs; run++) runs.push(await measure(audit))

  const files = (await readdir(join(folder, 'orders'))).filter((name) => name.endsWith('.parquet'))
  await rm(join(folder, 'orders', files[0]))
  const complaint = await execute(audit).then(
    () => '',
    ({ message }) => message,
  )
  if (!complaint.includes('found a mismatch')) throw new Error('the audit did not notice a file that was removed')
  return { rows, files: files.length, runs }
}

await installPython()
const registry = await startRegistry()
try {
  const { rows, files, runs } = await withScratch('audit', (folder) => timeAudit(folder, registry))
  const figures = {
    rows: fixed(rows),
    files: fixed(files),
    seconds: fixed(median(runs.map(({ seconds }) => seconds)), 2),
    'CPU s': fixed(median(runs.map((run) => run.cpuSeconds)), 2),
    'peak MiB': fixed(Math.max(...runs.map(({ peakBytes }) => peakBytes)) / 2 ** 20),
    target: `${fixed(TARGET.rows)} rows in under ${TARGET.seconds} s`,
  }
  console.log(formatTable(Object.keys(figures), [Object.values(figures)]).join('\n'))
} finally {
  await registry.stop()
}
