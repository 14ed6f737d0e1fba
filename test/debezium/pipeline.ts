import { execFile } from 'node:child_process'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll } from 'vitest'
import { startLocalKafka } from '../../sandbox/kafka-cluster.mjs'
import { startLocalCatalog } from '../../sandbox/local-catalog.mjs'
import { startApicurio } from '../support/apicurio.ts'
import { createTopic } from '../support/kafka.ts'
import { pythonPath } from '../support/python.ts'
import { type Converter, prepareDebezium, topicOf } from './debezium.ts'
import { startPostgres } from './postgres.ts'
import { startServer } from './server.ts'

const NAMESPACE = 'shop'

type Dataset = { name: string; converter: Converter; format?: string }

/** Keeps what `start` starts, and can kill it and start it again. */
function restartable(start: () => ReturnType<typeof startServer>) {
  let server = start()
  return {
    until: (isDone: () => Promise<unknown>) => server.until(isDone),
    stop: () => server.stop(),
    async restart() {
      await server.stop()
      server = start()
    },
  }
}

/**
 * Keeps Postgres, Debezium, Kafka, Apicurio and one `sluice run` for a test file. `setUp` makes the table `orders`, and
 * its rows are Debezium's snapshot. Each of the `datasets` is Sluice's config with a `converter` in place of its topics.
 */
export function usePipeline(setUp: string, datasets: Dataset[], partitions = 1) {
  const converters = [...new Set(datasets.map(({ converter }) => converter))]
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
    const { sql, port: postgresPort } = kept(await startPostgres(folder))
    const { brokers } = kept(await startLocalKafka())
    const registry = kept(await startApicurio())
    const hasIceberg = datasets.some(({ format }) => format === 'iceberg')
    const catalog = hasIceberg ? { url: kept(await startLocalCatalog()).url, namespace: NAMESPACE } : undefined
    for (const converter of converters) await createTopic({ topic: topicOf(converter), partitions, brokers })

    // Connectors that start together would race to make the publication.
    await sql(`${setUp}; CREATE TABLE ticks (id serial PRIMARY KEY); CREATE PUBLICATION dbz_publication FOR ALL TABLES`)
    const places = { broker: brokers[0], registryUrl: registry.url, postgresPort }
    const debezium = kept(restartable(await prepareDebezium(folder, converters, places)))

    const config = join(folder, 'sluice.json')
    const settings = {
      kafka: { brokers, sessionTimeout: '6s' },
      schemaRegistry: { url: registry.url },
      store: { url: 'lake' },
      catalog,
      defaults: { batch: { maxAge: '500ms' } },
      datasets: datasets.map(({ converter, ...dataset }) => ({
        topics: [topicOf(converter)],
        ...(converter !== 'avro' && { parser: 'json' }),
        ...dataset,
      })),
    }
    await writeFile(config, JSON.stringify(settings))
    const args = (...words: string[]) => ['dist/cli/main.js', ...words, '-c', config]
    const sluice = (...words: string[]) => promisify(execFile)(process.execPath, args(...words))
    const daemon = kept(restartable(() => startServer('Sluice', [process.execPath, ...args('run')])))

    async function areSlotsPast(lsn: string) {
      const [count] = await sql(`SELECT count(*) FROM pg_replication_slots WHERE confirmed_flush_lsn > '${lsn}'`)
      return Number(count) === converters.length
    }

    /** A slot moves once Kafka has taken the events before that place, and only while there are events, so it gets some. */
    async function untilSent() {
      await debezium.until(() => areSlotsPast('0/0'))
      const [lsn] = await sql('SELECT pg_current_wal_insert_lsn()')
      await debezium.until(() => sql('INSERT INTO ticks DEFAULT VALUES').then(() => areSlotsPast(lsn)))
    }

    Object.assign(pipeline, {
      tableAt: (name: string) => join(folder, 'lake', name),
      placeOf: (name: string) => ({ url: catalog?.url, identifier: [NAMESPACE, name] }),
      sql,
      sluice,
      daemon,
      debezium,
      /**
       * The rows that Postgres holds, by id. `forms` gives, by Postgres's type, SQL for a value as `readTable` has it. Any
       * other value but a boolean is text, or an array of that.
       */
      async orders(forms: Record<string, (value: string) => string>) {
        const columns = await sql(
          "SELECT column_name, udt_name FROM information_schema.columns WHERE table_name = 'orders'",
        )
        const cells = columns.map((line) => {
          const [name, type] = line.split('|')
          const usual = type === 'bool' ? name : `${name}::text${type.startsWith('_') ? '[]' : ''}`
          return `'${name}', ${forms[type]?.(name) ?? usual}`
        })
        return (await sql(`SELECT json_build_object(${cells}) FROM orders ORDER BY id`)).map((row) => JSON.parse(row))
      },
      /** Waits until every change has landed, and gives the causes of the letters. */
      async settle() {
        await untilSent()
        await daemon.until(() => sluice('wait', '--through', 'now', '--timeout', '10s'))
        const lists = await Promise.all(datasets.map(({ name }) => sluice('dlq', 'list', '--json', '--dataset', name)))
        const lines = lists.flatMap(({ stdout }) => stdout.split('\n').filter(Boolean))
        return lines.map((line) => JSON.parse(line).cause)
      },
    })
  })
  return pipeline
}
