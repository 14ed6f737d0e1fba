import { startLocalKafka } from '../../sandbox/kafka-cluster.mjs'
import { findKafkaTools } from '../../src/cli/demo/local-kafka.ts'

/** Starts the one broker that all *.kafka.test.ts files share. */
export default async function setup(project) {
  const tools = await findKafkaTools()
  if (!tools.found) {
    if (process.env.CI === 'true') throw new Error(`The Kafka tests cannot run: ${tools.reason}`)
    console.warn(`\nSKIPPING every test that needs Kafka: ${tools.reason}\n`)
    return
  }
  const kafka = await startLocalKafka({ properties: { 'log.cleaner.backoff.ms': 200 } })
  project.provide('kafkaBrokers', kafka.brokers)
  return kafka.stop
}
