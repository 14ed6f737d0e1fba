import { randomUUID } from 'node:crypto'
import { readFile, writeFile } from 'node:fs/promises'
import { program } from 'commander'
import { startFaultyProxy } from '../sandbox/faulty-proxy.mjs'
import { startLocalS3 } from '../sandbox/local-s3.mjs'
import { holdUploads } from './held-uploads.mjs'
import { findPeer } from './peers.mjs'
import { race } from './race.mjs'
import { fixed, formatTable, withFigures } from './report.mjs'
import { openStage, sized } from './stage.mjs'
import { execute, inProject, sluice } from './tools.mjs'
import { findWorkload } from './workloads/index.mjs'

const options = program
  .name('npm run bench:s3 --')
  .description('Lands one topic on local disk, and on SeaweedFS with and without a delay on each request.')
  .option('--workload <name>', 'as for npm run bench', 'flat')
  .option('--events <count>', "in place of the workload's own count", Number)
  .option('--delay <ms>', 'added to each request', Number, 50)
  .option('--runs <count>', 'runs of each, taken in turn', Number, 2)
  .option('--keep <dir>', "keep the broker's data here, and reuse it")
  .parse()
  .opts()

/** `storeFor` gives the config's `store` for one run. */
function peerOn(name, storeFor, beforeCheck) {
  return {
    name,
    async command(job) {
      const command = await findPeer('sluice').command(job)
      const config = JSON.parse(await readFile(`${job.output}.json`, 'utf8'))
      await writeFile(`${job.output}.json`, JSON.stringify({ ...config, ...storeFor() }))
      return command
    },
    async check({ output, events }) {
      await beforeCheck?.()
      const [{ rows, letters }] = JSON.parse(await execute(sluice('audit', '--json', '-c', `${output}.json`))).datasets
      if (rows + letters !== events) throw new Error(`${rows + letters} of ${events} events landed`)
      return {}
    },
  }
}

const stage = await openStage(options.keep)
const stops = [stage.close]
try {
  const s3 = await startLocalS3({ cacheDir: inProject('.cache'), parentDir: inProject('.cache/bench') })
  stops.push(s3.stop)
  const peers = [peerOn('local disk', () => ({}))]
  const storeAt = (endpoint) => () => ({ store: { url: `s3://${s3.bucket}/${randomUUID()}`, endpoint } })
  const { delay } = options
  const direct = await startFaultyProxy(s3.endpoint)
  const delayed = await startFaultyProxy(s3.endpoint, () => ({ delay }))
  const held = await holdUploads(delayed.endpoint, delay)
  stops.push(direct.stop, delayed.stop, held.stop)
  peers.push(
    peerOn('S3 + 0 ms', storeAt(direct.endpoint)),
    peerOn(`S3 + ${delay} ms`, storeAt(delayed.endpoint)),
    peerOn(`S3 + ${delay} ms, uploads held`, storeAt(held.endpoint), held.deliver),
  )
  const workload = sized(findWorkload(options.workload), options.events)
  const { results } = withFigures(await race(stage, workload, peers, options.runs))
  for (const { peer, failure } of results) if (failure) throw new Error(`${peer}: ${failure}`)
  const share = (figures, of) => `${fixed((100 * figures.eventsPerSecond) / results[of].figures.eventsPerSecond)}%`
  const rows = results.map(({ peer, figures }) => [
    peer,
    fixed(figures.eventsPerSecond),
    fixed(figures.eventsPerCpuSecond),
    fixed(figures.peakBytes / 2 ** 20),
    share(figures, 0),
    share(figures, 1),
  ])
  const header = ['store', 'events/s', 'events/CPU s', 'peak MiB', 'of local disk', 'of S3 + 0 ms']
  console.log(formatTable(header, rows).join('\n'))
  console.log(`${fixed(workload.events)} events. The target is 80% of local disk with the delay.
SeaweedFS and the proxy take their CPU time from this machine too. Held uploads reach SeaweedFS only after the timed run.`)
} finally {
  for (const stop of stops.reverse()) await stop()
}
