import { writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { QUICK_JVM } from '../../src/cli/demo/local-kafka.ts'
import { LOOPBACK } from '../../src/cli/demo/processes.ts'
import { fetchJars } from '../support/maven.ts'
import { startServer } from './server.ts'

const JARS = resolve('.cache/debezium-jars')
const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter'

/** Each gives a converter's settings, by what follows `key.converter` or `value.converter`. */
const CONVERTERS = {
  avro: (registryUrl: string) => ({
    '': 'io.apicurio.registry.utils.converter.AvroConverter',
    '.apicurio.registry.url': new URL('/apis/registry/v2', registryUrl).href,
    '.apicurio.registry.auto-register': true,
    '.apicurio.registry.as-confluent': true,
    '.apicurio.registry.use-id': 'contentId',
    '.apicurio.registry.headers.enabled': false,
  }),
  json: () => ({ '': JSON_CONVERTER, '.schemas.enable': true }),
  schemaless: () => ({ '': JSON_CONVERTER, '.schemas.enable': false }),
}

export type Converter = keyof typeof CONVERTERS

export const topicOf = (converter: Converter) => `${converter}.public.orders`

/**
 * Prepares Kafka Connect with one Debezium connector for each converter, whose name its slot has too. Gives the function
 * that starts it, or starts it again where it had stopped.
 */
export async function prepareDebezium(folder: string, converters: Converter[], { broker, registryUrl, postgresPort }) {
  await fetchJars(resolve('test/debezium/pom.xml'), JARS)
  const converting = (converter: Converter) => {
    const settings = Object.entries(CONVERTERS[converter](registryUrl))
    const named = (part: string) => settings.map(([suffix, value]) => [`${part}.converter${suffix}`, value])
    return Object.fromEntries([...named('key'), ...named('value')])
  }
  const worker = {
    'bootstrap.servers': broker,
    listeners: `http://${LOOPBACK}:0`,
    'offset.storage.file.filename': join(folder, 'offsets'),
    'offset.flush.interval.ms': 1000,
    'plugin.discovery': 'service_load',
    'producer.enable.metrics.push': false,
    ...converting('json'),
  }
  const connector = (converter: Converter) => ({
    name: converter,
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'database.hostname': LOOPBACK,
    'database.port': postgresPort,
    'database.user': 'postgres',
    'database.password': 'dummy',
    'database.dbname': 'postgres',
    'plugin.name': 'pgoutput',
    'slot.name': converter,
    'topic.prefix': converter,
    // By default it leaves truncates out.
    'skipped.operations': 'none',
    'schema.name.adjustment.mode': 'avro',
    ...converting(converter),
  })
  const files = [worker, ...converters.map(connector)].map(async (settings, index) => {
    const file = join(folder, `connect-${index}.properties`)
    const lines = Object.entries(settings).map((entry) => entry.join('='))
    await writeFile(file, lines.join('\n'))
    return file
  })
  const java = ['java', ...QUICK_JVM, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', join(JARS, '*')]
  const command = [...java, 'org.apache.kafka.connect.cli.ConnectStandalone', ...(await Promise.all(files))]
  return () => startServer('Debezium', command)
}
