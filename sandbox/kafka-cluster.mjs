import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { delimiter, join, resolve } from 'node:path'
import { installKafka, kraftSettings, LocalKafkaNode } from '../dist/cli/demo/local-kafka.js'
import { LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'

/**
 * @typedef {object} LocalKafkaOptions
 * @property {number} [port] The first broker's port. Default: a free one.
 * @property {number} [controllerPort] The controller's port. Default: a free one.
 * @property {string} [dataDir] Kept after `stop`. Default: a temporary folder, which `stop` removes.
 * @property {string} [cacheDir] Where the jars are cached. Default: `.cache`.
 * @property {Record<string, string | number | boolean>} [properties] Broker settings, over the defaults.
 * @property {LocalKafkaOptions['properties'][]} [nodeProperties] Settings of each broker in turn, over those.
 * @property {number} [size] The number of brokers. The first is also the only controller. Default: 1.
 * @property {Record<string, 'SSL' | 'SASL_SSL' | 'SASL_PLAINTEXT'>} [listeners]
 *   Further listeners on each broker: name to security protocol.
 * @property {string[]} [classFolders] Further classes for the brokers, such as a validator of tokens.
 * @property {Record<string, string>} [scramUsers] Users of both SCRAM mechanisms: name to password.
 */

/**
 * @typedef {object} LocalKafka
 * @property {string[]} brokers
 * @property {Record<string, string>} listeners The first broker's address on each listener.
 * @property {LocalKafkaNode[]} nodes
 * @property {() => Promise<void>} stop Ends the brokers for good.
 * @property {() => Promise<void>} kill Ends the brokers as in a crash, and keeps their data for `restart`.
 * @property {() => Promise<void>} restart Kills the brokers if they run, and starts them on the same ports and data.
 */

/** Starts a cluster of Apache Kafka on loopback. It ends with this process at the latest. */
export async function startLocalKafka(options = {}) {
  const { port, dataDir, cacheDir, properties, size = 1 } = options
  const classPath = [await installKafka(cacheDir), ...(options.classFolders ?? [])].join(delimiter)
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
      ...kraftSettings(own.PLAINTEXT, controller),
      'process.roles': index === 0 ? 'broker,controller' : 'broker',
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

function pairs(entries, separator) {
  return Object.entries(entries)
    .map((entry) => entry.join(separator))
    .join(',')
}
