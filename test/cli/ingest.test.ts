import { type ChildProcess, execFile } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { describe, expect, it, vi } from 'vitest'
import { flipped, notesFile, range, SCHEMA } from '../sources/files/helpers.ts'
import { folderWith } from '../support/folder-with.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython } from '../support/python.ts'

const MAIN = resolve('dist/cli/main.js')

function sluice(cwd, ...args) {
  let child: ChildProcess
  const done = new Promise((resolve) => {
    child = execFile(process.execPath, [MAIN, ...args], { cwd }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    )
  })
  return Object.assign(done, { child })
}

async function project(options = {}) {
  const lake = await createLake(options)
  lake.file('sluice.json', lake.json)
  lake.file('a.avro', notesFile(0, 5))
  return Object.assign(lake, { sluice: (...args) => sluice(lake.folder, ...args) })
}

const failure = (status, text) => ({ status, stderr: expect.stringContaining(text) })

describeWithPython('sluice ingest', () => {
  it('lands each record once across kills, under a new name each time', async () => {
    const lake = await project({ dataset: { batch: { maxEvents: 250 } } })
    const content = notesFile(0, 20_000)
    for (const version of [1, 6]) {
      const run = lake.sluice('ingest', lake.file(`${version}.avro`, content))
      const commit = join(lake.path(), '_delta_log', `${String(version).padStart(20, '0')}.json`)
      await vi.waitUntil(() => existsSync(commit), { timeout: 20_000, interval: 2 })
      run.child.kill('SIGKILL')
      expect((await run).status).toBe('SIGKILL')
    }
    const last = await lake.sluice('ingest', '--json', lake.file('last.avro', content))
    expect(JSON.parse(last.stdout).files).toMatchObject([
      { status: 'landed', topic: expect.stringMatching(/^1\.avro#/) },
    ])
    expect((await lake.rows({ columns: ['id', '_offset'] })).map(({ id }) => Number(id)).sort((a, b) => a - b)).toEqual(
      range(0, 20_000),
    )
  })

  it('routes by topic and record, once told which dataset and topic', async () => {
    const datasets = [{ name: '{topic}/{record}', topics: ['x', 'y'] }, { name: 'other' }]
    const lake = await project({ config: { datasets } })
    expect(await lake.sluice('ingest', 'a.avro')).toMatchObject(failure(2, '--dataset'))
    const args = ['ingest', 'a.avro', '--dataset', '{topic}/{record}']
    expect(await lake.sluice(...args)).toMatchObject(failure(2, '--topic'))
    expect((await lake.sluice(...args, '--topic', 'y')).stdout).toContain('5 rows, 0 dead letters')
    expect(await lake.rows({ table: 'y/Note' })).toHaveLength(5)
  })

  it('lands nothing if a file is not Avro, and ends with 3 if one is parked', async () => {
    const lake = await project({ dataset: { failurePolicy: 'retry' } })
    const refused = await lake.sluice('ingest', 'a.avro', '.', 'missing.avro')
    expect(refused).toMatchObject(failure(2, 'it is a folder'))
    expect(refused.stderr).toContain('missing.avro: no such file')
    expect(existsSync(lake.path())).toBe(false)
    lake.file('bad.avro', flipped(notesFile(0, 5), -1))
    expect(await lake.sluice('ingest', 'bad.avro')).toMatchObject(failure(3, 'bad.avro is parked'))
  })
})

describe('sluice init', () => {
  it('writes a config, and replaces one only when told to', async () => {
    const folder = folderWith()
    const written = () => JSON.parse(readFileSync(join(folder, 'sluice.json'), 'utf8'))
    expect(await sluice(folder, 'init', '--brokers', 'no-port')).toMatchObject(failure(2, 'kafka.brokers'))
    await sluice(
      folder,
      'init',
      '--brokers',
      'a:1,b:2',
      '--topics',
      'x,y',
      '--registry',
      'http://r:1',
      '--store',
      'here',
      '--offline',
    )
    expect(await sluice(folder, 'init')).toMatchObject(failure(2, '--force'))
    expect(written()).toMatchObject({
      kafka: { brokers: ['a:1', 'b:2'], groupId: expect.stringMatching(/^sluice-[\da-f]{8}$/) },
      schemaRegistry: { url: 'http://r:1' },
      store: { url: 'here' },
      datasets: [{ name: 'x' }, { topics: ['y'] }],
    })
    await sluice(folder, 'init', '--no-kafka', '--force')
    expect(written()).toEqual({ store: { url: './lake' }, datasets: [{ name: 'events' }] })
  })
})

describe('sluice check', () => {
  const withFields = (...fields) => ({ ...SCHEMA, fields: [...SCHEMA.fields, ...fields] })
  async function check(lake) {
    const { status, stdout } = await lake.sluice('check', '--json')
    const report = JSON.parse(stdout)
    return { status, ...report, table: report.datasets[0].tables[0] }
  }

  it("shows the columns that the subject's schema would add to the table", async () => {
    const lake = await project({ dataset: { partitionBy: [{ type: 'hash', source: 'id', name: 'h', buckets: 2 }] } })
    await lake.sluice('ingest', 'a.avro')
    lake.writer(withFields({ name: '_offset', type: 'double' }))
    const { status, table } = await check(lake)
    expect(status).toBe(0)
    expect(table.columns.filter(({ isNew }) => isNew)).toMatchObject([{ type: 'double', renamedFrom: '_offset' }])
    expect(table.columns.at(-1)).toMatchObject({ name: 'h', kind: 'partition' })
    expect((await lake.table()).version).toBe(0)
  })

  it('finds a partition source that does not exist, and writes nothing', async () => {
    const lake = await project({ dataset: { partitionBy: [{ type: 'day', source: 'ts', name: 'day' }] } })
    lake.writer(SCHEMA)
    const { status, stdout } = await lake.sluice('check')
    expect(status).toBe(1)
    expect(stdout).toMatch(/tags +array<string>[\s\S]*PROBLEM: partitionBy\[0\].source is "ts"/)
    expect(existsSync(join(lake.folder, 'lake'))).toBe(false)
  })

  it('finds a subject that does not fit the pinned schema', async () => {
    const lake = await project({ dataset: { schema: 'note.avsc' } })
    lake.file('note.avsc', SCHEMA)
    lake.writer(withFields({ name: 'extra', type: 'int' }))
    expect(await check(lake)).toMatchObject({ status: 1, table: { problems: [expect.stringContaining('extra')] } })
  })

  it('takes a subject that is a nullable record as the sink does', async () => {
    const lake = await project()
    lake.writer(['null', SCHEMA])
    const { status, table } = await check(lake)
    expect([status, table.columns[0].name]).toEqual([0, 'value'])
  })

  it('finds a subject that no event could be read with', async () => {
    const lake = await project()
    lake.registry.register('events-value', { ...SCHEMA, doc: 'x'.repeat(9 << 20) })
    const { status, datasets } = await check(lake)
    expect([status, datasets[0].problems]).toEqual([1, [expect.stringContaining('larger than 8 MiB')]])
  })

  it.each([
    [{ config: { workers: 32 } }, 'bufferMemory'],
    [{ dataset: { maintenance: { retry: { backoff: { module: './typo.mjs' } } } } }, 'maintenance.retry.backoff'],
  ])('refuses what the daemon could not run with (%#)', async (settings, key) => {
    expect(await (await project(settings)).sluice('check')).toMatchObject(failure(2, key))
  })

  it('lists all that is out of reach', async () => {
    const closed = { kafka: { brokers: ['127.0.0.1:1'] }, schemaRegistry: { url: 'http://127.0.0.1:1' } }
    const { status, services } = await check(await project({ config: { ...closed, store: { url: 'a.avro' } } }))
    expect(status).toBe(1)
    expect(services.filter(({ problem }) => problem).map(({ name }) => name)).toEqual(['kafka', 'registry', 'store'])
  })
})
