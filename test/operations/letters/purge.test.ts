import { copyFileSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { letterStore } from '../../../src/letters/location.ts'
import { dropLetters } from '../../../src/letters/purge.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { BAD } from '../../sink/helpers.ts'
import { copiesOf, dlqLake, filesUnder, lost } from './helpers.ts'

const SECRET = Buffer.from('{"card":"4111 1111 1111 1111"}')

async function secretLake(dataset = {}) {
  const lake = await dlqLake({ dataset })
  lake.send([...lake.good('a'), { value: SECRET, key: Buffer.from('ada') }, BAD, lost('b')])
  await lake.catchUp()
  return lake
}

describe.each([
  ['in the side state', {}, 'lake/_sluice/tables'],
  ['at deadLetters.url', { deadLetters: { url: 'vault' } }, 'vault'],
])('with letters %s', (_, dataset, place) => {
  it('a purge leaves no copy, superseded or orphaned, and the audit counts a discard', async () => {
    const lake = await secretLake(dataset)
    const [first] = copiesOf(SECRET, lake.folder)
    // What a writer leaves when it dies before its commit.
    copyFileSync(first, first.replace(/-n\d+-/, '-n1-'))
    lake.restoreSchema()
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1, failed: 2 })
    const copies = copiesOf(SECRET, lake.folder)
    expect(copies).toEqual(Array(3).fill(expect.stringContaining(join(lake.folder, place))))

    expect((await lake.dlq('purge --key ada')).out).toContain('1 letter would be erased')
    expect(copiesOf(SECRET, lake.folder)).toEqual(copies)

    expect(await lake.dlqJson('purge --key ada --yes')).toMatchObject({ applied: true, letters: 1 })
    expect(copiesOf(SECRET, lake.folder)).toEqual([])
    expect(await lake.dlqJson('list')).toMatchObject({ id: 'events/0/2', value: BAD.toString('base64') })
    expect((await lake.audit()).partitions[0].epochs).toMatchObject([{ rows: 2, letters: 1, discarded: 1 }])

    lake.send([BAD])
    await lake.catchUp()
    expect(await lake.dlqJson('purge --yes')).toMatchObject({ letters: 2 })
    expect(filesUnder(join(lake.folder, place)).filter((file) => file.endsWith('.jsonl'))).toEqual([])
    await lake.audit()
  })
})

it('writes no letter by way of a temporary file, which a kill would hide from a purge', async () => {
  const puts = [vi.spyOn(LocalStore.prototype, 'put'), vi.spyOn(LocalStore.prototype, 'putIfAbsent')]
  onTestFinished(() => void vi.restoreAllMocks())
  const table = await (await secretLake()).table()
  expect(await dropLetters(table, letterStore(table).store, { id: 'events/0/2' })).toEqual({ letters: 1 })
  const folders = puts.flatMap(({ mock }) => mock.contexts.map(({ url }) => url))
  expect(folders).toContain(table.store.url)
  expect(folders).not.toContain(letterStore(table).store.url)
})

it('finishes a purge that was killed between its commit and its sweep', async () => {
  const lake = await secretLake()
  const table = await lake.table()
  await dropLetters(table, letterStore(table).store, { key: 'ada' })
  expect(copiesOf(SECRET, lake.folder)).toHaveLength(1)
  expect(await lake.dlqJson('purge --key ada --yes')).toMatchObject({ letters: 0, files: 1 })
  expect(copiesOf(SECRET, lake.folder)).toEqual([])
})

it('refuses a config that has lost deadLetters.url, in place of finding no letters', async () => {
  const lake = await secretLake({ deadLetters: { url: 'vault' } })
  expect(existsSync(lake.statePath('letters'))).toBe(false)
  lake.json.datasets[0].deadLetters = undefined
  for (const words of ['summary', 'replay --yes', 'purge --yes'])
    expect(await lake.dlq(words)).toMatchObject({ status: 2, err: expect.stringContaining('set deadLetters.url') })
})

it('erases nothing for an empty --contains, and takes bare ids', async () => {
  const lake = await secretLake()
  expect(await lake.dlq('purge --yes --contains', [''])).toMatchObject({
    status: 2,
    err: expect.stringContaining('is empty'),
  })
  expect(await lake.dlqJson('replay events/0/3')).toMatchObject({ failed: 1 })
  expect(await lake.dlqJson('purge events/0/1 --id events/0/2 --yes')).toMatchObject({ letters: 2 })
  expect(await lake.letterIds()).toEqual(['events/0/3'])
})
