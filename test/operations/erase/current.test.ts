import { expect, it } from 'vitest'
import { expire, purgeLetters, reload, setOffsets } from '../../../src/index.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { CURRENT_IDS, currentScenarios, PERSONAL, upsertLake } from './current-scenarios.ts'
import { ANN, eraseNow, expectAudited, expectKillsSurvived, idsIn, PERSON, startDaemon, tracesOf } from './helpers.ts'

const CURRENT = { table: 'people', reader: 'duckdb' }

describeWithPython('an erase with a current table in Delta', () => {
  currentScenarios(createLake, 'duckdb', 'avro')

  it('is not undone by a reload or a rewind, and nor is a purge', async () => {
    const lake = await upsertLake(createLake, { deletes: 'rewrite' })
    lake.send([{ key: Buffer.from('key-9'), value: Buffer.from('zz-later') }])
    await lake.catchUp()
    await purgeLetters(lake.config(), { apply: true, filter: { key: 'key-9' } })
    await eraseNow(lake)
    await reload(lake.config(), { broker: lake.source, from: 0, to: Date.now() + 1, apply: true })
    expect(await tracesOf(lake, PERSONAL)).toEqual([])
    await setOffsets(lake.config(), { broker: lake.source, to: 'earliest', apply: true })
    await lake.catchUp()
    expect(await tracesOf(lake, PERSONAL)).toEqual([])
    expect(await idsIn(lake, { table: 'people' })).toEqual(CURRENT_IDS)
    await expectAudited(lake)
  })

  it('takes a row of the current table whose events have expired', async () => {
    const lake = await upsertLake(createLake)
    lake.json.datasets[0].expireAfter = '1d'
    const timestamp = Date.now() - 10 * 86_400_000
    lake.send([{ key: Buffer.from('zz-key-3'), value: lake.writer(PERSON)({ id: 30, email: ANN }), timestamp }])
    await lake.catchUp()
    await expire(lake.config(), { apply: true })
    expect((await eraseNow(lake)).datasets[0].tables).toMatchObject([{ rows: 4 }, { rows: 2 }])
    expect(await tracesOf(lake, PERSONAL)).toEqual([])
    expect(await idsIn(lake, CURRENT)).toEqual(CURRENT_IDS)
    await expectAudited(lake)
  })

  it('ends beside a daemon that keeps deleting rows of the same files', async () => {
    const lake = await upsertLake(createLake)
    lake.json.datasets[0].batch = { maxEvents: 1, maxAge: '100ms' }
    const daemon = await startDaemon(lake)
    const person = lake.writer(PERSON)
    let sent = 0
    const update = (id) => ({ key: Buffer.from(`key-${id}`), value: person({ id, email: `${sent++}@x.org` }) })
    const timer = setInterval(() => lake.send([update(1 + (sent % 3))]), 150)
    const report = await eraseNow(lake).finally(() => clearInterval(timer))
    await daemon.stop()
    await lake.catchUp()
    expect([report.remaining, await tracesOf(lake, PERSONAL)]).toEqual([[], []])
    expect(await idsIn(lake, CURRENT)).toEqual(CURRENT_IDS)
    await expectAudited(lake)
  })

  it('is finished by a second run, wherever the first was killed', { timeout: 300_000 }, async () => {
    const lake = await upsertLake(createLake)
    await expectKillsSurvived(lake, async () => void (await expectAudited(lake)), PERSONAL)
  })
})
