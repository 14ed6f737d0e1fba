import { expect, it } from 'vitest'
import { MAX_COLUMN_DEPTH } from '../../src/engine/limits.ts'
import { rawWriter, record } from '../formats/avro/helpers.ts'
import { byOffset, landEveryType, ODD_VALUES } from '../support/every-type.ts'
import { createLake } from '../support/lake.ts'
import { manualLake } from '../table/manual.ts'
import { compact } from '../tasks/compact/helpers.ts'
import { deltaAt, useSpark } from './spark.ts'

const spark = useSpark()

it('Spark reads a table of every type with odd partition values, whole and filtered', async () => {
  const { lake, rows } = await landEveryType()
  const conditions = [
    ...ODD_VALUES.filter(Boolean).map(
      (value) => `odd_copy = decode(X'${Buffer.from(value).toString('hex')}', 'UTF-8')`,
    ),
    'odd_copy is null',
    "date_2 < date '1970-01-01' and date = date '1970-01-01'",
    'long = 9223372036854775807',
    "double = double('NaN')",
    'float = 0',
    "string > '日'",
    "bytes > X'80'",
    'decimal38 < -1000',
    "timestamp_micros > timestamp '2000-01-01'",
    "local_timestamp_millis < timestamp_ntz '1970-01-01'",
    'either.long is not null',
  ]
  const table = deltaAt(lake.path())
  const whole = await spark(`select * from ${table}`)
  // As a column, a condition skips nothing.
  const truths = await spark(`select _offset, array(${conditions}) as holds from ${table}`)
  expect(rows).toHaveLength(100)
  expect(byOffset(whole)).toEqual(rows)
  for (const [at, condition] of conditions.entries()) {
    const wanted = byOffset(truths).flatMap(({ _offset, holds }) => (holds[at] ? [{ _offset }] : []))
    expect(wanted, condition).not.toEqual([])
    expect(byOffset(await spark(`select _offset from ${table} where ${condition}`)), condition).toEqual(wanted)
  }
})

it('Spark reads the deepest columns, and map values that gained a field', async () => {
  const lake = await createLake()
  const deep = Array.from({ length: MAX_COLUMN_DEPTH }).reduce((a, _, at) => record(`R${at}`, { a }), 'string')
  const version = (fields) =>
    rawWriter(lake, record('Event', { deep, m: { type: 'map', values: record('V', fields) } }))
  lake.send([
    version({ a: 'string' })('x', 1, 'k', 'a', 0),
    version({ a: 'string', b: 'string' })('y', 1, 'k', 'a', 'b', 0),
  ])
  await lake.catchUp()
  const rows = await spark(
    `select deep${'.a'.repeat(MAX_COLUMN_DEPTH)} as core, m['k'] as v from ${deltaAt(lake.path())} order by _offset`,
  )
  expect(rows).toEqual([
    { core: 'x', v: { a: 'a', b: null } },
    { core: 'y', v: { a: 'a', b: 'b' } },
  ])
})

it("Sluice merges Spark's files of every type with its own, and Spark reads the same rows", async () => {
  const { lake } = await landEveryType({ partitionBy: [] })
  const table = deltaAt(lake.path())
  for (const type of ['INT96', 'TIMESTAMP_MICROS']) {
    await spark(`set spark.sql.parquet.outputTimestampType = ${type}`)
    await spark(`insert into ${table} select * from ${table} version as of 0`)
  }
  const read = async () => byOffset(await spark(`select * from ${table}`))
  const before = await read()
  expect(await compact(await lake.table())).toMatchObject({ removedFiles: 3, addedFiles: 1, leftAlone: [] })
  expect(await read()).toEqual(before)
})

it("the manual's Spark query runs", async () => {
  const { example, expected } = await manualLake()
  expect(await spark(example('Spark'))).toEqual(expected)
})
