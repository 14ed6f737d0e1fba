import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished, vi } from 'vitest'
import { array, rawWriter, record } from '../formats/avro/helpers.ts'
import { folderWith } from '../support/folder-with.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { describeWithSmallDisk, smallDisk } from '../support/small-disk.ts'

const [TENANTS, EVENTS] = [40, 60_000]
const FIELDS = { tenant: 'string', n: ['null', 'long'], text: 'string', tags: array('string') }

/** The buffer fills several times in the one batch. */
async function lakeOfTenants(temporaryFolder) {
  const partitionBy = [{ type: 'identity', source: 'tenant', name: 'p' }]
  const lake = await createLake({
    config: { bufferMemory: '16MiB' },
    dataset: { partitionBy, batch: { maxAge: '1h' } },
  })
  vi.stubEnv('TMPDIR', temporaryFolder)
  onTestFinished(() => void vi.unstubAllEnvs())
  return lake
}

const partsOf = (at) => [
  `t${at % TENANTS}`,
  ...(at % 3 ? [1, at] : [0]),
  `${at}`.padStart(200, 'x'),
  ...(at % 2 ? [2, `a${at % 7}`, `b${at}`, 0] : [0]),
]
const eventsOf = (write, from, to, ...more) =>
  Array.from({ length: to - from }, (_, at) => write(...partsOf(from + at), ...more))

/** How many rows DuckDB finds, how many distinct ones, and how many have the values of their offsets. */
async function countRows(lake, condition = 'true') {
  vi.unstubAllEnvs()
  const isRight = `p = 't' || (_offset % ${TENANTS}) and tenant = p and text = lpad(_offset::varchar, 200, 'x')
    and n is not distinct from (case when _offset % 3 > 0 then _offset end)
    and tags = (case when _offset % 2 > 0 then ['a' || (_offset % 7), 'b' || _offset] else [] end) and ${condition}`
  const sql = `select count(*), count(distinct _offset), count(*) filter (${isRight}) from delta_scan(?)`
  const script = 'from readers import *\nprint(json.dumps(connect_duckdb().execute(input[0], [input[1]]).fetchone()))'
  return runPython(script, [sql, lake.path()])
}

const warningsOf = (lake) => lake.logs.filter(({ msg }) => msg.includes('cannot spill'))

describeWithPython('a table with many partitions', () => {
  it('gets one file for each in a batch, and leaves nothing on local disk', async () => {
    const folder = folderWith()
    const lake = await lakeOfTenants(folder)
    lake.send(eventsOf(rawWriter(lake, record('Event', FIELDS)), 0, EVENTS))
    await lake.catchUp()
    expect((await lake.table()).files.size).toBe(TENANTS)
    expect([readdirSync(folder), warningsOf(lake)]).toEqual([[], []])
    expect(await countRows(lake)).toEqual([EVENTS, EVENTS, EVENTS])
  })

  it('gets one file for each also when it shares the memory with another such table', async () => {
    const lake = await lakeOfTenants(folderWith())
    lake.json.datasets.push({ ...lake.json.datasets[0], name: 'others', topics: ['others'] })
    const events = eventsOf(rawWriter(lake, record('Event', FIELDS)), 0, EVENTS)
    lake.send(events)
    lake.source.createTopic('others')[0].append(events.map((value) => ({ value })))
    await lake.catchUp()
    expect([(await lake.table()).files.size, (await lake.table('others')).files.size]).toEqual([TENANTS, TENANTS])
    expect(await countRows(lake)).toEqual([EVENTS, EVENTS, EVENTS])
  })

  it('keeps the rows that wait on disk when it gains a column', async () => {
    const lake = await lakeOfTenants(folderWith())
    lake.send(eventsOf(rawWriter(lake, record('Event', FIELDS)), 0, EVENTS / 2))
    lake.send(eventsOf(rawWriter(lake, record('Event', { ...FIELDS, more: 'int' })), EVENTS / 2, EVENTS, 5))
    await lake.catchUp()
    expect((await lake.table()).files.size).toBe(2 * TENANTS)
    const hasMore = `more is not distinct from (case when _offset >= ${EVENTS / 2} then 5 end)`
    expect(await countRows(lake, hasMore)).toEqual([EVENTS, EVENTS, EVENTS])
  })

  it('gets all rows, and the log says why, where there is no folder to spill to', async () => {
    const lake = await lakeOfTenants(join(folderWith(), 'missing'))
    lake.send(eventsOf(rawWriter(lake, record('Event', FIELDS)), 0, EVENTS))
    await lake.catchUp()
    expect(warningsOf(lake)[0].error).toContain('ENOENT')
    expect(await countRows(lake)).toEqual([EVENTS, EVENTS, EVENTS])
  })

  describeWithSmallDisk('on a small disk', () => {
    it('gets all rows when the disk that it spills to fills up', async () => {
      const folder = folderWith()
      smallDisk(folder, 5 << 20)
      const lake = await lakeOfTenants(folder)
      lake.send(eventsOf(rawWriter(lake, record('Event', FIELDS)), 0, EVENTS))
      await lake.catchUp()
      expect(warningsOf(lake)[0].error).toContain('ENOSPC')
      expect(await countRows(lake)).toEqual([EVENTS, EVENTS, EVENTS])
    })
  })
})
