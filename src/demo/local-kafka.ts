import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { installKafka } from './local-kafka-install.ts'
import { LocalKafkaNode } from './local-kafka-node.ts'
import { LOOPBACK, reservePorts } from './servers.ts'

export { findKafkaTools, KAFKA_VERSION } from './local-kafka-install.ts'

/** What lets a lone broker serve groups and transactions, and start quickly. */
export const SMALL_CLUSTER = {
  'offsets.topic.replication.factor': 1,
  'offsets.topic.num.partitions': 1,
  'transaction.state.log.replication.factor': 1,
  'transaction.state.log.min.isr': 1,
  'transaction.state.log.num.partitions': 1,
  'share.coordinator.state.topic.replication.factor': 1,
  'share.coordinator.state.topic.min.isr': 1,
  'group.initial.rebalance.delay.ms': 0,
  'group.min.session.timeout.ms': 1000,
  'log.cleaner.dedupe.buffer.size': 8 << 20,
}

export interface LocalKafkaOptions {
  /** The first broker's port. Default: a free one. */
  port?: number
  /** The controller's port. Default: a free one. */
  controllerPort?: number
  /** Kept after `stop`. Default: a temporary folder, which `stop` removes. */
  dataDir?: string
  /** Where the jars are cached. Default: `.cache`. */
  cacheDir?: string
  /** Broker settings, over the defaults. */
  properties?: Record<string, string | number | boolean>
  /** Settings of each broker in turn, over those. */
  nodeProperties?: LocalKafkaOptions['properties'][]
  /** The number of brokers. The first is also the only controller. Default: 1. */
  size?: number
  /** Further listeners on each broker: name to security protocol. */
  listeners?: Record<string, 'SSL' | 'SASL_SSL' | 'SASL_PLAINTEXT'>
  /** Users of both SCRAM mechanisms: name to password. */
  scramUsers?: Record<string, string>
}

export interface LocalKafka {
  brokers: string[]
  /** The first broker's address on each listener. */
  listeners: Record<string, string>
  nodes: LocalKafkaNode[]
  /** Ends the brokers for good. */
  stop(): Promise<void>
  /** Ends the brokers as in a crash, and keeps their data for `restart`. */
  kill(): Promise<void>
  /** Kills the brokers if they run, and starts them on the same ports and data. */
  restart(): Promise<void>
}

/** Starts Apache Kafka on loopback. It ends with this process at the latest. */
export async function startLocalKafka(options: LocalKafkaOptions = {}): Promise<LocalKafka> {
  const { port, dataDir, cacheDir, properties, size = 1 } = options
  const classPath = await installKafka(cacheDir)
  const protocols = { PLAINTEXT: 'PLAINTEXT', ...options.listeners }
  const names = Object.keys(protocols)
  const [controllerPort, ...ports] = await reservePorts([
    options.controllerPort ?? 0,
    port ?? 0,
    ...Array(size * names.length - 1).fill(0),
  ])
  const addresses = Array.from({ length: size }, () =>
    Object.fromEntries(names.map((name) => [name, `${LOOPBACK}:${ports.shift()}`])),
  )
  const dir = dataDir ? resolve(dataDir) : await mkdtemp(join(tmpdir(), 'sluice-kafka-'))
  const controller = `${LOOPBACK}:${controllerPort}`
  const scram = Object.entries(options.scramUsers ?? {}).flatMap(([name, password]) =>
    [256, 512].map((bits) => `--add-scram=SCRAM-SHA-${bits}=[name=${name},password=${password}]`),
  )
  const nodes = addresses.map((own, index) => {
    const settings = {
      ...SMALL_CLUSTER,
      'controller.listener.names': 'CONTROLLER',
      'process.roles': index === 0 ? 'broker,controller' : 'broker',
      'controller.quorum.voters': `1@${controller}`,
      listeners: pairs(index === 0 ? { ...own, CONTROLLER: controller } : own, '://'),
      'advertised.listeners': pairs(own, '://'),
      'listener.security.protocol.map': pairs({ ...protocols, CONTROLLER: 'PLAINTEXT' }, ':'),
      ...properties,
      ...options.nodeProperties?.[index],
    }
    return new LocalKafkaNode(index + 1, own.PLAINTEXT, join(dir, `node-${index + 1}`), classPath, settings, scram)
  })

  const kill = async () => {
    await Promise.all(nodes.map((node) => node.kill()))
  }
  const restart = async () => {
    await kill()
    const starts = await Promise.allSettled(nodes.map((node) => node.start()))
    for (const start of starts) if (start.status === 'rejected') throw start.reason
  }
  const stop = async () => {
    if (dataDir) {
      // The controller goes last, as the others need it to shut down in order.
      for (const node of nodes.toReversed()) await node.stop()
    } else {
      await kill()
      await rm(dir, { recursive: true, force: true })
    }
  }

  try {
    await restart()
  } catch (error) {
    await stop()
    throw error
  }
  return { brokers: nodes.map((node) => node.address), listeners: addresses[0], nodes, stop, kill, restart }
}

function pairs(entries: Record<string, string>, separator: string): string {
  return Object.entries(entries)
    .map((entry) => entry.join(separator))
    .join(',')
}
