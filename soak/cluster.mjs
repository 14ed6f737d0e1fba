import { setTimeout } from 'node:timers/promises'
import { LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'
import { startLocalKafka } from '../sandbox/kafka-cluster.mjs'
import { startRelay } from '../sandbox/relay.mjs'
import { kafkaClient } from './producer.mjs'
import { PARTITIONS, TOPICS } from './topics.mjs'

const PATIENCE = 180_000

const REPLICATED = {
  'broker.session.timeout.ms': 6000,
  'broker.heartbeat.interval.ms': 500,
  'replica.lag.time.max.ms': 10_000,
  'offsets.topic.replication.factor': 3,
  'transaction.state.log.replication.factor': 3,
  'transaction.state.log.min.isr': 2,
  'min.insync.replicas': 2,
  'auto.create.topics.enable': false,
  'unclean.leader.election.interval.ms': 1000,
}

/** Three brokers with the campaign's topics. The first is the controller, and `lifeline` is the last one's way to it. */
export async function startCluster(cacheDir) {
  const [port, controllerPort] = await reservePorts([0, 0])
  const lifeline = await startRelay(controllerPort)
  const relayed = `${LOOPBACK}:${lifeline.port}`
  const nodeProperties = [
    { 'advertised.listeners': `PLAINTEXT://${LOOPBACK}:${port},CONTROLLER://${relayed}` },
    {},
    { 'controller.quorum.voters': `1@${relayed}` },
  ]
  const kafka = await startLocalKafka({
    cacheDir,
    size: 3,
    port,
    controllerPort,
    properties: REPLICATED,
    nodeProperties,
  })

  /** Asks the first broker, until the partitions of the topics are as wanted. */
  async function until(isWanted, topics = Object.keys(TOPICS)) {
    for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; await setTimeout(500)) {
      const metadata = await withAdmin((admin) => admin.fetchTopicMetadata({ topics })).catch(() => undefined)
      if (metadata?.topics.every(({ partitions }) => partitions.every(isWanted))) return
    }
    throw new Error(`Kafka's partitions never came to ${isWanted}`)
  }

  async function withAdmin(work) {
    const admin = kafkaClient(kafka.brokers.slice(0, 1)).admin()
    await admin.connect()
    return work(admin).finally(() => admin.disconnect())
  }

  const topics = Object.entries(TOPICS).map(([topic, { replicas, isUnclean = false }]) => ({
    topic,
    replicaAssignment: Array.from({ length: PARTITIONS }, (_, partition) => ({
      partition,
      replicas: replicas.map((_, at) => replicas[(at + partition) % replicas.length]),
    })),
    configEntries: [
      { name: 'unclean.leader.election.enable', value: `${isUnclean}` },
      { name: 'min.insync.replicas', value: isUnclean ? '1' : '2' },
    ],
  }))
  const cluster = {
    ...kafka,
    lifeline,
    until,
    untilInSync: () => until(({ isr, replicas }) => isr.length === replicas.length),
    stop: () => kafka.stop().finally(lifeline.stop),
  }
  await withAdmin((admin) => admin.createTopics({ topics, waitForLeaders: false, timeout: PATIENCE }))
  await cluster.untilInSync()
  return cluster
}
