import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { purgeLetters } from '../../../src/operations/letters/purge.ts'
import { replayLetters } from '../../../src/operations/letters/replay.ts'
import { summarizeLetters } from '../../../src/operations/letters/summary.ts'
import { status } from '../../../src/operations/status/status.ts'
import { compact, vacuum } from '../../../src/operations/tasks.ts'
import { describeWithSmallDisk, smallDisk } from '../../support/small-disk.ts'
import { dlqLake, filesUnder, lost, paste } from './helpers.ts'

const letterFiles = (lake) => filesUnder(lake.statePath('letters'))
const fileAt = (lake, offset) =>
  letterFiles(lake).find((file) => file.includes('/0/t') && file.includes(`-o${offset}-`))
const idsOf = (out) => out.match(/^\S+/gm)

/** Partition 0 has a row and a letter from each of three commits. Partition 1 and a second dataset have a letter. */
async function lakeOfThreeFiles() {
  const lake = await dlqLake({ partitions: 2 })
  lake.json.datasets.push({ name: 'other', topics: ['other'] })
  lake.source.createTopic('other')[0].append([...lake.good('g'), lost('o')].map((value) => ({ value })))
  lake.send([lost('p')], 1)
  for (const id of ['a', 'b', 'c']) {
    lake.send([...lake.good(`row ${id}`), lost(id)])
    await lake.catchUp()
  }
  return lake
}

const damage = (file) => writeFileSync(file, readFileSync(file).fill('#', 20, 21))

describe.each([
  ['missing', rmSync],
  ['damaged', damage],
])('a letter file that is %s', (state, spoil) => {
  it('stops only what needs it, until the loss is accepted with the command that is shown', async () => {
    const lake = await lakeOfThreeFiles()
    spoil(fileAt(lake, 3))
    const others = ['events/0/1', 'events/0/5', 'events/1/0', 'other/0/1']
    const [summary, list] = [await lake.dlq('summary'), await lake.dlq('list')]
    expect(summary).toMatchObject({ status: 3, out: expect.stringContaining('4 dead letters') })
    expect(summary.err).toMatch(new RegExp(`the letter file .*/letters/topics/events/0/.* is ${state}`))
    expect([list.status, idsOf(list.out)]).toEqual([3, others])
    expect(await lake.dlq('show events/1/0')).toMatchObject({ status: 0 })
    expect(await lake.dlq('show events/0/3')).toMatchObject({ status: 3 })
    expect(await lake.dlq('summary --dataset other')).toMatchObject({ status: 0 })

    const [command] = /sluice dlq accept-loss.*/.exec(summary.err)
    expect((await paste(lake, command)).out).toContain('events: 1 letter would be given up')
    expect((await paste(lake, `${command} --yes`)).out).toContain('events: 1 letter given up')
    const after = await lake.dlq('list')
    expect([after.status, idsOf(after.out)]).toEqual([0, others])
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 3 })
  })

  it('lets compaction and vacuum do the rest, and delete no live letter', async () => {
    const lake = await lakeOfThreeFiles()
    const [file, content] = [fileAt(lake, 3), readFileSync(fileAt(lake, 3))]
    spoil(file)
    const [compacted] = (await compact(lake.config(), { apply: true })).tables
    expect(compacted).toMatchObject({ removedFiles: 3, problems: [{ reason: expect.stringContaining(state) }] })
    const [vacuumed] = (await vacuum(lake.config(), { apply: true, retention: 0 })).tables
    expect(vacuumed.removedFiles).toBe(3)
    writeFileSync(file, content)
    expect(await lake.letterIds()).toEqual(['events/0/1', 'events/0/3', 'events/0/5', 'events/1/0'])
  })

  it('lets a replay and a purge do the rest, and then fail', async () => {
    const lake = await lakeOfThreeFiles()
    spoil(fileAt(lake, 3))
    await expect(purgeLetters(lake.config(), { apply: true })).rejects.toThrow(state)
    expect([
      await lake.letters('other'),
      (await summarizeLetters(lake.config(), { filter: { partition: 1 } })).total,
    ]).toEqual([[], 0])
    lake.send([lost('q')], 1)
    await lake.catchUp()
    lake.restoreSchema()
    expect(await lake.dlq('replay --yes')).toMatchObject({ status: 3, out: expect.stringContaining('1 landed') })
    expect(await lake.ids()).toContain('q')
  })
})

it('keeps the letters behind a missing newest file, and those between two missing ones', async () => {
  const lake = await lakeOfThreeFiles()
  lake.send([lost('d')])
  await lake.catchUp()
  for (const offset of [3, 6]) rmSync(fileAt(lake, offset))
  expect(await lake.dlqJson('accept-loss --yes')).toMatchObject({ tables: [{ letters: 2 }] })
  expect(await lake.letterIds()).toEqual(['events/0/1', 'events/0/5', 'events/1/0'])
  await lake.audit()
})

it('takes no file of a writer that never committed for a live one, where its event has become a row', async () => {
  const lake = await dlqLake()
  lake.send([...lake.good('first'), lost('a')])
  await lake.catchUp()
  const [orphan] = letterFiles(lake)
  copyFileSync(orphan, join(lake.folder, 'orphan'))
  // The table starts afresh with the schema restored, and only the letter file of its earlier life stays.
  rmSync(lake.path(), { recursive: true })
  lake.restoreSchema()
  lake.send([Buffer.from('bad')])
  await lake.catchUp()
  rmSync(fileAt(lake, 2))
  copyFileSync(join(lake.folder, 'orphan'), orphan)
  expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 0 })
  expect(await lake.dlqJson('accept-loss --yes')).toMatchObject({ tables: [{ letters: 1 }] })
  expect([await lake.ids(), await lake.letterIds()]).toEqual([['a', 'first'], []])
  await lake.audit()
})

it.each([rmSync, damage])('finds the letters of a manifest that is lost', async (spoil) => {
  const lake = await lakeOfThreeFiles()
  lake.restoreSchema()
  await purgeLetters(lake.config(), { apply: true, filter: { id: 'events/0/1' } })
  await replayLetters(lake.config(), { apply: true, filter: { id: 'events/0/3' } })
  for (const file of letterFiles(lake).filter((each) => each.includes('manifests'))) spoil(file)
  expect(await lake.dlq('summary')).toMatchObject({ status: 3, err: expect.stringContaining('manifests/') })
  const { datasets } = await status(lake.config(), { broker: lake.source })
  expect(datasets.map(({ isUncounted }) => isUncounted)).toEqual([true, undefined])
  await lake.dlq('accept-loss --yes')
  expect(await lake.letterIds()).toEqual(['events/0/5', 'events/1/0'])
  expect(await lake.audit()).toMatchObject({ rows: 4, letters: 2 })
})

it('goes on with the other datasets if a table cannot be read', async () => {
  const lake = await lakeOfThreeFiles()
  const table = await lake.at().lake.inspect('events')
  await table.commit({ replaceProperties: { 'sluice.formatVersion': '99' }, marks: [] })
  for (const [words, text] of [
    ['summary', '1 dead letter'],
    ['replay', 'Of 1 letter'],
    ['purge --yes', 'Erased 1 letter'],
  ])
    expect(await lake.dlq(words)).toEqual({
      status: 3,
      out: expect.stringContaining(text),
      err: expect.stringContaining('99'),
    })
})

describeWithSmallDisk('on a full disk', () => {
  it('a purge frees space, although the letters that stay would not fit in one step', async () => {
    const lake = await dlqLake()
    const disk = smallDisk(lake.path(''), 48 << 20)
    const value = Buffer.alloc(100_000, 'x')
    lake.send(Array.from({ length: 180 }, (_, n) => ({ key: Buffer.from(n % 3 ? 'stays' : 'goes'), value })))
    await lake.catchUp()
    disk.fill()
    expect(await lake.dlq('purge --key goes --yes')).toMatchObject({
      status: 0,
      out: expect.stringContaining('Erased 60 letters'),
    })
    writeFileSync(lake.path('room'), Buffer.alloc(4 << 20))
    expect(await lake.audit()).toMatchObject({ letters: 120 })
  })
})

it('does not say that there are no letters when a table cannot be read', async () => {
  const lake = await dlqLake()
  lake.send([lost('a')])
  await lake.catchUp()
  writeFileSync(
    filesUnder(lake.folder).find((file) => /_delta_log.0+\.json$/.test(file)),
    'no JSON',
  )
  for (const command of ['summary', 'list', 'replay']) {
    const { status, out, err } = await lake.dlq(command)
    expect([status, out + err]).toEqual([3, expect.not.stringContaining('No dead letters')])
  }
})
