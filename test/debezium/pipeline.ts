import { execFile } from 'node:child_process'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll } from 'vitest'
import { startLocalKafka } from '../../sandbox/kafka-cluster.mjs'
import { startApicurio } from '../support/apicurio.ts'
import { createTopic, withAdmin } from '../support/kafka.ts'
import { pythonPath } from '../support/python.ts'
import { startDebezium } from './debezium.ts'
import { startPostgres } from './postgres.ts'
import { startServer } from './server.ts'

const TOPIC = 'shop.public.orders'
/** A delete is followed by a tombstone. */
const EVENTS_PER_ROW = { INSERT: 1, UPDATE: 1, DELETE: 2 }

/**
 * Keeps Postgres, Debezium, Kafka, Apicurio and one `sluice run` for a test file. `setUp` makes the table `orders`, and
 * its rows are Debezium's snapshot.
 */
export function usePipeline(setUp: string) {
  const pipeline = {}
  const stops = []
  const kept = (server) => {
    stops.unshift(() => server.stop())
    return server
  }
  afterAll(async () => {
    for (const stop of stops) await stop()
  })

  beforeAll(async () => {
    await pythonPath()
    const folder = await mkdtemp(join(tmpdir(), 'sluice-debezium-'))
    stops.push(() => rm(folder, { recursive: true, force: true }))
    const postgres = kept(await startPostgres(folder))
    const { brokers } = kept(await startLocalKafka())
    const registry = kept(await startApicurio())
    await createTopic({ topic: TOPIC, brokers })

    let events = 0
    async function change(statements: string) {
      for (const tag of await postgres.sql(statements)) {
        const words = tag.split(' ')
        if (words[0] in EVENTS_PER_ROW) events += EVENTS_PER_ROW[words[0]] * Number(words.at(-1))
      }
    }
    await change(setUp)
    const places = { broker: brokers[0], registryUrl: registry.url, postgresPort: postgres.port }
    const debezium = kept(await startDebezium(folder, places))

    const config = join(folder, 'sluice.json')
    const dataset = { name: 'orders', topics: [TOPIC], key: 'avro', batch: { maxAge: '500ms' } }
    const settings = { kafka: { brokers }, schemaRegistry: { url: registry.url }, store: { url: 'lake' } }
    await writeFile(config, JSON.stringify({ ...settings, datasets: [dataset] }))
    const args = (...words: string[]) => ['dist/cli/main.js', ...words, '-c', config]
    const sluice = (...words: string[]) => promisify(execFile)(process.execPath, args(...words))
    const daemon = kept(startServer('Sluice', [process.execPath, ...args('run')]))

    Object.assign(pipeline, {
      table: join(folder, 'lake/orders'),
      query: postgres.sql,
      change,
      /** Waits until every change has landed, and gives the causes of the letters. */
      async settle() {
        const end = async () => (await withAdmin((admin) => admin.fetchTopicOffsets(TOPIC), brokers))[0].high
        await debezium.until(async () => Number(await end()) >= events)
        await daemon.until(() => sluice('wait', '--through', 'now', '--timeout', '10s'))
        const lines = (await sluice('dlq', 'list', '--json')).stdout.split('\n').filter(Boolean)
        return lines.map((line) => JSON.parse(line).cause)
      },
    })
  })
  return pipeline
}
