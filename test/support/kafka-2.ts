import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { installKafka, LocalKafkaNode, QUICK_JVM, SMALL_CLUSTER } from '../../src/cli/demo/local-kafka.ts'
import { endWithThisProcess, LOOPBACK, reservePorts } from '../../src/cli/demo/processes.ts'

/** Starts one broker of Apache Kafka 2.8, and its ZooKeeper, on loopback. */
export async function startKafka2(properties = {}) {
  const classPath = await installKafka(undefined, '2.8.2')
  const dir = await mkdtemp(join(tmpdir(), 'sluice-kafka-2-'))
  const [keeperPort, port] = await reservePorts([0, 0])
  const config = join(dir, 'zookeeper.properties')
  const settings = [
    `dataDir=${dir}`,
    `clientPortAddress=${LOOPBACK}`,
    `clientPort=${keeperPort}`,
    'admin.enableServer=false',
  ]
  await writeFile(config, settings.join('\n'))
  const main = ['-Dzookeeper.jmx.log4j.disable=true', 'org.apache.zookeeper.server.ZooKeeperServerMain', config]
  const keeper = spawn('java', [...QUICK_JVM, '-cp', classPath, ...main], { stdio: 'ignore' })
  const keeperEnded = once(keeper, 'exit')
  endWithThisProcess(keeper)

  const address = `${LOOPBACK}:${port}`
  const own = {
    'broker.id': 1,
    listeners: `PLAINTEXT://${address}`,
    'zookeeper.connect': `${LOOPBACK}:${keeperPort}`,
    'zookeeper.connection.timeout.ms': 120_000,
  }
  const node = new LocalKafkaNode(
    1,
    address,
    join(dir, 'node'),
    classPath,
    { ...SMALL_CLUSTER, ...own, ...properties },
    undefined,
  )
  async function stop() {
    await node.kill()
    keeper.kill('SIGKILL')
    await keeperEnded
    await rm(dir, { recursive: true })
  }
  await node.start().catch((error) => stop().then(() => Promise.reject(error)))
  return { brokers: [address], node, stop }
}
