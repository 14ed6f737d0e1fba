import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inProject } from '../bench/tools.mjs'
import { seeded } from '../bench/workloads/values.mjs'
import { connectProducer } from '../dist/sources/kafka/producer.js'
import { startFaultyProxy } from '../sandbox/faulty-proxy.mjs'
import { startLocalKafka } from '../sandbox/kafka-cluster.mjs'
import { LOCAL_S3_ENVIRONMENT, startLocalS3 } from '../sandbox/local-s3.mjs'
import { startRegistry } from '../sandbox/registry.mjs'
import { Daemon } from './daemon.mjs'
import { Events, RECORDS } from './events.mjs'
import { PARTITIONS } from './producer.mjs'

const NOT_FOUND = { status: 404, body: { error_code: 40403, message: 'Schema not found' } }

/** Starts the servers, calls `work` with them and three daemons that have yet to start, and ends them all. */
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
    const kafka = await started(startLocalKafka({ cacheDir }))
    const s3 = await started(startLocalS3({ cacheDir }))
    const proxy = await started(startFaultyProxy(s3.endpoint))
    const registry = await started(startRegistry())
    const admin = await connectProducer(kafka.brokers)
    for (const topic of Object.keys(RECORDS)) await admin.createTopic(topic, PARTITIONS)
    await admin.close()

    const events = new Events(registry, seeded(seed + 1))
    const places = { disk: join(dir, 'lake'), s3: `s3://${s3.bucket}/lake` }
    mkdirSync(places.disk)
    const stage = { dir, kafka, s3, proxy, registry, events, problem, lake: places[store] }
    stage.policySwitch = join(dir, 'policy-switch')
    writeFileSync(stage.policySwitch, '')
    const isHidden = ({ path }) => events.hidden.has(Number(/^\/schemas\/ids\/(\d+)/.exec(path)?.[1]))
    registry.intercept((request) => stage.registryFault?.() ?? (isHidden(request) ? NOT_FOUND : undefined))

    const config = configOf(stage, places[store === 'disk' ? 's3' : 'disk'])
    stage.daemons = [1, 1, 2].map((workers, index) => {
      const name = `daemon-${index + 1}`
      const file = join(dir, `${name}.json`)
      writeFileSync(file, JSON.stringify({ ...config, workers }, null, 2))
      return new Daemon(name, file, join(dir, `${name}.log`), problem)
    })
    stage.config = stage.daemons[0].config
    stops.unshift(() => Promise.all(stage.daemons.map((daemon) => daemon.end('SIGKILL'))))
    for (const daemon of stage.daemons) daemon.start()
    return await work(stage)
  } finally {
    for (const stop of stops) await stop()
  }
}

/** One dataset keeps its letters in the other kind of store, so that every run meets the faults of both. */
function configOf({ kafka, registry, proxy, lake, policySwitch }, lettersUrl) {
  return {
    kafka: { brokers: kafka.brokers, sessionTimeout: '6s', topicRefresh: '10s' },
    schemaRegistry: { url: registry.url, notFoundGrace: '1s' },
    store: { url: lake, endpoint: proxy.endpoint },
    retry: { backoff: { type: 'exponential', initial: '200ms', max: '2s' } },
    log: { level: 'debug' },
    defaults: {
      key: 'string',
      batch: { maxAge: '1s' },
      failurePolicy: { module: inProject('soak/policy.mjs'), options: { switch: policySwitch } },
      maintenance: { compact: { every: '1m' }, vacuum: { every: '1m', retention: '30s', logRetention: '1m' } },
    },
    datasets: [
      {
        name: 'orders',
        topics: ['orders'],
        partitionBy: [{ type: 'hash', source: 'id', name: 'bucket', buckets: 2 }],
        deadLetters: { url: lettersUrl },
      },
      { name: '{record}', topics: ['clicks'], tombstones: 'skip' },
    ],
  }
}
