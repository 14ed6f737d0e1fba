import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished, vi } from 'vitest'
import {
  array,
  decimal,
  double,
  land,
  logical,
  pin,
  raw,
  rawWriter,
  record,
  unscaled,
} from '../formats/avro/helpers.ts'
import { ODD_VALUES } from '../support/every-type.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const TIME_PARTS = ['year', 'month', 'day', 'hour', 'minute', 'date']

describeWithPython('time partitions', () => {
  it("agree with Python's calendar in each zone and unit, whatever the host's zone", async () => {
    vi.stubEnv('TZ', 'Pacific/Kiritimati')
    onTestFinished(() => vi.unstubAllEnvs())
    const zones = ['UTC', 'Asia/Shanghai', 'America/New_York', 'Asia/Kathmandu', 'Australia/Lord_Howe']
    const millis = [
      '2026-03-01T04:54Z',
      '2026-11-01T05:30Z',
      '2026-11-01T06:30Z',
      '2026-03-08T07:00Z',
      '2026-04-04T15:00Z',
      '1970-01-01T00:00Z',
      '2024-03-01T00:00Z',
    ]
      .map(Date.parse)
      .flatMap((time) => [time, time - 1])
    const sources = ['ms', 'inner.micros', 'nanos', 'plain', '_timestamp']
    const partitionBy = zones.flatMap((timeZone, at) =>
      TIME_PARTS.map((type) => ({ type, name: `${type}${at}`, source: sources[at], ...(at > 0 && { timeZone }) })),
    )
    const lake = await createLake({ dataset: { partitionBy } })
    const time = (unit) => logical('long', `timestamp-${unit}`)
    const event = rawWriter(
      lake,
      record('Event', {
        ms: time('millis'),
        inner: record('Inner', { micros: time('micros') }),
        nanos: time('nanos'),
        plain: 'long',
      }),
    )
    const { rows } = await land(
      lake,
      millis.map((ms) => ({
        timestamp: ms,
        value: event(ms, ms * 1000 + 999, BigInt(ms) * 1_000_000n + 999_999n, ms),
      })),
    )

    const wanted = await runPython(
      `from datetime import *
from zoneinfo import ZoneInfo
def parts(ms, at, zone):
    time = datetime.fromtimestamp(ms // 1000, ZoneInfo(zone))
    days = (time.date() - date(1970, 1, 1)).days
    return [(f'{part}{at}', days if part == 'date' else getattr(time, part)) for part in input['parts']]
print(json.dumps([dict(pair for zone in enumerate(input['zones']) for pair in parts(ms, *zone)) for ms in input['millis']]))`,
      { zones, millis, parts: TIME_PARTS },
    )
    expect(rows).toMatchObject(wanted)
    expect([rows[0].hour0, rows[0].hour1, rows[2].hour2, rows[4].hour2]).toEqual([4, 12, 1, 1])
  })

  it('take dates and local times as they are, and put nulls and far years in the null partition', async () => {
    const partitionBy = [
      { type: 'day', source: 'on' },
      { type: 'hour', source: 'local' },
    ].map((spec) => ({ ...spec, timeZone: 'America/New_York' }))
    const lake = await createLake({ dataset: { partitionBy } })
    const event = rawWriter(
      lake,
      record('Event', { on: ['null', logical('int', 'date')], local: logical('long', 'local-timestamp-micros') }),
    )
    const { rows } = await land(lake, [
      event(1, 1, 3_600_000_000),
      event(0, 2n ** 63n - 1n),
      event(1, -(2 ** 31), -1),
      null,
    ])
    expect(rows.map(({ day, hour }) => [day, hour])).toEqual([
      [2, 1],
      [null, null],
      [null, 23],
      [null, null],
    ])
  })
})

describeWithPython('identity and hash partitions', () => {
  it('let each odd value read back as written, from a file inside the table', async () => {
    const values = ODD_VALUES
    const lake = await createLake({ dataset: { partitionBy: [{ type: 'identity', source: 'v', name: 'p' }] } })
    const event = rawWriter(lake, record('Event', { v: ['null', 'string'] }))
    await land(
      lake,
      values.map((value) => (value === null ? event(0) : event(1, value))),
    )
    for (const reader of ['delta-rs', 'duckdb']) {
      const rows = await lake.rows({ reader })
      expect(
        rows.map(({ v, p }) => [v, p]),
        reader,
      ).toEqual(values.map((value) => [value, value || null]))
    }
    for (const { path } of (await lake.table()).files.values()) {
      expect(decodeURIComponent(path)).toMatch(/^p=[^/]+\/part-[^/]+$/)
      expect(existsSync(join(lake.path(), decodeURIComponent(path)))).toBe(true)
    }
  })

  it('spell each type of value exactly', async () => {
    const cases = [
      ['long', -(2n ** 63n), String(-(2n ** 63n))],
      ['boolean', raw(1), true],
      ['double', double(0.1), '0.1'],
      ['bytes', 'hi', '6869'],
      [logical('int', 'date'), -1, -1],
      [logical('long', 'timestamp-micros'), -1, '1969-12-31T23:59:59.999999Z'],
      [decimal(9, 2), unscaled(-5n), '-0.05'],
      [decimal(38, 1), unscaled(-(10n ** 30n)), `-1${'0'.repeat(29)}.0`],
    ]
    const lake = await createLake({
      dataset: { partitionBy: cases.map((_, at) => ({ type: 'identity', source: `f${at}` })) },
    })
    const event = rawWriter(lake, record('Event', Object.fromEntries(cases.map(([type], at) => [`f${at}`, type]))))
    const { rows } = await land(lake, [event(...cases.map(([, value]) => value))])
    expect(cases.map((_, at) => rows[0][`f${at}_copy`])).toEqual(cases.map(([, , text]) => text))
  })

  it("choose the buckets of Iceberg's specification", async () => {
    const buckets = 2 ** 31 - 1
    const lake = await createLake({
      dataset: { partitionBy: ['n', 's', '_key'].map((source) => ({ type: 'hash', source, buckets })) },
    })
    const schema = record('Event', { n: 'int', s: 'string' })
    pin(lake, schema)
    const { rows } = await land(lake, [{ key: raw(0, 1, 2, 3), value: rawWriter(lake, schema)(34, 'iceberg') }])
    expect(rows).toMatchObject([{ n_hash: 2017239379, s_hash: 1210000089, key_hash: -188683207 & 0x7fffffff }])
  })

  it.each([
    [{ type: 'identity', source: 'tags' }, /"tags", but it is an array, not a single value/],
    [{ type: 'identity', source: 'nmae' }, /"nmae", but the schema has no such field/],
  ])('refuse a source that cannot serve: %j', async (spec, message) => {
    const lake = await createLake({ dataset: { partitionBy: [spec] } })
    pin(lake, record('Event', { name: 'string', tags: array('string') }))
    await expect(lake.catchUp()).rejects.toThrow(message)
  })
})
