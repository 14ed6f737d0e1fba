import { expect, it } from 'vitest'
import { check } from '../../src/operations/check/check.ts'
import { double, land, pin, raw, rawWriter, record } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython } from '../support/python.ts'

const event = (fields) => record('Event', fields)
const byHour = (more = {}) => createLake({ dataset: { partitionBy: [{ type: 'hour', source: 'at', ...more }] } })
const warnings = (lake) => lake.logs.filter(({ level }) => level === 40).map(({ msg }) => msg)
const hours = ({ fields }) => fields.map(({ hour }) => hour)
const TEN = Date.UTC(2026, 2, 5, 10) / 1000

describeWithPython("a time partition's source", () => {
  it('counts in its unit', async () => {
    const ten = BigInt(TEN)
    const sources = [
      ['s', 'int', TEN - 1, TEN],
      ['s', 'double', double(TEN - 0.001), double(TEN)],
      ['ms', 'long', ten * 10n ** 3n - 1n, ten * 10n ** 3n],
      ['us', 'long', ten * 10n ** 6n - 1n, ten * 10n ** 6n],
      ['ns', 'long', ten * 10n ** 9n - 1n, ten * 10n ** 9n],
    ]
    const partitionBy = sources.map(([unit], at) => ({ type: 'hour', name: `h${at}`, source: `f${at}`, unit }))
    const lake = await createLake({ dataset: { partitionBy } })
    const schema = event(Object.fromEntries(sources.map(([, type], at) => [`f${at}`, type])))
    pin(lake, schema)
    const write = rawWriter(lake, schema)
    const { fields } = await land(
      lake,
      [2, 3].map((at) => write(...sources.map((source) => source[at]))),
    )
    expect(fields.map((row) => partitionBy.map(({ name }) => row[name]))).toEqual([Array(5).fill(9), Array(5).fill(10)])
    expect(warnings(lake)).toEqual([])
  })

  it('may name the default unit later, but no other', async () => {
    const lake = await byHour()
    const value = rawWriter(lake, event({ at: 'long' }))(TEN * 1000)
    await land(lake, [value])
    const recorded = '[{"name":"hour","source":"at","timeZone":"UTC","type":"hour"}]'
    expect((await lake.table()).properties['sluice.partitionBy']).toBe(recorded)
    lake.json.datasets[0].partitionBy[0].unit = 'ms'
    expect(hours(await land(lake, [value]))).toEqual([10, 10])
    lake.json.datasets[0].partitionBy[0].unit = 's'
    await expect(land(lake, [value])).rejects.toThrow(/was written with/)
  })

  it.each([
    [TEN, 'close to 1970'],
    [TEN * 1e6, 'centuries away'],
  ])('is warned of once if it holds %d', async (value, why) => {
    const lake = await byHour()
    const write = rawWriter(lake, event({ at: 'long' }))
    lake.send([write(value), write(value + 4e6)])
    await lake.catchUp()
    expect(warnings(lake)).toEqual([`partitionBy[0].source "at" has a time ${why}, so it may count in another unit`])
  })

  it('may be ISO text', async () => {
    const lake = await byHour({ timeZone: 'Asia/Shanghai' })
    const cases = Object.entries({
      '2026-03-05T10:59:59.999999999Z': 18,
      '2026-03-05T10:00:00+01:00[Europe/Paris]': 17,
      '2026-03-05 10:00:00-03': 21,
      '2026-03-05T10:00+0530': 12,
      '2026-03-05T10:00:00': 10,
      '2026-03-05': 0,
      '2026-02-30T10:00:00Z': null,
      'March 5, 2026': null,
      '': null,
    })
    const write = rawWriter(lake, event({ at: 'string' }))
    expect(
      hours(
        await land(
          lake,
          cases.map(([text]) => write(text)),
        ),
      ),
    ).toEqual(cases.map(([, hour]) => hour))
    expect(warnings(lake)).toEqual([expect.stringContaining('"at" has text that is no ISO time')])
  })

  it('is refused if it cannot be a time', async () => {
    const lake = await byHour()
    await expect(land(lake, [rawWriter(lake, event({ at: 'boolean' }))(raw(1))])).rejects.toThrow(
      /a boolean, not a date/,
    )
  })

  it('is warned of when a schema lacks it, but not when it is null', async () => {
    const lake = await byHour()
    const v1 = rawWriter(lake, event({ id: 'long', at: ['null', 'long'] }))
    await land(lake, [v1(1, 1, TEN * 1000), v1(2, 0), null])
    expect(warnings(lake)).toEqual([])
    const v2 = rawWriter(lake, event({ id: 'long' }))
    expect((await check(lake.config())).datasets[0].notes).toEqual([expect.stringContaining('lacks "at"')])
    expect(hours(await land(lake, [v2(3), v2(4)]))).toEqual([10, null, null, null, null])
    expect(warnings(lake)).toEqual([expect.stringContaining(`"at" is not in a writer's schema`)])
  })
})
