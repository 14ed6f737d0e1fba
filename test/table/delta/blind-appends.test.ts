import { expect, it } from 'vitest'
import { MemoryStore } from '../../../src/store/memory.ts'
import { raiseHorizon } from '../../../src/table/horizon.ts'
import { deltaRs } from '../../operations/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { smallLake } from '../../tasks/helpers.ts'
import { append, commitActions, open } from '../helpers.ts'

it('calls only an append blind', async () => {
  const table = await open(new MemoryStore())
  await append(table)
  await append(table, { remove: [...table.files.keys()] })
  await append(table, { remove: [...table.files.keys()], dataChange: false, operation: 'OPTIMIZE' })
  await raiseHorizon(table, 1)
  const commits = await Promise.all([0, 1, 2, 3].map((version) => commitActions(table.store, version)))
  expect(commits.map(([{ commitInfo }]) => commitInfo.isBlindAppend)).toEqual([true, false, false, false])
})

describeWithPython('beside an append', () => {
  it("delta-rs's DELETE under WriteSerializable lands", async () => {
    const lake = await smallLake()
    // delta-rs takes the name with a capital for its default, Serializable.
    await deltaRs(lake, "table.alter.set_table_properties({'delta.isolationLevel': 'writeSerializable'})")
    const { version } = await lake.table()
    lake.send(lake.good('new'))
    await lake.catchUp()
    await deltaRs(lake, `DeltaTable(input, version=${version}).delete("id >= 'good2'")`)
    expect(await lake.ids()).toEqual(['good0', 'good1', 'new'])
  })
})
