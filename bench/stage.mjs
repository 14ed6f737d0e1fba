import { randomUUID } from 'node:crypto'
import { createReadStream, existsSync, writeFileSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { availableParallelism } from 'node:os'
import { join, resolve } from 'node:path'
import { finished } from 'node:stream/promises'
import pLimit from 'p-limit'
import { startLocalKafka } from '../sandbox/kafka-cluster.mjs'
import { startRegistry } from '../sandbox/registry.mjs'
import { stopCatalog } from './catalog.mjs'
import { digest, execute, inProject, say, withScratch } from './tools.mjs'
import { FORMATS } from './workloads/formats.mjs'
import { emptyTally, generate } from './workloads/generate.mjs'

/** The events' timestamps are fixed, and must not age out. */
const startBroker = (dataDir) =>
  startLocalKafka({ dataDir, cacheDir: inProject('.cache'), properties: { 'log.retention.ms': -1 } })

/**
 * Runs `work` beside a broker and a registry. With `keep`, topics stay in that folder and are loaded only once. Short runs
 * may share a broker, whose address is then in SLUICE_BENCH_BROKER.
 */
export const withStage = (work, keep) =>
  withScratch('run', async (scratch) => {
    const stage = await openStage(scratch, keep)
    return work(stage).finally(stage.close)
  })

async function openStage(scratch, keep) {
  const home = keep ? resolve(keep) : scratch
  const catalogFile = join(home, 'topics.json')
  const catalog = existsSync(catalogFile) ? JSON.parse(await readFile(catalogFile, 'utf8')) : []
  const shared = process.env.SLUICE_BENCH_BROKER
  const kafka = shared ? undefined : await startBroker(join(home, 'kafka'))
  const registry = await startRegistry()
  const broker = shared ?? kafka.brokers[0]

  const register = ({ topic, schemas, format }) =>
    schemas.map((schema) => registry.register(`${topic}-value`, schema, [], format))
  // The registry lives in memory. The same schemas in the same order get the ids that the kept events carry.
  for (const entry of catalog) register(entry)

  const kept = ({ fingerprint }) => catalog.find((entry) => entry.fingerprint === fingerprint)

  /** Sends one set of events to a topic for each plan. */
  async function fill(plans) {
    const [{ workload, schemaIds }] = plans
    const { source, format, badShare, events } = workload
    say(`Loading ${events.toLocaleString('en')} events of ${plans.map((plan) => plan.workload.name).join(', ')}`)
    const topics = plans.map(({ entry, settings }) => ({ topic: entry.topic, ...settings }))
    const job = { broker, source, format, badShare, events, schemaIds, topics }
    const tally = JSON.parse(await execute([process.execPath, inProject('bench/load.mjs'), JSON.stringify(job)]))
    for (const { entry, fingerprint } of plans) Object.assign(entry, tally, { fingerprint })
    writeFileSync(catalogFile, JSON.stringify(catalog))
  }

  /** Loads the topics that are not kept. Making events takes most of the time, so each set is made once, on a core. */
  async function loadAll(workloads) {
    const byEvents = {}
    for (const plan of workloads.map(planOf).filter((plan) => !kept(plan))) {
      byEvents[plan.eventsDigest] ??= []
      const alike = byEvents[plan.eventsDigest]
      if (alike.some(({ fingerprint }) => fingerprint === plan.fingerprint)) continue
      // It is listed at once, to keep the order of registration, and gets its fingerprint when it is whole.
      const entry = { topic: `bench-${randomUUID().slice(0, 8)}`, schemas: plan.schemas, format: plan.workload.format }
      catalog.push(entry)
      alike.push({ ...plan, entry, schemaIds: register(entry) })
    }
    await pLimit(availableParallelism()).map(Object.values(byEvents), fill)
  }

  return {
    broker,
    registry,
    scratch,
    loadAll,
    async load(workload) {
      await loadAll([workload])
      const loaded = kept(planOf(workload))
      if (kafka) await readThrough(join(home, 'kafka'), loaded.topic)
      return loaded
    },
    /** What a peer needs to land the first `events` of a loaded topic. */
    job: (workload, loaded, events = loaded.events) => ({
      broker,
      registry: registry.url,
      group: `bench-${randomUUID()}`,
      topic: loaded.topic,
      format: workload.format,
      hashed: workload.hashed,
      partitions: workload.partitions,
      partitionBy: workload.partitionBy,
      events,
      eventBytes: loaded.bytes / loaded.events,
      output: join(scratch, workload.name.replace(/\W/g, '_')),
    }),
    close: () => Promise.all([registry.stop(), stopCatalog(), keep ? kafka?.stop() : kafka?.kill()]),
  }
}

/** Brings a topic into the page cache, so that the first peer does not pay for that. */
async function readThrough(dataDir, topic) {
  for (const file of await readdir(dataDir, { recursive: true })) {
    if (!file.includes(topic) || !file.endsWith('.log')) continue
    await finished(createReadStream(join(dataDir, file), { highWaterMark: 4 << 20 }).resume())
  }
}

/** Settles a workload's count of events: as asked, or else its own, cut to its `mostBytes`. */
export function sized(workload, asked) {
  if (asked || !workload.mostBytes) return { ...workload, events: asked ?? workload.events }
  const { bytes, events } = sample(workload)
  return { ...workload, events: Math.min(workload.events, Math.floor((workload.mostBytes * events) / bytes)) }
}

function sample(workload) {
  const tally = emptyTally()
  const [chunk] = generate(workload, [...workload.versions.keys()], tally)
  return { chunk, ...tally }
}

function planOf(workload) {
  const { events, partitions, batchEvents, codec, versions, format } = workload
  const schemas = versions.map(({ type }) => FORMATS[format].schemaOf(type))
  const settings = { partitions, batchEvents, codec }
  const firstEvents = digest(sample(workload).chunk)
  const fingerprint = digest(JSON.stringify([events, settings, schemas, firstEvents]))
  return {
    workload,
    schemas,
    settings,
    fingerprint,
    eventsDigest: digest(JSON.stringify([events, schemas, firstEvents])),
  }
}
