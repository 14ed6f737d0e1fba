import { once } from 'node:events'
import { cpus, totalmem } from 'node:os'
import { program } from 'commander'
import { raceOnFile } from './files.mjs'
import { buildPeers, findPeer, PEER_NAMES } from './peers.mjs'
import { race } from './race.mjs'
import { formatRace, LEGEND, withFigures } from './report.mjs'
import { sized, withStage } from './stage.mjs'
import { count, fail, installPython, interrupted, say } from './tools.mjs'
import { findWorkload, WORKLOADS } from './workloads/index.mjs'

const WORKLOAD_NAMES = Object.keys(WORKLOADS)
const RIVALS = PEER_NAMES.filter((name) => name !== 'sluice')
const list = (text) => text.split(',')

const options = program
  .name('npm run bench --')
  .description('Lands the same Kafka topic with Sluice and its peers, verifies each output, and compares their costs.')
  .option('--workloads <list>', `"all", .avsc files, or some of ${WORKLOAD_NAMES.join(', ')}`, list, ['flat'])
  .option('--peers <list>', 'what to run beside Sluice; "sluice" runs it alone', list, RIVALS)
  .option('--runs <count>', 'runs of each peer, taken in turn', count, 3)
  .option('--slow-runs <count>', 'at most so many runs of java, connect, spark and plain', count)
  .option('--events <count>', "events in each topic, in place of the workload's own count", count)
  .option('--keep <dir>', "keep the broker's data here, and reuse it")
  .option('--serve', "only load; print each peer's command and leave broker and registry up, for profiling")
  .option('--json', 'print one JSON value, with every run; the tables go to standard error')
  .parse()
  .opts()

async function compare(stage, workloads, peers) {
  const races = []
  for (const workload of workloads) {
    const running = workload.fileCodec
      ? raceOnFile(workload, options.runs)
      : race(
          stage,
          workload,
          peers.filter((peer) => peer.isFor(workload)),
          options.runs,
          { slowRounds: options.slowRuns },
        )
    races.push(withFigures(await running))
    const print = options.json ? say : console.log
    print(formatRace(races.at(-1)))
  }
  const machine = { cpu: cpus()[0].model, cores: cpus().length, memoryBytes: totalmem(), node: process.version }
  if (options.json) console.log(JSON.stringify({ machine, races }, null, 2))
  else console.log(`${LEGEND}\n${machine.cores} cores of ${machine.cpu}, Node ${machine.node}.`)
  if (races.some(({ results }) => results.some(({ failure }) => failure))) process.exitCode = 1
}

async function serve(stage, workloads, peers) {
  if (workloads.some(({ fileCodec }) => fileCodec)) throw new Error('--serve is for workloads that have a topic')
  const quote = (word) => (/^[\w./:=+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)
  for (const workload of workloads) {
    const job = stage.job(workload, await stage.load(workload))
    for (const peer of peers.filter((peer) => peer.isFor(workload) && !peer.cannotRun(workload))) {
      const command = (await peer.command(job)).map(quote).join(' ')
      console.log(`# ${workload.name}, ${peer.name}\nrm -rf ${quote(job.output)} && ${command}`)
    }
  }
  say('Broker and registry are up. Ctrl-C stops them.')
  if (!interrupted.aborted) await once(interrupted, 'abort')
}

try {
  const names = options.workloads.flatMap((name) => (name === 'all' ? WORKLOAD_NAMES : name))
  const workloads = names.map((name) => sized(findWorkload(name), options.events))
  // Sluice goes last, so that its output is checked against a peer's, and not the other way round.
  const asked = [...options.peers.filter((name) => name !== 'sluice'), 'sluice'].map(findPeer)
  const peers = await buildPeers(asked.filter(({ isFor }) => workloads.some(isFor)))
  await installPython()
  await withStage(async (stage) => {
    await stage.loadAll(workloads.filter(({ fileCodec }) => !fileCodec))
    await (options.serve ? serve : compare)(stage, workloads, peers)
  }, options.keep)
} catch (error) {
  fail(error)
}
