import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { checkReport, sluice } from '../formats/registry/helpers.ts'
import { ID, recLake, record } from '../sink/helpers.ts'

describe('sluice check, with a registry that guards each subject', () => {
  async function reportWith(mayRead, listsSubjects = true) {
    const lake = await recLake()
    lake.registry.register('Order', '"int"')
    lake.registry.behaviour.mayRead = mayRead
    if (!listsSubjects) lake.registry.intercept(({ path }) => (path === '/subjects' ? { status: 403 } : undefined))
    return checkReport(lake)
  }

  it.each([true, false])("passes with a right to the topic's subject alone (lists subjects: %s)", async (lists) => {
    const { status, datasets } = await reportWith((subject) => subject === 'events-value', lists)
    expect([status, datasets[0].tables[0].columns[0].name]).toEqual([0, 'id'])
  })

  it("passes with a right to a record's subject, and says what it could not try", async () => {
    const { status, datasets } = await reportWith((subject) => subject === 'Order')
    expect([status, datasets[0].notes]).toEqual([0, [expect.stringContaining('no event to try')]])
  })

  it.each([true, false])('fails with no right at all (lists subjects: %s)', async (lists) => {
    const { status, services } = await reportWith(() => false, lists)
    expect([status, services[0].problem]).toEqual([1, expect.stringContaining('HTTP 403')])
  })

  it('fails once the right to what the table has landed is revoked', async () => {
    const lake = await recLake()
    lake.registry.register('Order', '"int"')
    lake.send(lake.good('a'))
    await lake.catchUp()
    lake.registry.behaviour.mayRead = (subject) => subject === 'Order'
    expect(await checkReport(lake)).toMatchObject({
      status: 1,
      datasets: [{ problems: [expect.stringContaining('HTTP 403')] }],
    })
  })
})

describe('sluice check, with tables that exist', () => {
  async function landedLake(name) {
    const lake = await recLake({ dataset: { name } })
    lake.send(lake.good('a'))
    await lake.catchUp()
    return lake
  }
  function commit(lake, table, action) {
    const log = join(lake.path(table), '_delta_log')
    const version = readdirSync(log).filter((name) => /^\d+\.json$/.test(name)).length
    writeFileSync(join(log, `${`${version}`.padStart(20, '0')}.json`), `${JSON.stringify(action)}\n`)
  }
  const UNREADABLE = { minReaderVersion: 3, minWriterVersion: 7, readerFeatures: ['novel'], writerFeatures: ['novel'] }
  const UNWRITABLE = { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ['novel'] }
  const problemsOf = ({ problems, tables }) => [...problems, ...tables.flatMap((table) => table.problems)]

  it.each([
    ['read', 'events', 'events', UNREADABLE],
    ['write', 'events', 'events', UNWRITABLE],
    ['write', 'by/{record}', 'by/_home-table', UNWRITABLE],
    ['read', 'by/{record}', 'by/rec', UNREADABLE],
  ])('reports that it cannot %s a table of %s, %s, and goes on', async (verb, name, table, protocol) => {
    const lake = await landedLake(name)
    commit(lake, table, { protocol })
    // So that only the store can tell which records there are.
    lake.registry.softDelete('events-value')
    lake.json.datasets.push({ name: 'sound', topics: ['other'] })
    const { status, datasets } = await checkReport(lake)
    expect([status, ...datasets.map(problemsOf)]).toEqual([1, [expect.stringContaining(`cannot ${verb}`)], []])
  })

  it.each(['by/rec', 'b{record}/rec'])(
    "reports that the table which %s would write to is another dataset's",
    async (name) => {
      const lake = await landedLake('by/{record}')
      lake.writer(record('y', ID))
      lake.json.datasets[0].name = name
      const { status, datasets } = await checkReport(lake)
      expect([status, datasets[0].problems]).toEqual([1, [expect.stringContaining('belongs to another dataset')]])
    },
  )

  it("prints a problem's remedy, and no stack", async () => {
    const lake = await landedLake('events')
    const file = join(lake.path(), '_delta_log', `${`${(await lake.table()).version}`.padStart(20, '0')}.json`)
    const lines = readFileSync(file, 'utf8').trimEnd().split('\n')
    writeFileSync(file, `${lines.slice(0, -1).join('\n')}\n`)
    const { status, out, err } = await sluice(lake, 'check')
    expect([status, err]).toEqual([1, 'sluice: the check found problems\n'])
    expect(out).toMatch(/PROBLEM: .*\n.*: sluice repair/)
  })
})

it('notes a TMPDIR to which the rows of a partitioned dataset cannot be spilled', async () => {
  const lake = await recLake({ dataset: { partitionBy: [{ type: 'date' }] } })
  const notes = async () => (await checkReport(lake)).datasets[0].notes
  expect(await notes()).toEqual([])
  onTestFinished(() => void vi.unstubAllEnvs())
  vi.stubEnv('TMPDIR', join(lake.folder, 'missing'))
  expect(await notes()).toEqual([expect.stringMatching(/missing.*set TMPDIR/)])
})

it('shows a top-level union as the one column that it lands in, before and after', async () => {
  const lake = await recLake()
  const write = lake.writer([record('Order', ID), record('Refund', ID)])
  for (const _ of ['before', 'after']) {
    const { status, datasets } = await checkReport(lake)
    expect([status, datasets[0].tables[0].columns[0].name]).toEqual([0, 'value'])
    lake.send([write({ Order: { id: 'a' } })])
    await lake.catchUp()
  }
})
