// npm run kafka: a broker and a registry with a feed of orders, to try Sluice against.
import { existsSync } from 'node:fs'
import { Command } from 'commander'
import { findKafkaTools, KAFKA_VERSION } from '../dist/cli/demo/local-kafka.js'
import { messageOf } from '../dist/core/errors.js'
import { FEED, runFeed } from './feed.mjs'
import { ICEBERG_VERSION, startLocalCatalog } from './local-catalog.mjs'

const KAFKA_PORT = 9092
const REGISTRY_PORT = 8081
const CATALOG_PORT = 8181

function sayWhatNext() {
  console.log(`
Kafka is on localhost:${KAFKA_PORT} and the schema registry on http://localhost:${REGISTRY_PORT}.
Each second, the topic "${FEED.topic}" gets ${FEED.goodPerSecond} good events and a bad one. In another terminal:

  node dist/cli/main.js run -c config.example.json        # lands them in ./lake/orders
  node dist/cli/main.js dlq list -c config.example.json   # shows the bad ones
`)
  if (catalog)
    console.log(`An Iceberg REST catalog is on http://127.0.0.1:${CATALOG_PORT}, with its tables in ${catalog.warehouse}:

  node dist/cli/main.js run -c examples/iceberg.json      # lands the orders in its table shop.orders
`)
  if (existsSync('lake/orders'))
    console.log('First remove ./lake/orders: it holds an earlier topic of the same name.\n')
  console.log("Ctrl-C stops everything and removes the servers' data.")
}

function explain(error) {
  const { code, port } = error
  if (code !== 'EADDRINUSE') return messageOf(error)
  return `Port ${port} is taken. Stop what listens there (another "npm run kafka", perhaps) and try again.`
}

const options = new Command('npm run kafka --')
  .description(
    `Starts Apache Kafka on port ${KAFKA_PORT} and a schema registry on ${REGISTRY_PORT}, and feeds the topic "${FEED.topic}" until Ctrl-C.`,
  )
  .option('--catalog', `also start an Iceberg REST catalog on port ${CATALOG_PORT}`)
  .parse()
  .opts()

const stopping = new AbortController()
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort())

let catalog
try {
  const tools = await findKafkaTools()
  if (!tools.found) throw new Error(`Kafka cannot start: ${tools.reason}. "npm run demo" works without it.`)
  if (options.catalog) {
    console.log(`Starting Apache Iceberg's catalog ${ICEBERG_VERSION}. The first start downloads it.`)
    catalog = await startLocalCatalog({ port: CATALOG_PORT })
  }
  console.log(`Starting Apache Kafka ${KAFKA_VERSION}. The first start downloads it.`)
  await runFeed({ kafkaPort: KAFKA_PORT, registryPort: REGISTRY_PORT, signal: stopping.signal, ready: sayWhatNext })
} catch (error) {
  // Ctrl-C reaches the broker too, so whatever was under way fails.
  if (!stopping.signal.aborted) {
    console.error(explain(error))
    process.exitCode = 1
  }
} finally {
  await catalog?.stop()
}
