import { expect, it } from 'vitest'
import { recLake, record } from '../sink/helpers.ts'
import { createLake } from '../support/lake.ts'
import { ageLog, expectRefusal, liveBeside, logFiles } from '../table/beside.ts'
import { withDeletes } from '../table/deletes.ts'
import { deleteInTurns } from './deletes.ts'
import { deltaAt, useSpark } from './spark.ts'

const spark = useSpark()
const alter = (lake, change) => spark(`alter table ${deltaAt(lake.path())} ${change}`)
const set = (property, value) => `set tblproperties ('delta.${property}' = '${value}')`

it('Sluice keeps its offsets and letters through all maintenance, with checkpoints in parts', async () => {
  await spark('set spark.databricks.delta.checkpoint.partSize = 5')
  await spark('set spark.databricks.delta.retentionDurationCheck.enabled = false')
  await liveBeside((lake) => {
    const table = deltaAt(lake.path())
    return {
      optimize: () => spark(`optimize ${table}`),
      vacuum: () => spark(`vacuum ${table} retain 0 hours`),
      async cleanLog() {
        await alter(lake, set('checkpointInterval', 1))
        // Spark deletes only what comes before a checkpoint that has itself expired.
        ageLog(lake)
        await alter(lake, set('checkpointInterval', 1))
        expect(logFiles(lake)).toContainEqual(expect.stringMatching(/\.checkpoint\.0+2\.\d+\.parquet$/))
      },
      addColumn: (name) => alter(lake, `add columns (${name} string)`),
      deleteWhere: (condition) => spark(`delete from ${table} where ${condition}`),
      rows: () => spark(`select * from ${table}`),
    }
  })
})

it.each([
  ['delta.columnMapping.mode', set('columnMapping.mode', 'name')],
  ['inCommitTimestamp', set('enableInCommitTimestamps', true)],
  ['v2Checkpoint', set('checkpointPolicy', 'v2')],
  ['clustering', 'cluster by (id)'],
])('Sluice refuses %s', (name, change) => expectRefusal((lake) => alter(lake, change), name))

it("Spark and Sluice read and add to each other's deletion vectors", async () => {
  await spark('set spark.databricks.delta.retentionDurationCheck.enabled = false')
  const lake = withDeletes(await createLake({ dataset: { maintenance: false } }))
  const table = deltaAt(lake.path())
  await deleteInTurns(lake, {
    run: (statement) => spark(statement.replace('$table', table)),
    async maintain() {
      // It writes a checkpoint of its own, from Sluice's.
      await alter(lake, set('checkpointInterval', 1))
      await spark(`vacuum ${table} retain 0 hours`)
    },
    applyDeletes: () => spark(`reorg table ${table} apply (purge)`),
  })
})

it("Sluice's rows are in the change data feed", async () => {
  const lake = await recLake()
  lake.send(lake.good('a'))
  await lake.catchUp()
  await alter(lake, set('enableChangeDataFeed', true))
  lake.send(lake.good('b'))
  await lake.catchUp()
  const changes = await spark(`select id, _change_type from table_changes_by_path('${lake.path()}', 1)`)
  expect(changes).toEqual([{ id: 'b', _change_type: 'insert' }])
})

it('reads a column that Sluice has promoted under typeWidening, and drops the feature', async () => {
  const lake = await recLake()
  const write = (items) => lake.writer(record('rec', { name: 'prices', type: { type: 'array', items } }))
  lake.send([write('float')({ prices: [0.5] })])
  await lake.catchUp()
  await alter(lake, set('enableTypeWidening', true))
  lake.send([write('double')({ prices: [19.99] })])
  await lake.catchUp()
  expect(await spark(`select prices from delta.\`${lake.path()}\` order by _offset`)).toEqual([
    { prices: [0.5] },
    { prices: [19.99] },
  ])
  await alter(lake, 'drop feature typeWidening')
  expect((await lake.rows({ reader: 'duckdb' })).map(({ prices }) => prices)).toEqual([[0.5], [19.99]])
})
