import { audit } from '../../../src/operations/audit/audit.ts'
import { status } from '../../../src/operations/status/status.ts'
import { waitThrough } from '../../../src/operations/wait.ts'
import { currentDifferences, differences } from './check.ts'
import type { Process } from './process.ts'
import { readDataset } from './reader.ts'
import type { Produced } from './topic.ts'
import type { World } from './world.ts'

/** Which of the events from before a report it calls landed. Without health, the report itself. */
type Claim = ((event: Produced) => boolean) | object

/** The commands that report health. A current table that they call stale must be right for the events that are rows. */
export const REPORTS: Record<string, (process: Process, now: number, signal: AbortSignal) => Promise<Claim>> = {
  async status({ config, broker }) {
    const { datasets } = await status(config, { broker })
    const [{ state, partitions, completeThrough }] = datasets
    const ok = state === 'ok' || state === 'stale'
    const isRead = ({ partition, offset }) => offset < Number(partitions[partition].offset)
    return ok ? (event) => isRead(event) || event.timestamp <= Date.parse(completeThrough) : datasets
  },
  async wait({ config, broker }, through, signal) {
    await waitThrough(config, { broker, through, signal }).catch((error) => {
      if (error.code !== 'STALE_KEYS') throw error
    })
    return () => true
  },
  async audit({ config, broker }) {
    const { datasets } = await audit(config, { broker, kafka: true })
    const [{ ok, partitions }] = datasets
    const endOf = (event) => partitions.find(({ partition }) => partition === event.partition)?.epochs.at(-1)?.next
    return ok ? (event) => event.offset < Number(endOf(event)) : datasets
  },
}

/**
 * Runs a report. If it says that all is well, what it claims is compared with the store, and this resolves to true;
 * otherwise to the report, as text.
 */
export async function judge(world: World, name: string, process: Process, signal?: AbortSignal) {
  const { topic, drops } = world
  const { cuts } = topic
  const before = [...topic.events]
  const claim = await REPORTS[name](process, world.clock.tick() - 1, signal)
  if (typeof claim !== 'function')
    return JSON.stringify(claim, (key, value) => (key === 'attempts' || value?.state === 'ok' ? undefined : value))
  await world.whileStill(async () => {
    // No report can know what was destroyed behind its back.
    if (world.drops !== drops || topic.cuts !== cuts || topic.accepting > 0) return
    world.count(`healthy ${name}`)
    const note = (problem: string) => world.problems.push(`${name} reports health, but ${problem}`)
    const stored = await readDataset(world).catch(({ message }) => void note(message))
    if (!stored) return
    const due = before.filter(claim)
    // Only `wait` says that rows can be queried. To the others, one that is in an outbox has landed.
    // An early event may have been a letter to it, with its replay coming afterwards.
    const early = new Set(before.flatMap(({ isEarly, timestamp }) => (isEarly ? timestamp : [])))
    const visible = stored.filter((each) => !each.isUndelivered || name !== 'wait' || early.has(each.timestamp))
    for (const difference of differences(world, visible, due)) note(difference)
    if (name !== 'wait' || !world.has('current') || topic.removals.size > 0) return
    const applied = due.filter(({ isEarly }) => !isEarly)
    for (const difference of await currentDifferences(world, stored, applied)) note(difference)
  })
  return true
}
