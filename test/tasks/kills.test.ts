import { describe, expect, it } from 'vitest'
import { field, structOf } from '../../src/engine/types.ts'
import { cancelSubmitted, TaskQueue } from '../../src/tasks/queue.ts'
import { createCluster, isWrite } from './cluster.ts'
import { compactNow, IDS, smallLake } from './helpers.ts'

const GOOD = IDS.filter((id) => id.startsWith('good'))

const KINDS = {
  replay: {
    parameters: { filter: {} },
    async check(cluster, report) {
      expect(await cluster.ids()).toEqual(IDS)
      // A letter that was tried twice would show it.
      expect((await cluster.letters()).map(({ attempts }) => attempts.length)).toEqual([2, 2, 2])
      expect(report).toMatchObject({ matched: 6, landed: 3, failed: 3 })
    },
  },
  compact: {
    parameters: { targetSize: 1 << 20 },
    async check(cluster, report) {
      expect(await cluster.ids()).toEqual(GOOD)
      expect((await cluster.table()).files.size).toBe(1)
      expect(await cluster.letters()).toHaveLength(6)
      expect(report).toMatchObject({ removedFiles: 3, addedFiles: 1 })
    },
  },
  widen: {
    parameters: { from: structOf([field('id', 'string')]), to: structOf([field('id', 'binary')]) },
    async check(cluster, report) {
      expect(await cluster.ids()).toEqual(GOOD)
      expect((await cluster.table()).schema.fields[0].type).toBe('binary')
      expect(report).toMatchObject({ removedFiles: 3, addedFiles: 3 })
    },
  },
  repartition: {
    parameters: { partitionBy: [{ type: 'identity', source: '_partition', name: 'part' }] },
    async check(cluster, report) {
      expect(await cluster.ids()).toEqual(GOOD)
      expect([...(await cluster.table()).files.keys()]).toEqual([expect.stringMatching(/^part=0/)])
      expect(report).toMatchObject({ removedFiles: 3, addedFiles: 1 })
    },
  },
  expire: {
    parameters: { after: 1 },
    async check(cluster, report) {
      expect([await cluster.ids(), (await cluster.letters()).length]).toEqual([[], 0])
      expect((await cluster.table()).mark('sluice/lapsed-letters')).toBe(6)
      expect((await cluster.table()).mark('sluice/adjusted/events/0/0/expired')).toBe(3)
      expect(report).toMatchObject({ rows: 3, files: 3 })
    },
  },
  vacuum: {
    parameters: { retention: 0, logRetention: 0 },
    async prepare(lake) {
      await compactNow(lake)
      await (await lake.table()).store.put((await lake.table()).newDataFile({}).path, [Buffer.from('orphan')])
    },
    async check(cluster) {
      expect(await cluster.ids()).toEqual(GOOD)
      expect(await cluster.letters()).toHaveLength(6)
      const stored = (await cluster.store.list('')).filter(({ path }) => /part-|\.jsonl$/.test(path))
      expect(stored).toHaveLength(2)
    },
  },
}

const endsOf = (commits, kind) =>
  commits.filter((actions) => actions.some(({ txn }) => txn?.appId === `sluice/task/${kind}/ended`))

/** Runs the task once for each write that any node makes for it, and freezes that node just before the write. */
async function atEveryStep(kind, interfere) {
  const { parameters, prepare } = KINDS[kind]
  const lake = await smallLake({ batch: { maxEvents: 3 }, maintenance: false })
  await prepare?.(lake)
  const victims = new Set()
  for (let step = 0; ; step++) {
    const cluster = await createCluster(lake)
    let [writes, victim] = [0, undefined]
    cluster.before = (node, operation) => {
      if (!isWrite(operation) || writes++ !== step) return
      victim = node
      cluster.freeze(node)
    }
    const command = cluster.submit(kind, parameters)
    await cluster.until(() => victim || command.outcome)
    if (victim) await interfere({ cluster, victim, command })
    await cluster.stop()
    if (!victim) break
    victims.add(victim)
  }
  // The submitter, the server, and the client that holds the table's partition.
  expect([...victims].sort()).toEqual(['a', 'c', 'command'])
}

describe.each(Object.keys(KINDS))('a %s task among three nodes', (kind) => {
  it('lands once, whichever node dies at whichever step, and although it comes back', () =>
    atEveryStep(kind, async ({ cluster, victim, command }) => {
      const isSubmitted = (await cluster.tasks()).length > 0
      const isDone = async () => (await cluster.tasks())[0]?.state === 'done'
      if (!isSubmitted) cluster.thaw(victim)
      await cluster.until(isDone)
      const { version } = await cluster.table()
      if (isSubmitted) cluster.thaw(victim)
      await cluster.until(() => command.outcome)
      await cluster.pass(20_000, 2000)

      expect(command.outcome).toMatchObject({ id: `events/${kind}/1` })
      await KINDS[kind].check(cluster, command.outcome.report)
      expect((await cluster.table()).version).toBe(version)
      const ends = endsOf(await cluster.commits(), kind)
      expect(ends).toHaveLength(1)
      if (kind !== 'vacuum') expect(ends[0].some(({ add, remove }) => add ?? remove)).toBe(true)
      expect(await cluster.store.list('_sluice/tasks/tickets')).toEqual([])
    }))

  it('commits nothing once it is cancelled, at whichever step', () =>
    atEveryStep(kind, async ({ cluster, victim, command }) => {
      if ((await cluster.tasks()).length === 0) return
      const queue = new TaskQueue(await cluster.table(), kind)
      const isCancelled = await cancelSubmitted(queue, 1, cluster.context('operator'))
      const [ids, letters, before] = [await cluster.ids(), await cluster.letters(), await cluster.commits()]
      cluster.thaw(victim)
      await cluster.until(() => command.outcome)
      await cluster.pass(20_000, 2000)

      // A vacuum that had already chosen its orphans may still fence them off, which changes no row and no letter.
      const later = (await cluster.commits()).slice(before.length)
      expect(later.filter(([{ commitInfo }]) => commitInfo.operation !== 'RAISE HORIZON')).toEqual([])
      expect([await cluster.ids(), await cluster.letters()]).toEqual([ids, letters])
      expect(new Set(ids).size).toBe(ids.length)
      expect(await cluster.tasks()).toMatchObject([{ state: isCancelled ? 'cancelled' : 'done' }])
      if (isCancelled) expect(command.outcome.message).toContain('was cancelled')
    }))
})

it.each(['lose', 'late', 'fail'])('replays each letter once when any one write meets the fault "%s"', async (fault) => {
  const lake = await smallLake({ batch: { maxEvents: 3 }, maintenance: false })
  for (let step = 0, writes = 1; step < writes; step++) {
    const cluster = await createCluster(lake)
    writes = 0
    cluster.before = (node, operation) =>
      node !== 'command' && isWrite(operation) && writes++ === step ? fault : undefined
    const command = cluster.submit('replay', { filter: {} })
    await cluster.until(() => command.outcome)
    await KINDS.replay.check(cluster, command.outcome.report)
    await cluster.stop()
  }
})
