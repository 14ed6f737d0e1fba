import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'
import { Layout } from '../../../src/formats/layout.ts'
import { SchemaCache } from '../../../src/formats/schema-cache.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { record } from './helpers.ts'

/** What a container is given beside `bufferMemory`. */
const PROGRAM_MIB = 200

async function peakMiB(lake, events, bytesInEach) {
  const args = ['test/support/land-measured.mjs', lake.folder, JSON.stringify(lake.json), events, bytesInEach]
  return Number((await promisify(execFile)(process.execPath, args.map(String))).stdout)
}

const query = (lake, sql) =>
  runPython('from readers import *\nprint(json.dumps(connect_duckdb().execute(input[0], [input[1]]).fetchall()))', [
    sql,
    lake.path(),
  ])

describeWithPython('the memory of a process', () => {
  it('stays within the bound when each of 1,000 events has a new field, and they share files', async () => {
    const lake = await createLake({ config: { bufferMemory: '64MiB' }, dataset: { batch: { maxAge: '1h' } } })
    for (let at = 0; at < 1000; at++) lake.registry.register('events-value', record('Event', { [`f${at}`]: 'string' }))
    expect(await peakMiB(lake, 1000, 0)).toBeLessThan(64 + PROGRAM_MIB)
    expect((await lake.table()).files.size).toBe(1)
    const sql = 'select _offset, f0, f500, f999 from delta_scan(?) where coalesce(f0, f500, f999) is not null'
    expect(await query(lake, sql)).toEqual([
      [0, '', null, null],
      [500, null, '', null],
      [999, null, null, ''],
    ])
  })

  it('stays within the bound for eight events of 60 MiB', { timeout: 120_000 }, async () => {
    const lake = await createLake()
    lake.registry.register('events-value', record('Event', { blob: 'bytes' }))
    // It takes about 396 MiB. One more copy of an event must fail, and might just fit the bound itself.
    expect(await peakMiB(lake, 8, 60 << 20)).toBeLessThan(256 + PROGRAM_MIB - 30)
    const sql = 'select octet_length(blob) from delta_scan(?) where _offset = 7'
    expect(await query(lake, sql)).toEqual([[60 << 20]])
  })
})

it('keeps the decoders of 1,001 schemas that come in turn', () => {
  const cache = new SchemaCache()
  const writerOf = (at) => cache.literal(JSON.stringify(record('Event', { id: 'long' }, { doc: `${at}` })))
  const layout = Layout.open(null, { key: 'none', headers: false, partitionBy: [] }).compile(writerOf(0), 'value')
  const round = () => Array.from({ length: 1001 }, (_, at) => layout.compile(writerOf(at), 'value'))
  const first = round()
  expect(round().filter((program, at) => program !== first[at])).toHaveLength(0)
})
