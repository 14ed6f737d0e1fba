import { expect, it } from 'vitest'
import { setOffsets } from '../../../src/operations/offsets/set-offsets.ts'
import { commitPath } from '../../../src/table/delta/log-files.ts'
import { deltaRs, sluice } from '../../operations/helpers.ts'
import { dlqLake } from '../../operations/letters/helpers.ts'
import { BAD, eventually } from '../../sink/helpers.ts'
import { notesFile } from '../../sources/files/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { alter, asEarlyCommits } from '../helpers.ts'
import { expectParked, runRemedy } from '../parked.ts'

const RETENTION = 'delta.setTransactionRetentionDuration'
const LOST = 'has lost marks'

/** Makes the marks of all commits so far two days old. */
async function ageMarks(lake) {
  const { store, version: latest } = await lake.table()
  for (let version = 0; version <= latest; version++) {
    const text = String(await store.get(commitPath(version)))
    const aged = text.replaceAll(/"lastUpdated":(\d+)/g, (_, time) => `"lastUpdated":${time - 2 * 86_400_000}`)
    await store.put(commitPath(version), [Buffer.from(aged)])
  }
}

/** Sets the property, has delta-rs write a checkpoint, and unsets it. */
async function expireMarks(lake, interval = 'interval 1 day') {
  await deltaRs(
    lake,
    `table.alter.set_table_properties({'${RETENTION}': '${interval}'})\nDeltaTable(input).create_checkpoint()`,
  )
  await alter(await lake.table(), { properties: { [RETENTION]: undefined } })
}

/** Partition 0 has been idle for two days, and partition 1 has not. */
async function idleLake() {
  const lake = await dlqLake({ partitions: 2, dataset: { batch: { maxAge: '5ms' } } })
  lake.send([...lake.good('idle'), BAD], 0)
  await lake.catchUp()
  await ageMarks(lake)
  lake.send(lake.good('busy'), 1)
  await lake.catchUp()
  return lake
}

describeWithPython('marks that a checkpoint has left out', () => {
  it.each(['some', 'all'])('park the table when %s are gone, until a repair brings them back', async (which) => {
    const lake = await idleLake()
    if (which === 'all') await ageMarks(lake)
    await expireMarks(lake)
    // The next checkpoint no longer has the property.
    await deltaRs(lake, 'table.create_checkpoint()')
    const remedy = await expectParked(lake, LOST)
    await expect(lake.catchUp()).rejects.toThrow()
    expect((await lake.dlq('purge --topic events --yes')).status).toBe(3)

    expect((await sluice(lake, 'repair')).out).toContain('would put back')
    expect((await lake.table()).isDamaged).toBe(true)
    expect(await runRemedy(remedy)).toMatch(/^events: put back \d+ marks/)
    lake.send(lake.good('new'), 0)
    await lake.catchUp()
    expect((await lake.rows()).map(({ id }) => id)).toEqual(['idle', 'new', 'busy'])
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 1 })
    expect((await sluice(lake, 'repair --yes')).out).toBe('No log has lost anything\n')
  })

  it('are noticed in a table from before marks were counted', async () => {
    const lake = await idleLake()
    await asEarlyCommits(await lake.table())
    await expireMarks(lake)
    await deltaRs(lake, 'table.create_checkpoint()')
    await runRemedy(await expectParked(lake, LOST))
    expect(await lake.audit()).toMatchObject({ rows: 2, letters: 1 })
  })

  it('keep an ingested file from landing twice', async () => {
    const lake = await dlqLake()
    const [old, recent] = [lake.file('old.avro', notesFile(0, 3)), lake.file('recent.avro', notesFile(3, 5))]
    await sluice(lake, `ingest ${old}`)
    await ageMarks(lake)
    await sluice(lake, `ingest ${recent}`)
    await expireMarks(lake)
    expect(await sluice(lake, `ingest ${old}`)).toMatchObject({ status: 3, err: expect.stringContaining(LOST) })
    await runRemedy(await expectParked(lake, LOST))
    expect((await sluice(lake, `ingest ${old}`)).status).toBe(0)
    expect(await lake.rows()).toHaveLength(5)
  })

  it('park a daemon that still remembers them, which goes on after the repair', async () => {
    const lake = await idleLake()
    lake.start()
    lake.send(lake.good('before'), 1)
    await eventually(async () => expect(await lake.ids()).toContain('before'))
    await expireMarks(lake)
    lake.send(lake.good('after'), 1)
    await eventually(() => expect(JSON.stringify(lake.logs)).toContain(LOST))
    await runRemedy(await expectParked(lake, LOST))
    await eventually(async () => expect(await lake.ids()).toEqual(['after', 'before', 'busy', 'idle']))
  })

  it('do not park a table of which none had expired', async () => {
    const lake = await idleLake()
    await expireMarks(lake, 'interval 30 days')
    lake.send(lake.good('new'), 0)
    await lake.catchUp()
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 1 })
  })

  it('stay parked once the log that held them is cleaned up, until it is put back', async () => {
    const lake = await idleLake()
    await expireMarks(lake)
    const { store } = await lake.table()
    const first = await store.get(commitPath(0))
    await store.delete(commitPath(0))
    expect(await sluice(lake, 'repair --yes')).toMatchObject({ status: 3, err: expect.stringContaining('backup') })
    await sluice(lake, 'audit --accept-missing --yes')
    const remedy = await expectParked(lake, LOST)
    await store.put(commitPath(0), [first])
    await runRemedy(remedy)
    expect(await lake.audit()).toMatchObject({ rows: 2, letters: 1 })
  })

  it('that no log holds leave rows that a new dataset can take over', async () => {
    const lake = await idleLake()
    await expireMarks(lake)
    await deltaRs(lake, "write_deltalake(input + '2', table.to_pyarrow_table())")
    lake.json.datasets[0].name = 'events2'
    await setOffsets(lake.config(), { broker: lake.source, to: 'latest', apply: true })
    lake.send(lake.good('new'), 0)
    await lake.catchUp()
    expect(await lake.ids('events2')).toEqual(['busy', 'idle', 'new'])
    await lake.audit()
  })
})
