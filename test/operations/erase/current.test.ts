import { expect, it } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { CURRENT_IDS, currentScenarios, PERSONAL, upsertLake } from './current-scenarios.ts'
import { eraseNow, expectAudited, expectKillsSurvived, idsIn, PERSON, tracesOf } from './helpers.ts'

const CURRENT = { table: 'people', reader: 'duckdb' }

describeWithPython('an erase with a current table in Delta', () => {
  currentScenarios(createLake, 'duckdb', 'avro')

  it('ends beside a daemon that keeps deleting rows of the same files', async () => {
    const lake = await upsertLake(createLake)
    lake.json.datasets[0].batch = { maxEvents: 1, maxAge: '100ms' }
    const daemon = lake.start()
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
