import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { compact, ddl, merge, repartition, resume, vacuum, waitThrough } from '../../../src/index.ts'
import { openLake } from '../../../src/lake/lake.ts'
import { endpointsAt } from '../../daemon/endpoints.ts'
import { record } from '../../formats/avro/helpers.ts'
import { deltaRs, paste, sluice } from '../../operations/helpers.ts'
import { eventually } from '../../sink/helpers.ts'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { CURRENT, keptLake, ROW } from './helpers.ts'
import { upkeepOfCurrent } from './upkeep.ts'

const wait = (lake, options = {}) =>
  waitThrough(lake.config(), { broker: lake.source, through: Date.now(), timeout: 20_000, ...options })
const currentOf = async (lake) => (await lake.status()).datasets[0].current

function aMinuteLater() {
  const spy = vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + 60_000)
  onTestFinished(() => spy.mockRestore())
}

async function startWatched(lake) {
  lake.json.http = { port: 0 }
  const daemon = lake.start()
  await eventually(() => expect(lake.logged('listening')).toHaveLength(1))
  return { ...daemon, ...endpointsAt(lake.logged('listening')[0].port) }
}

describeWithPython('a current table in Delta', () => {
  upkeepOfCurrent(createLake)

  it("is merged by a daemon after its own commits and another process's", async () => {
    const lake = await keptLake({ dataset: { parser: 'json' } })
    const { metrics, get } = await startWatched(lake)
    lake.send([{ key: Buffer.from('a'), value: Buffer.from('{"id":"a","n":1}') }])
    lake.send([{ key: Buffer.from('b'), value: framed(77, Buffer.from([2, 98, 4])) }])
    await expect(wait(lake)).rejects.toMatchObject({
      code: 'STALE_KEYS',
      remedy: expect.stringContaining('dlq summary'),
    })
    expect(await lake.now()).toEqual({ a: 1 })

    const mend = lake.file(
      'mend.mjs',
      `export default (event) => ({ ...event, value: Buffer.from('{"id":"b","n":2}') })`,
    )
    await lake.withoutCurrent(() => sluice(lake, `dlq replay --transform ${mend} --yes`))
    await eventually(() => expect(lake.logged('merged').at(-1).logVersion).toBeGreaterThan(0))
    expect((await wait(lake)).current).toEqual([{ table: 'now' }])
    expect(await lake.now()).toEqual({ a: 1, b: 2 })
    expect(await metrics()).toMatchObject({
      'sluice_merge_lag_seconds{dataset="events"}': 0,
      'sluice_merge_stalled{dataset="events"}': 0,
      'sluice_merge_duration_seconds_count{dataset="events"}': lake.logged('merged').length,
    })
    expect(await get('/readyz')).toEqual([200, 'ok\n'])
  })

  it('is compacted by its daemon as soon as it has many files', async () => {
    const lake = await keptLake({ dataset: { maintenance: true, batch: { maxEvents: 1 } } })
    const numbers = Object.fromEntries(Array.from({ length: 18 }, (_, n) => [`k${n}`, n]))
    lake.start()
    for (const change of lake.changes(numbers)) {
      const before = lake.logged('merged').length
      lake.send([change])
      await eventually(() => expect(lake.logged('merged').length).toBeGreaterThan(before))
    }
    await eventually(() => expect(lake.logged('compacted')).toHaveLength(1))
    expect((await lake.table('now')).files.size).toBeLessThan(4)
    expect(await lake.now()).toEqual(numbers)
  })

  it('gets the last batch of a daemon that is stopped', async () => {
    const lake = await keptLake({ dataset: { batch: { maxEvents: 2 } } })
    lake.send(lake.changes({ a: 1, b: 1 }).concat(lake.changes({ a: 2 })))
    const { stop } = lake.start()
    await eventually(() => expect(lake.logged('merged')).toHaveLength(1))
    await stop()
    expect(await lake.now()).toEqual({ a: 2, b: 1 })
  })

  it('is stale while a change is a letter, and up to date when its replay returns', async () => {
    const lake = await keptLake()
    await lake.land({ a: 1 })
    lake.send([{ key: Buffer.from('a'), value: framed(77, Buffer.from([2, 97, 4])) }])
    await lake.catchUp()
    expect(await lake.status()).toMatchObject({
      ok: false,
      datasets: [{ state: 'stale', current: { staleLetters: 1 } }],
    })
    const shown = await sluice(lake, 'status')
    expect(shown.out).toMatch(
      /current table now: stale, up to date, last merge .*\n +STALE_KEYS: 1 change is a dead letter/,
    )
    await expect(wait(lake, { strict: true })).rejects.toThrow('is a dead letter')

    const replay = await sluice(lake, `dlq replay --writer-schema ${lake.file('row.avsc', ROW)} --yes`)
    expect([replay.status, await lake.now(), (await lake.status()).ok]).toEqual([0, { a: 2 }, true])
  })

  it('is stalled while nobody merges, holds wait up, and is merged by the command', async () => {
    const lake = await keptLake()
    await lake.land({ a: 1 })
    await lake.withoutCurrent(() => lake.land({ a: 2 }))
    await expect(wait(lake, { timeout: 1500 })).rejects.toThrow('still waiting for the merge into now')
    aMinuteLater()
    const report = await lake.status({ maxLag: 30_000 })
    expect(report).toMatchObject({ ok: false, lagging: ['events'], datasets: [{ state: 'stalled', lag: 0 }] })
    expect(report.datasets[0].current.problem).toMatchObject({
      code: 'STALLED',
      remedy: expect.stringMatching(/merge/),
    })

    expect((await sluice(lake, 'merge')).out).toContain('now: would merge 1 commit of events')
    expect(await lake.now()).toEqual({ a: 1 })
    expect((await sluice(lake, 'merge --dataset now --yes')).out).toContain('now: merged 1 commit of events')
    expect([await lake.now(), (await lake.status()).ok]).toEqual([{ a: 2 }, true])
    expect((await sluice(lake, 'merge --yes')).out).toBe('now: nothing to merge\n')
  })

  it("parks its merges while another's table is in its place, and lands the log all the same", async () => {
    const lake = await keptLake()
    lake.send(lake.changes({ a: 1 }))
    await lake.withoutCurrent(() => lake.catchUp())
    renameSync(lake.path(), lake.path('now'))
    await expect(lake.catchUp()).rejects.toThrow(/the merge into now is parked: .* is no current table/)
    expect((await lake.rows()).length).toBe(1)
    expect((await sluice(lake, 'status')).status).toBe(3)
    await expect(wait(lake)).rejects.toThrow('the merge into now is parked')

    const { get, metrics } = await startWatched(lake)
    const reason = 'the current table of dataset events is parked: NEEDS_ATTENTION\n'
    await eventually(async () => expect(await get('/readyz')).toEqual([503, reason]))
    expect(await metrics()).toHaveProperty(
      ['sluice_merge_hold{dataset="events",state="parked",code="NEEDS_ATTENTION"}'],
      1,
    )
    await eventually(() => expect(lake.logged('the merge is parked')).toHaveLength(2))
    rmSync(lake.path('now'), { recursive: true })
    expect((await resume(lake.config())).resumed).toHaveLength(1)
    await wait(lake)
    expect([await lake.now(), (await lake.status()).ok]).toEqual([{ a: 1 }, true])
  })

  it('tries a failed merge again, and says why it waits', async () => {
    const lake = await keptLake()
    mkdirSync(lake.path(''))
    writeFileSync(lake.path('now'), 'a file in the way')
    lake.send(lake.changes({ a: 1 }))
    lake.start()
    await eventually(() => expect(lake.logged('the merge waits, and will be tried again').length).toBeGreaterThan(1))
    expect((await lake.status()).datasets[0].state).toBe('waiting')
    rmSync(lake.path('now'))
    await wait(lake)
    await eventually(async () => expect(await currentOf(lake)).toMatchObject({ state: 'ok', hold: null }))
    expect(await lake.now()).toEqual({ a: 1 })
  })

  it("is stale after another engine's change, which a merge undoes although the log stands still", async () => {
    const lake = await keptLake()
    await lake.land({ a: 1, b: 1 })
    await deltaRs(lake, `table.delete("id = 'a'")`, 'now')
    expect(await currentOf(lake)).toMatchObject({ state: 'stale', problem: { code: 'STALE_KEYS' } })
    lake.start()
    await wait(lake)
    expect([await lake.now(), (await lake.status()).ok]).toEqual([{ a: 1, b: 1 }, true])
  })

  it("is mended by the audit's remedy when it has lost a row unseen", async () => {
    const lake = await keptLake()
    await lake.land({ a: 1 })
    await lake.land({ b: 1 })
    const table = await lake.table('now')
    await table.commit({ remove: [...table.files.keys()].slice(0, 1), marks: [] })
    const { status, out } = await sluice(lake, 'audit')
    expect([status, (await paste(out.slice(out.lastIndexOf(': sluice merge')))).status]).toEqual([3, 0])
    expect(await lake.now()).toEqual({ a: 1, b: 1 })
  })

  it('is built anew by a running daemon after it is deleted', async () => {
    const lake = await keptLake()
    lake.send(lake.changes({ a: 1 }))
    lake.start()
    await wait(lake)
    renameSync(lake.path('now'), `${lake.folder}/away`)
    await wait(lake)
    expect(await lake.now()).toEqual({ a: 1 })
  })

  it('has the rows of a file when ingest returns', async () => {
    const current = { ...CURRENT, keyFields: 'id' }
    const lake = await keptLake({ dataset: { parser: 'json', key: 'decoded', current } })
    const file = lake.file('rows.jsonl', '{"id":"a","n":1}\n{"id":"b","n":1}\n{"id":"a","n":2}\n')
    expect([(await sluice(lake, `ingest ${file}`)).status, await lake.now()]).toEqual([0, { a: 2, b: 1 }])
  })

  it("has a table for each topic of a pattern, which it does not take for a topic's", async () => {
    const current = { ...CURRENT, name: '{topic}-now' }
    const lake = await keptLake({ dataset: { name: '{topic}', topicPattern: '.*', current } })
    lake.source.createTopic('other', 1)[0].append(lake.changes({ z: 1 }))
    await lake.land({ a: 1 })
    const opened = await openLake(lake.config())
    expect((await opened.datasets()).map(({ name }) => name)).toEqual(['events', 'other'])
    const { statements } = await ddl(lake.config(), { engine: 'duckdb', dataset: 'other' })
    expect(statements.map(({ table }) => table)).toEqual(['other', 'other-now'])
    expect([await lake.now('events-now'), await lake.now('other-now')]).toEqual([{ a: 1 }, { z: 1 }])

    lake.source.createTopic('other-now', 1)[0].append(lake.changes({ y: 1 }))
    await expect(lake.catchUp()).rejects.toThrow('other-now is a current table, and takes no events')
    expect(await lake.now('other-now')).toEqual({ z: 1 })
  })
})

describe('a current table', () => {
  it('stays unpartitioned when its log is repartitioned', async () => {
    const lake = await keptLake()
    await lake.land({ a: 1 })
    lake.json.datasets[0].partitionBy = [{ type: 'date' }]
    expect((await repartition(lake.config(), { apply: true })).tables.map(({ table }) => table)).toEqual(['events'])
    await expect(repartition(lake.config(), { dataset: 'now' })).rejects.toThrow('now is a current table')
    expect(await currentOf(lake)).toMatchObject({ state: 'ok', lagSeconds: 0 })
  })

  it('is refused where a rule has dropped a part of the key', async () => {
    const lake = await keptLake({ dataset: { key: 'decoded', fields: { n: 'drop' } } })
    const key = lake.writer(record('Key', { id: 'string', n: 'int' }), 'events-key')
    lake.send([1, 2].map((n) => ({ ...lake.changes({ a: n })[0], key: key({ id: 'a', n }) })))
    await expect(lake.catchUp()).rejects.toThrow('a rule has dropped _key.n')
    expect((await lake.table('now')).version).toBe(-1)
  })

  it('is vacuumed by a retention of its own', async () => {
    const lake = await keptLake({ dataset: { current: { ...CURRENT, retention: '0s', deletes: 'rewrite' } } })
    await lake.land({ a: 1 })
    await lake.land({ a: 2 })
    await compact(lake.config(), { apply: true })
    const { tables } = await vacuum(lake.config())
    expect(tables.map(({ removedFiles }) => removedFiles)).toEqual([0, 1])
  })

  it('is asked for in vain where the config has none', async () => {
    const lake = await createLake()
    await expect(merge(lake.config())).rejects.toThrow('the config has no current table')
  })
})
