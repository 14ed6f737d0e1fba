import { writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { QUICK_JVM } from '../../src/cli/demo/local-kafka.ts'
import { LOOPBACK } from '../../src/cli/demo/processes.ts'
import { fetchJars } from '../support/maven.ts'
import { startServer } from './server.ts'

const JARS = resolve('.cache/debezium-jars')

/** Starts Kafka Connect with Debezium, which sends the table `t` to the topic `shop.public.t`, as Avro. */
export async function startDebezium(folder: string, { broker, registryUrl, postgresPort }) {
  await fetchJars(resolve('test/debezium/pom.xml'), JARS)
  const converter = (part: string) => ({
    [`${part}.converter`]: 'io.apicurio.registry.utils.converter.AvroConverter',
    [`${part}.converter.apicurio.registry.url`]: new URL('/apis/registry/v2', registryUrl).href,
    [`${part}.converter.apicurio.registry.auto-register`]: true,
    [`${part}.converter.apicurio.registry.as-confluent`]: true,
    [`${part}.converter.apicurio.registry.use-id`]: 'contentId',
    [`${part}.converter.apicurio.registry.headers.enabled`]: false,
  })
  const worker = {
    'bootstrap.servers': broker,
    listeners: `http://${LOOPBACK}:0`,
    'offset.storage.file.filename': join(folder, 'offsets'),
    'plugin.discovery': 'service_load',
    'producer.enable.metrics.push': false,
    ...converter('key'),
    ...converter('value'),
  }
  const connector = {
    name: 'shop',
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'database.hostname': LOOPBACK,
    'database.port': postgresPort,
    'database.user': 'postgres',
    'database.password': 'dummy',
    'database.dbname': 'postgres',
    'plugin.name': 'pgoutput',
    'topic.prefix': 'shop',
    'schema.name.adjustment.mode': 'avro',
  }
  const files = Object.entries({ worker, connector }).map(async ([name, settings]) => {
    const file = join(folder, `${name}.properties`)
    const lines = Object.entries(settings).map((entry) => entry.join('='))
    await writeFile(file, lines.join('\n'))
    return file
  })
  const java = ['java', ...QUICK_JVM, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', join(JARS, '*')]
  return startServer('Debezium', [
    ...java,
    'org.apache.kafka.connect.cli.ConnectStandalone',
    ...(await Promise.all(files)),
  ])
}
