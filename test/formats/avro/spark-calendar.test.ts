import { expect, it } from 'vitest'
import { ingest, replayLetters } from '../../../src/index.ts'
import { block, header } from '../../sources/files/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, body, logical, pin, record } from './helpers.ts'

const DAY = 86_400_000
const date = logical('int', 'date')
const LEGACY = { 'org.apache.spark.version': '3.5.1', 'org.apache.spark.legacyDateTime': '' }
const inZone = (zone) => ({ ...LEGACY, 'org.apache.spark.timeZone': zone })
const dayOf = (text) => Date.parse(text) / DAY

function ingestFile(lake, fields, more, records) {
  const bytes = Buffer.concat([header({ schema: record('Row', fields), more }), block(records)])
  return ingest(lake.config(), { paths: [lake.file('spark.avro', bytes)] })
}

describeWithPython("a file in Spark's legacy calendar", () => {
  const dates = {
    '0001-01-01': -719_164,
    '1000-01-01': -354_280,
    '1000-02-28': -354_222,
    '1000-03-01': -354_220,
    '1582-10-04': -141_428,
    '1582-10-15': -141_427,
    '2026-01-01': 20_454,
  }

  it.each([
    ['says so', LEGACY, Object.keys(dates).map(dayOf)],
    ['is from Spark 2', { 'org.apache.spark.version': '2.4.8' }, Object.keys(dates).map(dayOf)],
    ['is not one', { 'org.apache.spark.version': '3.0.0' }, Object.values(dates)],
  ])('lands the dates that Spark would read, if it %s', async (_, more, days) => {
    const lake = await createLake()
    await ingestFile(lake, { days: array(['null', date]) }, more, [
      body(7, ...Object.values(dates).flatMap((day) => [1, day]), 0),
    ])
    expect(await lake.rows()).toMatchObject([{ days }])
  })

  it('lands timestamps in UTC likewise, and local ones as they are', async () => {
    const lake = await createLake()
    const units = ['timestamp-millis', 'timestamp-micros', 'local-timestamp-millis']
    const written = -354_280 * DAY + 1
    await ingestFile(lake, Object.fromEntries(units.map((unit) => [unit, logical('long', unit)])), inZone('Etc/UTC'), [
      body(written, BigInt(written) * 1000n, written),
    ])
    const [row] = await lake.rows()
    const meant = Date.parse('1000-01-01T00:00:00.001Z')
    expect(units.map((unit) => row[unit])).toEqual([meant, meant, written].map((millis) => `${millis}000`))
  })

  it.each([inZone('Europe/Paris'), LEGACY])('refuses timestamps before 1900 from another zone: %j', async (more) => {
    const lake = await createLake()
    const edge = Date.UTC(1900, 0)
    await ingestFile(lake, { at: logical('long', 'timestamp-millis') }, more, [body(edge - 1), body(edge)])
    expect(await lake.rows()).toMatchObject([{ at: `${edge}000` }])
    expect(await lake.letters()).toMatchObject([
      { cause: { path: 'at', message: expect.stringContaining('org.apache.spark.legacyDateTime') } },
    ])
  })

  it('is still known for one when its letter is replayed', async () => {
    const lake = await createLake()
    pin(lake, record('Row', { day: date }))
    await ingestFile(lake, { day: date, more: 'int' }, LEGACY, [body(-354_280, 0)])
    pin(lake, record('Row', { day: date, more: 'int' }))
    await replayLetters(lake.config(), { apply: true })
    expect(await lake.rows()).toMatchObject([{ day: dayOf('1000-01-01') }])
  })
})
