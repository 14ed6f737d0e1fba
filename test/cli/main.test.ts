import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import { describe, expect, it } from 'vitest'
import { createLogger } from '../../src/cli/logger.ts'
import { systemClock } from '../../src/core/clock.ts'
import { NonRecoverableEventError } from '../../src/core/errors.ts'
import { LetterBatch } from '../../src/letters/batch.ts'
import { letterStore } from '../../src/letters/location.ts'
import { openStore } from '../../src/store/open.ts'
import { Table } from '../../src/table/table.ts'
import { folderWith } from '../support/folder-with.ts'

const MAIN = resolve('dist/cli/main.js')
const START = Date.UTC(2020, 0, 1)
const HOSTILE = 'bad \u001b[2J\u009b\u202e\nline'

const sluice = (args, cwd = folderWith()) =>
  new Promise((done) => {
    execFile(process.execPath, [MAIN, ...args], { cwd }, (error, stdout, stderr) =>
      done({ status: error?.code ?? 0, stdout, stderr }),
    )
  })

/** The datasets `orders` and `refunds`, with `count` letters each. Those of `refunds` are kept outside the table. */
async function projectWithLetters(count) {
  const datasets = [
    { name: 'orders' },
    { name: 'refunds', topics: ['refunds'], deadLetters: { url: 'vault' } },
    { name: 'unwritten' },
  ]
  const folder = folderWith({ 'sluice.json': JSON.stringify({ store: { url: 'lake' }, datasets }) })
  for (const { name: topic, deadLetters } of datasets.slice(0, 2)) {
    const table = await Table.open(await openStore(join(folder, 'lake', topic)), {
      clock: systemClock,
      log: createLogger('silent'),
    })
    const { store, properties } = letterStore(table, deadLetters && (await openStore(join(folder, deadLetters.url))))
    const batch = new LetterBatch(table, store)
    for (let n = 0; n < count; n++) {
      const bytes = { key: Buffer.from(`k${n}`), value: Buffer.from(`<v${n}>`), headers: [] }
      const cause = new NonRecoverableEventError(n === 1 ? 'MISSING_SCHEMA' : 'MALFORMED_BODY', HOSTILE, {
        schemaId: `${n}`,
        path: 'a.b',
      })
      batch.add(
        { topic, partition: n % 2, offset: BigInt(n), epoch: 0, timestamp: START + n * 1000, ...bytes },
        cause,
        [],
      )
    }
    await batch.sync()
    const schema = { type: 'struct', fields: [{ name: 'id', type: 'string', nullable: true, metadata: {} }] }
    await table.commit({ schema, properties, marks: batch.marks() })
  }
  return folder
}

const lines = (output) => output.split('\n').slice(0, -1)
const idsOf = ({ stdout }) => lines(stdout).map((line) => line.split(' ')[0])

describe('sluice', () => {
  it('prints its version and help', async () => {
    const { version } = JSON.parse(readFileSync('package.json', 'utf8'))
    expect(await sluice(['--version'])).toEqual({ status: 0, stdout: `${version}\n`, stderr: '' })
    expect(await sluice(['dlq', 'list', '--help'])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('--config'),
    })
  })

  it.each([
    ['rn', 'Did you mean run?'],
    ['dlq list --partition x', 'whole number'],
    ['dlq list --cause typo', 'MALFORMED_BODY'],
    ['dlq list --since yesterday', '--since: must be'],
    ['dlq list', 'cannot read sluice.json: there is no such file'],
  ])('exits 2 on "%s"', async (args, message) => {
    const result = await sluice(args.split(' '))
    expect(result).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(message) })
    expect(result.stderr).not.toMatch(/\n\s+at /)
  })

  it('exits 1 with one line when the store fails', async () => {
    const folder = folderWith({ 'sluice.json': '{"store":{"url":"sluice.json"},"datasets":[{"name":"a"}]}' })
    expect(await sluice(['dlq', 'list'], folder)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^sluice: .+\n$/),
    })
  })
})

describe('sluice dlq list', () => {
  it('prints a line for each letter, with no raw control character', async () => {
    const folder = await projectWithLetters(2)
    const [plain, json] = await Promise.all([
      sluice(['dlq', 'list'], folder),
      sluice(['dlq', 'list', '--json'], folder),
    ])
    expect(idsOf(plain)).toEqual(['orders/0/0', 'orders/1/1', 'refunds/0/0', 'refunds/1/1'])
    expect(plain.stdout).toMatch(/^orders\/0\/0 +2020-01-01T00:00:00.000Z +MALFORMED_BODY +schema 0 +a\.b: bad \\u001b/)
    expect(JSON.parse(lines(json.stdout)[0])).toMatchObject({ offset: '0', key: 'azA=', cause: { message: HOSTILE } })
    expect(plain.stdout + json.stdout).toMatch(/^[ -~\n]+$/)
  })

  it('takes -c and --dataset before or after the command', async () => {
    const options = ['-c', join(await projectWithLetters(1), 'sluice.json'), '--dataset', 'refunds']
    expect(idsOf(await sluice([...options, 'dlq', 'list']))).toEqual(['refunds/0/0'])
    expect(idsOf(await sluice(['dlq', 'list', ...options]))).toEqual(['refunds/0/0'])
  })

  it.each([
    ['--id orders/0/2', ['orders/0/2']],
    ['--topic refunds --partition 1', ['refunds/1/1']],
    ['--cause missing_schema', ['orders/1/1', 'refunds/1/1']],
    ['--schema-id 2 --key k2', ['orders/0/2', 'refunds/0/2']],
    ['--key k', []],
    ['--contains v0>', ['orders/0/0', 'refunds/0/0']],
    ['--since 2020-01-01T00:00:01Z --until 2020-01-01T00:00:02Z', ['orders/1/1', 'refunds/1/1']],
    ['--since 2h', []],
  ])('filters by %s', async (filter, ids) => {
    const result = await sluice(['dlq', 'list', ...filter.split(' ')], await projectWithLetters(3))
    expect([result.status, idsOf(result)]).toEqual([0, ids])
  })

  it('ends quietly when its reader does', async () => {
    const child = spawn(process.execPath, [MAIN, 'dlq', 'list', '--json'], { cwd: await projectWithLetters(5000) })
    child.stdout.once('data', () => child.stdout.destroy())
    const [[status], stderr] = await Promise.all([once(child, 'exit'), text(child.stderr)])
    expect([status, stderr]).toEqual([0, ''])
  })

  it('exits 3 when a letter file is missing', async () => {
    const folder = await projectWithLetters(1)
    const vault = await openStore(join(folder, 'vault'))
    await vault.delete((await vault.list(''))[0].path)
    const result = await sluice(['dlq', 'list'], folder)
    expect([result.status, idsOf(result)]).toEqual([3, ['orders/0/0']])
  })
})
