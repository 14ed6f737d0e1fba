import { expect, it } from 'vitest'
import { compact } from '../../../src/index.ts'
import { array, record } from '../../formats/avro/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { deltaRs } from '../helpers.ts'
import { start } from '../letters/helpers.ts'
import {
  ANN,
  eraseNow,
  expectAudited,
  expectKillsSurvived,
  idsIn,
  othersOf,
  PERSON,
  people,
  startDaemon,
  TRACE,
  tracesOf,
} from './helpers.ts'
import { eraseScenarios } from './scenarios.ts'

async function peopleLake(dataset = {}, count = 8) {
  const lake = await createLake({ dataset: { batch: { maxEvents: 4 }, maintenance: false, ...dataset } })
  lake.send(people(count).map(lake.writer(PERSON)))
  await lake.catchUp()
  return lake
}

describeWithPython('an erase in Delta', () => {
  eraseScenarios(createLake, ['delta-rs', 'duckdb'])

  it("deletes other engines' removed files, change data and log, whatever the table's retention", async () => {
    const tableProperties = {
      'delta.logRetentionDuration': 'interval 90 days',
      'delta.deletedFileRetentionDuration': 'interval 90 days',
    }
    const lake = await peopleLake({ tableProperties, partitionBy: [{ type: 'identity', source: 'email' }] })
    await deltaRs(
      lake,
      `table.alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
DeltaTable(input).update({"id": "id + 100"}, predicate="email = '${ANN}'")
DeltaTable(input).optimize.compact()
DeltaTable(input).create_checkpoint()`,
    )
    expect(await tracesOf(lake)).toContainEqual(expect.stringContaining('_change_data'))
    expect(await eraseNow(lake)).toMatchObject({ remaining: [], datasets: [{ tables: [{ rows: 2 }] }] })
    expect(await tracesOf(lake)).toEqual([])
    expect(await idsIn(lake)).toEqual(othersOf(people(8)))
    await expectAudited(lake)
  })

  it('names a file that another engine has yet to commit', async () => {
    const lake = await peopleLake()
    await (await lake.table()).store.put('part-00000-foreign.parquet', [Buffer.from(ANN)])
    expect((await eraseNow(lake)).remaining).toMatchObject([{ reason: expect.stringContaining('part-00000-foreign') }])
  })

  it('changes nothing in an append-only table', async () => {
    const lake = await peopleLake({ tableProperties: { 'delta.appendOnly': 'true' } })
    const { version } = await lake.table()
    await expect(eraseNow(lake)).rejects.toMatchObject({
      name: 'NeedsAttentionError',
      message: expect.stringMatching(/2 matching rows remain/),
    })
    expect((await lake.table()).version).toBe(version)
  })

  it('reads its conditions from stdin, previews them, and prints no value', async () => {
    const lake = await peopleLake()
    // The command cannot reach a source in memory.
    lake.json.datasets[0].topics = []
    lake.file('sluice.json', lake.json)
    function run(words) {
      const { child, done } = start(lake, `erase --dataset events --where-file - ${words}`.trim())
      child.stdin.end(`\ufeff# request 12\r\n email = ${ANN} \r\nemail="nobody@x.org"\r\n\r\n`)
      return done
    }
    const [previewed, done] = [await run(''), await run('--yes')]
    expect(previewed).toMatchObject({
      status: 0,
      out: expect.stringMatching(/would erase 2 rows.*condition 2\..*topics/s),
    })
    expect(done).toMatchObject({ status: 0, out: expect.stringContaining('events: erased 2 rows in 2 files') })
    const refused = await start(lake, `erase --where ${ANN} --yes`).done
    expect(refused).toMatchObject({ status: 2, err: expect.stringContaining('must be FIELD=VALUE') })
    expect(JSON.stringify([previewed, done, refused])).not.toContain(TRACE)
  })

  it("waits for a running daemon's open batch", async () => {
    const lake = await peopleLake({ batch: { maxEvents: 4, maxAge: '1s' } })
    await startDaemon(lake)
    lake.send(people(1, 9).map(lake.writer(PERSON)))
    expect((await eraseNow(lake)).datasets).toMatchObject([{ unread: 0, tables: [{ rows: 3 }] }])
  })

  it('loses and keeps nothing beside a daemon and compactions', async () => {
    const lake = await peopleLake({ batch: { maxEvents: 4, maxAge: '100ms' } }, 40)
    const write = lake.writer(PERSON)
    const daemon = await startDaemon(lake)
    const later = []
    let isErased = false
    async function keepBusy() {
      while (!isErased) {
        later.push(100 + later.length)
        lake.send([write({ id: later.at(-1), email: 'new@x.org' })])
        await compact(lake.config(), { apply: true })
      }
    }
    const [report] = await Promise.all([eraseNow(lake).finally(() => (isErased = true)), keepBusy()])
    expect(report).toMatchObject({ remaining: [], datasets: [{ tables: [{ rows: 10 }] }] })
    await daemon.stop()
    await lake.catchUp()
    expect(await tracesOf(lake)).toEqual([])
    expect(await idsIn(lake)).toEqual([...othersOf(people(40)), ...later])
    await expectAudited(lake)
  })

  it('is finished by a second run, wherever the first was killed', { timeout: 300_000 }, async () => {
    const lake = await peopleLake({ name: '{record}', partitionBy: [{ type: 'identity', source: 'email' }] }, 3)
    lake.send([lake.writer(record('Person', { id: array('int'), email: 'string' }))({ id: [], email: ANN })])
    await lake.catchUp()
    await expectKillsSurvived(lake, async () => {
      const { datasets } = await expectAudited(lake)
      expect(datasets[0].partitions[0].epochs).toMatchObject([{ rows: 2, letters: 0, erased: 1, discarded: 1 }])
    })
  })
})
