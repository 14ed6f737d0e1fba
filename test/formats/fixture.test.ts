import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, relative } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import { loadConfig } from '../../src/config/load.ts'
import { systemClock } from '../../src/core/clock.ts'
import { silentLog } from '../../src/core/log.ts'
import { openLake } from '../../src/lake/lake.ts'
import { LocalStore } from '../../src/store/local.ts'
import { Table } from '../../src/table/table.ts'
import { describeWithPython, readTable } from '../support/python.ts'
import { filesUnder, sluice } from '../tasks/helpers.ts'

// If a change breaks this, tables in use break too. Do not make a fixture anew: see docs/formats.md.
const FORMATS = [1, 2]
const fixtureOf = (format) => `test/formats/v${format}`

function copyOfFixture(format) {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  cpSync(fixtureOf(format), folder, { recursive: true })
  return { folder, table: join(folder, 'store/orders'), run: (words) => sluice({ folder }, words) }
}

async function expectWhole(run, version) {
  const [audit, letters, status, tasks] = await Promise.all(
    ['audit', 'dlq export', 'status', 'tasks list'].map((words) => run(`${words} --json`)),
  )
  expect(audit.json).toMatchObject([{ ok: true, datasets: [{ version, rows: 6, letters: 6 }] }])
  expect(letters.json.map(({ offset, cause, attempts }) => [offset, cause.code, attempts.length])).toEqual([
    ['2', 'MALFORMED_BODY', 2],
    ['4', 'SCHEMA_MISMATCH', 1],
    ['7', 'SCHEMA_MISMATCH', 1],
    ['8', 'MALFORMED_BODY', 1],
    ['10', 'SCHEMA_MISMATCH', 1],
    ['11', 'MALFORMED_BODY', 1],
  ])
  expect(status.status).toBe(3)
  expect(status.json[0].datasets[0].partitions).toMatchObject([
    { offset: '12', state: 'ok' },
    { offset: '1', state: 'parked', hold: { attempts: [{ number: 1 }, { number: 2 }] } },
  ])
  expect(tasks.json.filter(({ recurring }) => !recurring)).toMatchObject([
    { id: 'orders/replay/1', state: 'done', report: { landed: 1, failed: 1 } },
    { id: 'orders/replay/2', state: 'pending' },
    { id: 'orders/compact/1', state: 'done', report: { removedFiles: 4 } },
    { id: 'orders/compact/2', state: 'cancelled' },
    { id: 'orders/vacuum/1', state: 'failed', attempts: [{ number: 1 }] },
    { id: 'orders/vacuum/2', state: 'done' },
  ])
}

describe('a table in format 1', () => {
  it('is whole after its migration', async () => {
    const { run, folder, table } = copyOfFixture(1)
    const [dataset] = await (await openLake(await loadConfig(join(folder, 'sluice.json')))).datasets()
    await (await dataset.open()).side.claim()
    await expectWhole(run, 13)
    const isOwn = (path) => !path.endsWith('.parquet') && !path.startsWith('_delta_log')
    expect(
      filesUnder(table)
        .map((file) => relative(table, file))
        .filter(isOwn),
    ).toEqual(['_sluice/state'])
  })
})

describe.each(FORMATS)('a table in format %i', (format) => {
  it('shows its rows, letters, attempts and tasks, and is left as it is by those and by previews', async () => {
    const { run, folder } = copyOfFixture(format)
    const before = filesUnder(folder)
    await expectWhole(run, 12)
    for (const words of [
      'dlq replay',
      'dlq purge',
      'dlq accept-loss',
      'compact',
      'vacuum',
      'vacuum --abandoned',
      'repair',
    ])
      expect(await run(words), words).toMatchObject({ status: 0 })
    expect(filesUnder(folder)).toEqual(before)
  })

  it('is refused if it names a later format', async () => {
    const { run, table } = copyOfFixture(format)
    const opened = await Table.open(new LocalStore(table), { clock: systemClock, log: silentLog })
    await opened.commit({ marks: [], replaceProperties: { 'sluice.formatVersion': '3' } })
    expect(await run('vacuum --yes')).toMatchObject({ status: 3, err: expect.stringContaining('needs a newer Sluice') })
  })

  it('holds no kind of file that docs/formats.md leaves out', () => {
    const page = readFileSync('docs/formats.md', 'utf8')
    const start = format === 1 ? 'orders/(_dead_letters/|_sluice/)?' : 'orders/|_sluice/tables/[^/]+/(letters/)?'
    const patterns = [...page.matchAll(/^\| `([^`]+)`/gm)].map(
      ([, path]) => new RegExp(`^(${start})?${path.replaceAll('.', '\\.').replace(/<[^>]+>/g, '[^/.]+')}$`),
    )
    const root = join(fixtureOf(format), 'store')
    const paths = filesUnder(root).map((file) => relative(root, file))
    expect(paths.filter((path) => !patterns.some((pattern) => pattern.test(path)))).toEqual([])
  })
})

describeWithPython('a stored table', () => {
  it.each(FORMATS)(
    'in format %i can be worked on: its pending task runs, and another reader finds every row',
    async (format) => {
      const { run, table } = copyOfFixture(format)
      // The pending task comes first, and takes one of the three that are cured.
      expect(await run('dlq replay --yes --json')).toMatchObject({ status: 3, json: [{ landed: 2, failed: 3 }] })
      for (const words of ['resume', 'compact --yes', 'vacuum --retention 0s --log-retention 0s --yes', 'audit'])
        expect(await run(words), words).toMatchObject({ status: 0, err: '' })
      const ids = (await readTable(table, { reader: 'delta-rs' })).map(({ id }) => id).sort()
      expect(ids).toEqual(['before', ...['good', 'noted'].flatMap((kind) => [0, 1, 2, 3].map((round) => kind + round))])
    },
  )
})
