import { execFileSync } from 'node:child_process'
import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { silentLog } from '../../src/core/log.ts'
import { compact, listTasks } from '../../src/index.ts'
import { OneAtATime } from '../../src/tasks/pacing.ts'
import { dlqLake, start } from '../operations/letters/helpers.ts'
import { eventually } from '../sink/helpers.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { createCluster } from './cluster.ts'
import { compactNow, filesUnder, sluice, smallLake } from './helpers.ts'

const MINUTE = 60_000
const COMPACT = { targetSize: 1 << 20 }

/** The datasets `first` and `events`, in that order, each with three small files. */
async function twoDatasets(name = 'first', maintenance = {}) {
  const datasets = [
    { name, topics: ['first'], maintenance },
    { name: 'events', topics: ['events'], maintenance },
  ]
  const lake = await dlqLake({ config: { datasets } })
  const [first] = lake.source.createTopic('first')
  for (const id of 'abc') {
    first.append([{ value: lake.good(id)[0] }])
    lake.send(lake.good(id))
    await lake.catchUp()
  }
  return lake
}

const commitFile = (lake, version) => join(lake.path('first'), `_delta_log/${String(version).padStart(20, '0')}.json`)
const setProtocol = (protocol) => async (lake) =>
  writeFileSync(commitFile(lake, (await lake.table('first')).version + 1), `${JSON.stringify({ protocol })}\n`)

describe('a command', () => {
  it.each([
    ['is damaged', 'first', (lake) => writeFileSync(commitFile(lake, 1), 'garbage'), 3],
    ['lacks a commit', 'first', (lake) => rmSync(commitFile(lake, 1)), 3],
    ['needs a later reader', 'first', setProtocol({ minReaderVersion: 9, minWriterVersion: 9 }), 3],
    ...['first', 'first/{record}'].map((name) => [
      `is a file, as ${name}`,
      name,
      (lake) => {
        rmSync(lake.path('first'), { recursive: true })
        writeFileSync(lake.path('first'), '')
      },
      1,
    ]),
  ])('goes on after a table that %s, names it and fails', async (_, name, spoil, status) => {
    const lake = await twoDatasets(name)
    await spoil(lake)
    for (const [words, line] of [
      ['compact', /^events: would merge 3 files/],
      ['compact --yes', /^events: merged 3 files/],
      ['vacuum --retention 0s --yes', /^events: deleted 3 removed files/],
      ['tasks list', /^events\/vacuum\/1 +done/m],
    ]) {
      expect(await sluice(lake, words)).toMatchObject({
        status,
        out: expect.stringMatching(line),
        err: expect.stringMatching(/^sluice: could not [\w ]+ first.*\nsluice: .*first/),
      })
    }
    expect((await sluice(lake, 'compact --yes --json')).json).toMatchObject([
      {
        tables: [{ table: 'events' }],
        failed: [{ table: name, code: status === 3 ? 'NEEDS_ATTENTION' : 'STORE_FAILED' }],
      },
    ])
    const [{ id }] = (await listTasks(lake.config(), { dataset: 'events' })).filter(({ recurring }) => recurring)
    expect(await sluice(lake, `tasks cancel ${id} --yes`)).toMatchObject({ status: 0 })
  })

  it('goes on while the read of a table hangs', async () => {
    const lake = await twoDatasets()
    const file = filesUnder(lake.path('first')).find((each) => each.includes('part-'))
    rmSync(file)
    execFileSync('mkfifo', [file])
    lake.file('sluice.json', lake.json)
    const { child } = start(lake, 'compact --yes')
    await eventually(async () => expect((await lake.table()).files.size).toBe(1))
    expect(child.exitCode).toBeNull()
  })

  it('that is called as a function does the other tables before it rejects', async () => {
    const lake = await twoDatasets()
    writeFileSync(commitFile(lake, 1), 'garbage')
    await expect(compact(lake.config(), { apply: true })).rejects.toMatchObject({ code: 'NEEDS_ATTENTION' })
    expect((await lake.table()).files.size).toBe(1)
  })

  it('compacts and vacuums the data files of a table that has lost a letter file, and says so', async () => {
    const lake = await smallLake()
    rmSync(filesUnder(lake.statePath('letters'))[1])
    for (const [words, line] of [
      ['compact', /^events: would merge 3 files/],
      ['compact --yes', /^events: merged 3 files/],
      ['vacuum --retention 0s --yes', /^events: deleted 3 removed files/],
    ]) {
      expect(await sluice(lake, words)).toMatchObject({
        status: 3,
        out: expect.stringMatching(line),
        err: expect.stringContaining(lake.statePath('letters')),
      })
    }
    expect(await lake.ids()).toEqual(['good0', 'good1', 'good2'])
  })
})

describe('a daemon', () => {
  const OFTEN = { compact: { every: '1m' }, vacuum: { every: '1m' } }
  const fileCount = async (cluster, name = 'events') => (await cluster.table(name)).files.size

  /** Has all operations on `first` hang, until the function that is returned is called. */
  function hangFirst(cluster) {
    let release: () => void
    const released = new Promise<void>((resolve) => (release = resolve))
    cluster.before = (node, { path }) => (node !== 'command' && path.startsWith('first') ? released : undefined)
    return release
  }

  it.each(['first', 'first/{record}'])('maintains the others while the store fails for %s', async (name) => {
    const cluster = await createCluster(await twoDatasets(name, OFTEN), ['a'])
    cluster.before = (_, { path }) => (path.startsWith('first') ? 'fail' : undefined)
    await cluster.pass(2 * MINUTE)
    expect(await fileCount(cluster)).toBe(1)
    cluster.before = () => undefined
    await cluster.pass(3 * MINUTE)
    expect(await fileCount(cluster, name.replace('{record}', 'rec'))).toBe(1)
    await cluster.stop()
  })

  it.each(['first', 'first/{record}'])('maintains the others while the store hangs for %s', async (name) => {
    const cluster = await createCluster(await twoDatasets(name, OFTEN), ['a'])
    const release = hangFirst(cluster)
    const hang = cluster.before
    // So that the run that succeeds comes after those that hang.
    cluster.before = (node, operation) => (operation.name === 'upload' ? 'fail' : hang(node, operation))
    await cluster.pass(2 * MINUTE)
    cluster.before = hang
    await cluster.pass(2 * MINUTE)
    expect(await fileCount(cluster)).toBe(1)
    release()
    await cluster.stop()
  })

  it("runs a table's submitted task behind another's that hangs, and names that one", async () => {
    const lake = await twoDatasets('first', false)
    const cluster = await createCluster(lake, ['a'])
    const release = hangFirst(cluster)
    const giveUp = new AbortController()
    cluster.submit('compact', COMPACT, 'command', { table: 'first', signal: giveUp.signal })
    await cluster.pass(3000)
    const command = cluster.submit('compact', COMPACT, 'command', { table: 'events' })
    await cluster.until(() => command.outcome)
    expect(command.outcome).toMatchObject({ node: 'a', report: { addedFiles: 1 } })
    await cluster.pass(MINUTE)
    expect(lake.logs).toContainEqual(
      expect.objectContaining({ task: 'first/compact/1', msg: 'the task has made no progress for a minute' }),
    )
    release()
    await cluster.stop()
  })

  it('keeps its timetable while the board cannot be written', async () => {
    const lake = await smallLake({ maintenance: { vacuum: { every: '1m', retention: '0s' } } })
    await compactNow(lake)
    const cluster = await createCluster(lake, ['a'])
    cluster.before = (_, { path }) => (path.startsWith('_sluice/tasks') ? 'fail' : undefined)
    await cluster.pass(2 * MINUTE)
    expect((await cluster.store.list('events')).filter(({ path }) => path.includes('part-'))).toHaveLength(1)
    await cluster.stop()
  })

  it("compacts the data files while the letters' store fails, and then folds the letters", async () => {
    const cluster = await createCluster(await smallLake({ maintenance: OFTEN }), ['a'])
    const letterFiles = async () => (await (await cluster.table()).state.list('letters/topics')).length
    cluster.before = (_, { path }) => (path.includes('/letters/') ? 'fail' : undefined)
    await cluster.pass(2 * MINUTE)
    expect([await fileCount(cluster), await letterFiles()]).toEqual([1, 3])
    cluster.before = () => undefined
    await cluster.pass(2 * MINUTE)
    expect(await letterFiles()).toBe(4)
    await cluster.stop()
  })

  it('records a bug in a task as INTERNAL, logs its stack, and shows retry rules TASK_FAILED', async () => {
    const retry = { backoff: { type: 'periodic', interval: '1s' }, rules: [{ code: 'TASK_FAILED', attempts: 2 }] }
    const lake = await smallLake({ maintenance: { compact: false, retry } })
    const cluster = await createCluster(lake)
    cluster.before = (_, { name }) => {
      if (name === 'upload') throw new TypeError('a bug')
    }
    const command = cluster.submit('compact', COMPACT)
    await cluster.until(() => command.outcome)
    expect(command.outcome).toMatchObject({ code: 'INTERNAL', message: expect.stringContaining('a bug') })
    expect(await cluster.tasks()).toMatchObject([{ state: 'failed', code: 'INTERNAL', attempts: [{}, {}] }])
    expect(lake.logs.find(({ msg }) => msg === 'the task failed').stack).toContain('isolation.test.ts')
    await cluster.stop()
  })
})

it('running one at a time keeps the next task waiting as long as the first gets further, and starts ever fewer beside hung ones', async () => {
  const clock = new FakeClock()
  const line = new OneAtATime({ clock })
  const zero = clock.now()
  const startedAt = []
  const steps = []
  for (let task = 0; task < 4; task++) {
    void line.run(silentLog, (onStep) => {
      startedAt.push((clock.now() - zero) / 1000)
      steps.push(onStep)
      return new Promise(() => {})
    })
  }
  for (let second = 0; second < 100; second++) {
    await clock.advance(second && 1000)
    if (second <= 30) steps[0]()
  }
  expect(startedAt).toEqual([0, 35, 45, 60])
})
