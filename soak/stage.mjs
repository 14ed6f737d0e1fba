import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inProject } from '../bench/tools.mjs'
import { seeded } from '../bench/workloads/values.mjs'
import { startFaultyProxy } from '../sandbox/faulty-proxy.mjs'
import { startLocalCatalog } from '../sandbox/local-catalog.mjs'
import { LOCAL_S3_ENVIRONMENT, startLocalS3 } from '../sandbox/local-s3.mjs'
import { startRegistry } from '../sandbox/registry.mjs'
import { startCluster } from './cluster.mjs'
import { Daemon } from './daemon.mjs'
import { Events } from './events.mjs'
import { Readers } from './readers.mjs'
import { CURRENT } from './topics.mjs'

const NOT_FOUND = { status: 404, body: { error_code: 40403, message: 'Schema not found' } }

/** Faults of brokers, and the acceptance of the cuts that they leave. After one, an offset may stand for another event. */
class Upheavals {
  begun = 0
  ended = 0

  during(work) {
    this.begun++
    return work().finally(() => this.ended++)
  }
}

/** Starts the servers and the daemons, calls `work` with them, and ends them all. */
export async function withStage({ dir, store, seed, problem }, work) {
  const stops = []
  const started = async (starting) => {
    const server = await starting
    stops.unshift(() => server.stop())
    return server
  }
  try {
    const cacheDir = inProject('.cache')
    Object.assign(process.env, LOCAL_S3_ENVIRONMENT)
    const kafka = await started(startCluster(cacheDir))
    const s3 = await started(startLocalS3({ cacheDir }))
    const catalog = await started(startLocalCatalog({ cacheDir }))
    const proxies = {
      S3: await started(startFaultyProxy(s3.endpoint)),
      catalog: await started(startFaultyProxy(catalog.url)),
    }
    const registry = await started(startRegistry())
    const events = new Events(registry, seeded(seed + 1))
    const stage = { dir, kafka, s3, catalog, proxies, registry, events, problem }
    /** `erasures` has each user's key, and whether its erasure succeeded. */
    Object.assign(stage, { upheavals: new Upheavals(), erasures: new Map(), policySwitch: join(dir, 'policy-switch') })
    writeFileSync(stage.policySwitch, '')
    const isHidden = ({ path }) => events.hidden.has(Number(/^\/schemas\/ids\/(\d+)/.exec(path)?.[1]))
    registry.intercept((request) => stage.registryFault?.() ?? (isHidden(request) ? NOT_FOUND : undefined))
    stage.readers = await started(Readers.start(stage))

    Object.assign(stage, deploymentsOf(stage, store, seed))
    stage.daemons = [stage.main, stage.neighbour].flatMap(({ daemons }) => daemons)
    stops.unshift(() => Promise.all(stage.daemons.map((daemon) => daemon.end('SIGKILL'))))
    for (const daemon of stage.daemons) daemon.start()
    return await work(stage)
  } finally {
    for (const stop of stops) await stop()
  }
}

/** The neighbour reads one of the same topics in a group of its own. The intruder would take that of the main one. */
function deploymentsOf(stage, store, seed) {
  const [one, other] = seed % 2 ? ['delta', 'iceberg'] : ['iceberg', 'delta']
  const partitionBy = [{ type: 'hash', source: 'id', name: 'bucket', buckets: 2 }]
  const orders = { name: 'orders', topics: ['orders'] }
  // Its letters are in the other kind of store, so that every run meets the faults of both.
  const deadLetters = { url: placeOf(stage, store === 'disk' ? 's3' : 'disk', 'letters') }
  const datasets = [
    { ...orders, format: one, partitionBy, deadLetters },
    { name: '{record}', topics: ['clicks'], format: other, tombstones: 'skip' },
    { name: 'users', topics: ['users'], format: other, current: { name: CURRENT, changes: 'upsert' } },
  ]
  const deployment = (name, groupId, workers, datasets) =>
    deploymentOf(stage, store, { name, groupId, workers, datasets })
  return {
    main: deployment('main', 'main', [1, 1, 2], datasets),
    neighbour: deployment('neighbour', 'neighbour', [1], [{ ...orders, format: other }]),
    intruder: deployment('intruder', 'main', [], [orders]),
  }
}

function placeOf({ dir, s3 }, store, name) {
  if (store === 's3') return `s3://${s3.bucket}/${name}`
  mkdirSync(join(dir, name))
  return join(dir, name)
}

/** @param workers those of each of its daemons */
function deploymentOf(stage, store, { name, groupId, workers, datasets }) {
  const { dir, kafka, registry, proxies, policySwitch, problem } = stage
  const lake = placeOf(stage, store, name)
  const config = {
    kafka: { brokers: kafka.brokers, groupId, sessionTimeout: '6s', topicRefresh: '10s' },
    schemaRegistry: { url: registry.url, notFoundGrace: '1s' },
    store: { url: lake, endpoint: proxies.S3.endpoint },
    catalog: { url: proxies.catalog.endpoint, namespace: name, location: placeOf(stage, store, `${name}-warehouse`) },
    retry: { backoff: { type: 'exponential', initial: '200ms', max: '2s' } },
    log: { level: 'debug' },
    defaults: {
      key: 'string',
      batch: { maxAge: '1s' },
      failurePolicy: { module: inProject('soak/policy.mjs'), options: { switch: policySwitch } },
      maintenance: { compact: { every: '1m' }, vacuum: { every: '1m', retention: '30s', logRetention: '1m' } },
    },
    datasets,
  }
  const fileOf = (name, more) => {
    writeFileSync(join(dir, `${name}.json`), JSON.stringify({ ...config, ...more }, null, 2))
    return join(dir, `${name}.json`)
  }
  const daemons = workers.map((workers, index) => {
    const own = `${name}-${index + 1}`
    return new Daemon(own, fileOf(own, { workers }), dir, problem)
  })
  return { name, lake, datasets, daemons, config: fileOf(name) }
}
