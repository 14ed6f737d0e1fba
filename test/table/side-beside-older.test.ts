import { existsSync } from 'node:fs'
import { expect, it, onTestFinished } from 'vitest'
import { ingest, listLetters, purgeLetters, replayLetters, status } from '../../src/index.ts'
import { Lake } from '../../src/lake/lake.ts'
import { LocalStore } from '../../src/store/local.ts'
import { copiesOf, dlqLake, lost } from '../operations/letters/helpers.ts'
import { BAD, eventually } from '../sink/helpers.ts'
import { notesFile } from '../sources/files/helpers.ts'
import { FaultyStore } from '../support/faulty-store.ts'
import { describeWithOlder } from '../support/older.ts'
import { filesUnder } from '../tasks/helpers.ts'

const REFUSAL = 'needs a newer Sluice'
const DATASETS = [
  ['one table', {}],
  ['record tables', { name: 'events/{record}' }],
  ['letters at a URL', { deadLetters: { url: 'letters' } }],
] as const

describeWithOlder('beside the last release of format 1', (load) => {
  /** A lake in which that release runs too, on a copy of the topic. */
  async function sharedLake(dataset = {}) {
    const [older, { MemorySource }] = await Promise.all([load('index.ts'), load('sandbox/memory-source.ts')])
    const lake = await dlqLake({ dataset: { batch: { maxAge: '10ms' }, ...dataset } })
    const source = new MemorySource()
    const [partition] = source.createTopic('events', 1, lake.topic[0].topicId)
    const config = () => older.parseConfig(lake.json, lake.folder)
    let rounds = 0
    return Object.assign(lake, {
      older: (operation, options = {}) => older[operation](config(), options),
      startOlder(untilCaughtUp = false) {
        const stop = new AbortController()
        const log = lake.log.child({ release: 'older' })
        const done = older.runDaemon(config(), { log, source, signal: stop.signal, untilCaughtUp })
        done.catch(() => {})
        function end() {
          stop.abort()
          return done.catch(() => {})
        }
        onTestFinished(end)
        return { done, end }
      },
      /** A row, a letter, and a letter that can be cured. Gives the number of rounds so far. */
      sendRound() {
        const messages = [...lake.good(`good${rounds}`), BAD, lost(`lost${rounds}`)].map((value) => ({ value }))
        partition.append(messages)
        lake.send(messages)
        return ++rounds
      },
    })
  }

  const homeOf = async (lake) => (await lake.at().lake.datasets())[0]
  const versionsOf = async (lake) =>
    Promise.all((await lake.at().lake.tables()).map(async (table) => (await table.open()).version))

  it.each(DATASETS)('takes over from its running daemon, which stops writing: %s', async (_, dataset) => {
    const lake = await sharedLake(dataset)
    const older = lake.startOlder()
    const feed = setInterval(lake.sendRound, 15)
    onTestFinished(() => clearInterval(feed))
    await eventually(async () => expect((await (await homeOf(lake)).open()).version).toBeGreaterThan(3))
    const newer = lake.start()
    await eventually(() => expect(JSON.stringify(lake.logs.filter(({ release }) => release))).toContain(REFUSAL))
    clearInterval(feed)
    await newer.stop()
    await lake.catchUp()

    const versions = await versionsOf(lake)
    const rounds = lake.sendRound()
    await older.end()
    await expect(lake.startOlder(true).done).rejects.toThrow(REFUSAL)
    expect(await versionsOf(lake)).toEqual(versions)

    await lake.catchUp()
    expect(await status(lake.config(), { broker: lake.source })).toMatchObject({
      datasets: [{ partitions: [{ state: 'ok' }] }],
    })
    expect(await lake.audit()).toMatchObject({ rows: rounds, letters: 2 * rounds })
    lake.restoreSchema()
    expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: rounds })
    await purgeLetters(lake.config(), { apply: true })
    expect(await lake.audit()).toMatchObject({ rows: 2 * rounds, letters: 0 })
    expect(copiesOf(BAD, lake.folder)).toEqual([])
  })

  it.each(DATASETS)('loses nothing to its work just before the commit, or just after: %s', async (_, dataset) => {
    const lake = await sharedLake(dataset)
    function land() {
      lake.sendRound()
      return lake.startOlder(true).done
    }
    await land()
    await land()
    lake.restoreSchema()
    const vacuum = () => lake.older('vacuum', { apply: true, retention: 0, logRetention: 0 })
    const purge = (offset) => lake.older('purgeLetters', { apply: true, filter: { id: `events/0/${offset}` } })
    const before = [() => purge(1), () => lake.older('replayLetters', { apply: true }), () => land().then(vacuum)]
    let after: unknown[] = []
    const store = new FaultyStore(new LocalStore(lake.path('')), async ({ name, path }) => {
      if (name === 'putIfAbsent' && path.includes('_delta_log')) await before.shift()?.()
      if (name !== 'put' || !path.endsWith('_sluice/state')) return
      after = await Promise.allSettled([purge(4), vacuum(), lake.older('compact', { apply: true })])
    })
    const [home] = await new Lake(lake.config(), { store }).datasets()
    await (await home.open()).side.claim()
    expect([before.length, after.length]).toEqual([0, 3])
    expect((await listLetters(lake.config())).letters.map(({ id }) => id)).toEqual(['events/0/4', 'events/0/7'])
    expect(await lake.audit()).toMatchObject({ rows: 6, letters: 2 })

    await Promise.allSettled([purge(4), vacuum()])
    lake.sendRound()
    await lake.catchUp()
    expect(await lake.audit()).toMatchObject({ rows: 8, letters: 3 })
  })

  it('never names an outbox that it could write in the table’s folder', async () => {
    const lake = await sharedLake({ name: 'events/{record}' })
    lake.sendRound()
    await lake.startOlder(true).done
    lake.sendRound()
    await lake.catchUp()
    const home = await (await homeOf(lake)).open()
    expect([...home.marks('sluice/outbox/')].map(([, number]) => number)).toEqual([10 ** 12 + 1])
    await home.side.claim()
    expect(filesUnder(home.store.url).filter((file) => file.includes('/outbox/'))).toEqual([])
  })

  it('lands only what is new of a file that it has ingested, which it cannot ingest again', async () => {
    const lake = await sharedLake()
    const paths = (count) => [lake.file('notes.avro', notesFile(0, count))]
    await lake.older('ingest', { paths: paths(100) })
    await ingest(lake.config(), { paths: paths(200) })
    expect(existsSync(`${(await lake.table()).state.url}/files`)).toBe(true)
    await lake.older('ingest', { paths: [lake.file('other.avro', notesFile(0, 250))] }).catch(() => {})
    expect(await lake.audit()).toMatchObject({ rows: 200 })
    await ingest(lake.config(), { paths: paths(300) })
    expect(await lake.audit()).toMatchObject({ rows: 300 })
  })
})
