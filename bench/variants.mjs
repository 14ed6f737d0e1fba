// Compares the CPU time of Sluice under another config with that of one worker on local disk.
import { readFile, writeFile } from 'node:fs/promises'
import { Command } from 'commander'
import { findPeer } from './peers.mjs'
import { race } from './race.mjs'
import { fixed, formatTable, verdict, withFigures } from './report.mjs'
import { sized, withStage } from './stage.mjs'
import { count, execute, fail, installPython, sluice } from './tools.mjs'
import { findWorkload } from './workloads/index.mjs'

const TARGET = 1.1

export const variantCommand = (name) =>
  new Command(`npm run ${name} --`)
    .option('--workload <name>', 'one of those of npm run bench', 'flat')
    .option('--events <count>', "in place of the workload's own count", count)
    .option('--runs <count>', 'runs of each, taken in turn', count, 3)
    .option('--keep <dir>', "keep the broker's data here, and reuse it")

/** `settings` gives the keys that replace those of the usual config, for one run. */
export function variant(name, settings) {
  return {
    name,
    async command(job) {
      const command = await findPeer('sluice').command(job)
      const file = command.at(-1)
      await writeFile(file, JSON.stringify({ ...JSON.parse(await readFile(file, 'utf8')), ...settings() }))
      return command
    },
  }
}

/** For a table that is not on local disk. */
export async function checkByAudit({ output, events }) {
  const [{ rows, letters }] = JSON.parse(await execute(sluice('audit', '--json', '-c', `${output}.json`))).datasets
  if (rows + letters !== events) throw new Error(`${rows + letters} of ${events} events landed`)
  return {}
}

function report({ workload, events, results }) {
  for (const { peer, failure } of results) if (failure) throw new Error(`${peer}: ${failure}`)
  const rows = results.map(({ peer, figures }) => [
    peer,
    fixed(figures.eventsPerSecond),
    fixed(1e6 / figures.eventsPerCpuSecond, 3),
    `${fixed(100 * figures.spread)}%`,
    fixed(figures.peakBytes / 2 ** 20),
  ])
  const [usual, other] = results
  const ratio = usual.figures.eventsPerCpuSecond / other.figures.eventsPerCpuSecond
  console.log(`${workload}: ${fixed(events)} events, medians over whole processes\n`)
  console.log(formatTable(['Sluice', 'events/s', 'CPU µs an event', 'spread', 'peak MiB'], rows).join('\n'))
  console.log(
    `\n${other.peer}: ${fixed(ratio, 2)} times the CPU per event. Target: at most ${TARGET}: ${verdict(ratio <= TARGET)}`,
  )
}

/** `prepare` gives the variant. It hands to its argument the functions that stop what it has started. */
export async function compareVariant(options, prepare) {
  const stops = []
  try {
    const workload = sized(findWorkload(options.workload), options.events)
    await installPython()
    await withStage(async (stage) => {
      const peers = [variant('1 worker, local disk', () => ({})), await prepare((stop) => stops.push(stop))]
      report(withFigures(await race(stage, workload, peers, options.runs, { countsOnly: true })))
    }, options.keep)
  } catch (error) {
    fail(error)
  } finally {
    for (const stop of stops.reverse()) await stop()
  }
}
