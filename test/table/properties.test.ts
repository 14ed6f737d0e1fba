import { expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const ORDER = { type: 'record', name: 'Order', fields: [{ name: 'id', type: 'int' }] }
const READ = 'from deltalake import DeltaTable\nprint(json.dumps(DeltaTable(input).metadata().configuration))'

describeWithPython('tableProperties', () => {
  it.each([
    ['events', 'events'],
    ['{record}', 'Order'],
  ])('are set on the table of %s, and follow the config', async (name, table) => {
    const tableProperties = { 'delta.appendOnly': true, 'delta.logRetentionDuration': 'interval 60 days', tier: 1 }
    const defaults = { tableProperties: { team: 'shop', tier: 3 } }
    const lake = await createLake({ dataset: { name, tableProperties }, config: { defaults } })
    const order = lake.writer(ORDER)
    lake.send([order({ id: 1 })])
    await lake.catchUp()
    const first = { ...tableProperties, 'delta.appendOnly': 'true', tier: '1', team: 'shop' }
    expect(await runPython(READ, lake.path(table))).toMatchObject(first)

    lake.json.datasets[0].tableProperties = { tier: 'gold' }
    lake.send([order({ id: 2 })])
    await lake.catchUp()
    expect(await runPython(READ, lake.path(table))).toMatchObject({ ...first, tier: 'gold' })
    expect(await lake.rows({ table })).toHaveLength(2)
  })
})

it.each([
  ['sluice.key', 'none', "is one of Sluice's own"],
  ['Sluice.state', 'x', "is one of Sluice's own"],
  ['delta.enableDeletionVectors', true, 'Sluice cannot honour'],
  ['delta.setTransactionRetentionDuration', 'interval 1 day', 'Sluice cannot honour'],
  ['DELTA.columnMapping.mode', 'name', 'Sluice cannot honour'],
  ['delta.constraints.positive', 'id > 0', 'Sluice cannot honour'],
  ['delta.logRetentionDuration', '30d', 'must be seconds'],
  ['delta.appendOnly', 'yes', 'must be true or false'],
  [' delta.appendOnly', 'true', 'must be a name'],
  ['app.version', 1.1, 'must be a string'],
])('refuses the table property %s', (key, value, expected) => {
  const json = { store: { url: 'lake' }, datasets: [{ name: 'a', tableProperties: { [key]: value } }] }
  expect(() => parseConfig(json, '/')).toThrow(`datasets[0].tableProperties["${key}"]: ${expected}`)
})
