import { problemOf } from '../../../src/core/errors.ts'
import { addedNames } from '../../../src/engine/added-columns.ts'
import { audit } from '../../../src/operations/audit/audit.ts'
import { erase } from '../../../src/operations/erase/erase.ts'
import { purgeLetters } from '../../../src/operations/letters/purge.ts'
import { replayLetters } from '../../../src/operations/letters/replay.ts'
import { merge } from '../../../src/operations/merge.ts'
import { setOffsets } from '../../../src/operations/offsets/set-offsets.ts'
import { reload } from '../../../src/operations/reload/reload.ts'
import { repair } from '../../../src/operations/repair.ts'
import { resume } from '../../../src/operations/resume.ts'
import { status } from '../../../src/operations/status/status.ts'
import { compact, vacuum } from '../../../src/operations/tasks.ts'
import { judge, REPORTS } from './health.ts'
import { Process } from './process.ts'
import { readDataset, tableAt } from './reader.ts'
import type { Produced } from './topic.ts'
import type { World } from './world.ts'

const apply = true

/** Those that are stored when the command begins must be gone for good once it succeeds. Others of them may be. */
async function removing(world: World, chosen: (event: Produced) => boolean, places: string[], command) {
  const { topic } = world
  const stored = await world.whileStill(() => readDataset(world).catch(() => []))
  const isStored = (event) => stored.some(({ timestamp }) => timestamp === event.timestamp)
  const certain = topic.events.filter((event) => chosen(event) && isStored(event) && places.includes(event.fate))
  topic.removals.add(chosen)
  for (const event of topic.events.filter(chosen)) event.mayBeGone = true
  const { remaining = [] } = await command().finally(() => topic.removals.delete(chosen))
  if (remaining.length > 0) return
  world.count('complete removal')
  for (const event of certain) event.isErased = true
}

const COMMANDS: Record<string, (world: World, process: Process, signal: AbortSignal) => Promise<unknown>> = {
  ...Object.fromEntries(
    Object.keys(REPORTS).map((name) => [name, (world, process, signal) => judge(world, name, process, signal)]),
  ),
  compact: (_, { config }, signal) => compact(config, { apply, signal }),
  vacuum: (_, { config }, signal) => vacuum(config, { apply, signal, retention: 0, logRetention: 0 }),
  replay: (_, { config }, signal) => replayLetters(config, { apply, signal }),
  merge: (_, { config }, signal) => merge(config, { apply, signal }),

  reload(world, { config, broker }, signal) {
    const [from, to] = [0, 1].map(() => world.pick(world.topic.events).timestamp).sort((a, b) => a - b)
    return reload(config, { apply, broker, signal, from, to: to + 1 })
  },

  erase(world, { config, broker }, signal) {
    const value = world.topic.someKey()
    const where = [{ field: addedNames(config.datasets[0].addedPrefix).key, value }]
    const command = () => erase(config, { apply, broker, signal, where, dataset: config.datasets[0].name })
    return removing(world, ({ key }) => key === value, ['Order', 'Refund', 'letter'], command)
  },

  purge(world, { config }, signal) {
    const key = world.topic.someKey()
    const chosen = (event) => event.key === key && (event.fate === 'letter' || event.isEarly)
    return removing(world, chosen, ['letter'], () => purgeLetters(config, { apply, signal, filter: { key } }))
  },

  /** Does what `status` tells a person to do. */
  async remedy(world, { config, broker }) {
    const { datasets } = await status(config, { broker })
    const [{ hold, problem, partitions, current }] = datasets
    for (const each of [hold, problem, current?.hold, ...partitions.map(({ hold }) => hold)]) {
      const remedy = each?.remedy ?? ''
      const [, partition, to] = /--partition (\d+) --to (\d+) --if-lost/.exec(remedy) ?? []
      const [, lacking] = /(\w+) no longer takes the files/.exec(each?.reason ?? '') ?? []
      if (lacking && world.drops > 0) {
        // A late write has brought a dropped table's first commit back.
        await dropTable(world, lacking)
        await resume(config)
      } else if (to) {
        const place = { topic: 'events', partition: Number(partition), to: { offset: Number(to) } }
        world.topic.accepting++
        await setOffsets(config, { ...place, apply, broker, ifLost: true }).finally(() => {
          world.topic.accepting--
          world.topic.cuts++
        })
      } else if (remedy.includes('--accept-missing') && world.drops > 0) {
        // A table may be dropped while the command runs.
        world.givingUp++
        for (const event of world.topic.events) event.mayBeGone ||= event.wasDropped
        await audit(config, { apply, acceptMissing: true }).finally(() => world.givingUp--)
      } else if (remedy.includes('repair') && world.drops > 0) {
        for (const { table } of (await repair(config, { apply })).failed) await dropTable(world, table)
        await resume(config)
      } else if (remedy.includes('resume')) await resume(config)
    }
  },
}

/** A command in a process of its own. */
export class Command extends Process {
  /** Set once it has ended. A report that finds no health is a failure. */
  outcome: { failure?: string } | undefined
  private readonly interruption = new AbortController()

  constructor(world: World, name: string) {
    super(world, name)
    COMMANDS[name](world, this, this.interruption.signal).then(
      (result) => {
        this.outcome = { failure: typeof result === 'string' ? result : undefined }
      },
      (error) => {
        this.outcome = { failure: error.message }
        this.log.warn(problemOf(error), 'failed')
        const isBug = problemOf(error).code === 'INTERNAL' && !this.interruption.signal.aborted
        if (isBug) world.problems.push(`${name} failed: ${error.stack}`)
      },
    )
  }

  /** As Ctrl-C does. */
  interrupt(): void {
    this.interruption.abort()
  }
}

/** Another engine drops a record's table, with its files. */
export function dropTable(world: World, name = world.pick(['Order', 'Refund'])): Promise<void> {
  return world.whileStill(async () => {
    const { store, version, isDamaged } = await tableAt(world, name).inspect()
    if (version < 0 && !isDamaged) return
    const { url, namespace } = world.config.catalog ?? {}
    if (url) await fetch(`${url}/v1/namespaces/${namespace}/tables/${name}`, { method: 'DELETE' })
    else for (const { path } of await store.list('')) await store.delete(path)
    for (const event of world.topic.events.filter(({ fate }) => fate === name)) {
      event.wasDropped = true
      event.mayBeGone ||= world.givingUp > 0
    }
    world.drops++
    world.count('table dropped')
  })
}
