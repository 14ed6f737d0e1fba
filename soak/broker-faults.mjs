import { setTimeout } from 'node:timers/promises'
import { between, pick } from '../bench/workloads/values.mjs'
import { acceptCuts } from './commands.mjs'

/** The faults of Kafka by name, each with its weight. One ends when all replicas are in sync again. */
export function brokerFaultsOf(stage) {
  const { kafka } = stage
  const { nodes, lifeline } = kafka

  async function kill(random) {
    const node = pick(random, nodes)
    await node.kill()
    await node.start()
  }

  async function pause(random) {
    const { pid } = pick(random, nodes)
    process.kill(pid, 'SIGSTOP')
    await setTimeout(between(random, 1000, 8000))
    process.kill(pid, 'SIGCONT')
  }

  async function cutOff(random) {
    lifeline.cut()
    await setTimeout(between(random, 8000, 16_000))
    lifeline.isCut = false
  }

  /** One replica misses some events, which the daemons land, and is then the only one left to lead. */
  async function electUncleanly(random) {
    const [behind, ahead] = pick(random, [nodes.slice(1), nodes.slice(1).reverse()])
    await behind.kill()
    await kafka.until(({ isr }) => !isr.includes(behind.id), ['users'])
    await setTimeout(between(random, 2000, 6000))
    await ahead.kill()
    await behind.start()
    await kafka.until(({ leader }) => leader === behind.id, ['users'])
    await ahead.start()
  }

  const counted = (inject) => async (random) => {
    await stage.upheavals.during(() => inject(random).then(kafka.untilInSync))
    const wasCut = await acceptCuts(stage)
    return inject !== electUncleanly || wasCut
  }
  return {
    'broker killed': [1.5, counted(kill)],
    'broker paused': [2, counted(pause)],
    'broker cut off': [1.5, counted(cutOff)],
    'unclean election': [1.5, counted(electUncleanly)],
  }
}
