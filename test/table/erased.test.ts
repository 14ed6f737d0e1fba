import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { expect, it } from 'vitest'
import { acceptLostLetters, status } from '../../src/index.ts'
import { commitAll } from '../../src/table/commit.ts'
import { ErasedPositions, Erasures } from '../../src/table/erased.ts'
import { CUT_MARK } from '../../src/table/marks.ts'
import { positionMarks, readPositions } from '../../src/table/positions.ts'
import { record } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'

const epochOf = (epoch) => ({ topic: 'events', partition: 0, epoch })

async function erasedLake(...commits: number[][]) {
  const lake = await createLake()
  lake.send([lake.writer(record('Event', { id: 'int' }))({ id: 1 })])
  await lake.catchUp()
  const table = await lake.table()
  for (const offsets of commits) {
    const erasures = new Erasures(table)
    for (const offset of offsets) erasures.add(epochOf(0), offset)
    await commitAll(table, [erasures])
  }
  async function erasedIn(epoch) {
    const isErased = (await ErasedPositions.open(table)).in(epochOf(epoch))
    return [...Array(12).keys()].filter((offset) => isErased?.(offset))
  }
  function beginEpoch(change = {}, marks = []) {
    const [from] = readPositions(table).values()
    return table.commit({ marks: [...positionMarks(from, { ...from, epoch: from.epoch + 1, ...change }), ...marks] })
  }
  return { lake, table, erasedIn, beginEpoch }
}

it('joins the offsets of all commits, in one file', async () => {
  const { lake, erasedIn } = await erasedLake([9, 3, 4], [0, 5, 4, 10], [7])
  expect(await erasedIn(0)).toEqual([0, 3, 4, 5, 7, 9, 10])
  expect(readdirSync(lake.statePath('erased'))).toEqual(['3.json'])
})

it('holds in later epochs, but not past a cut or in a recreated topic', async () => {
  const { erasedIn, beginEpoch } = await erasedLake([2, 6])
  await beginEpoch()
  await beginEpoch({}, [{ key: `${CUT_MARK}events/0/2`, expect: undefined, next: 6 }])
  await beginEpoch({ topicId: 'another' })
  expect([await erasedIn(1), await erasedIn(2), await erasedIn(3)]).toEqual([[2, 6], [2], []])
})

it('refuses a damaged record, until a person gives it up', async () => {
  const { lake, erasedIn } = await erasedLake([2])
  const path = lake.statePath('erased/1.json')
  writeFileSync(path, readFileSync(path, 'utf8').replace('[2,3]', '[2,9]'))
  await expect(erasedIn(0)).rejects.toThrow(/1\.json is missing or damaged/)
  writeFileSync(path, '{}\n')
  expect(await erasedIn(0)).toEqual([])
})

it.each(['', 'erased'])('is given up by accept-loss once the folder "%s" of the side state is lost', async (folder) => {
  const { lake } = await erasedLake([2])
  const stateNow = async () => (await status(lake.config(), { broker: lake.source })).datasets[0].state
  const open = async () => ErasedPositions.open(await lake.table())
  rmSync(lake.statePath(folder), { recursive: true })
  if (folder === '') expect(await stateNow()).toBe('parked')
  expect((await acceptLostLetters(lake.config())).tables).toHaveLength(1)
  await expect(open()).rejects.toMatchObject({ remedy: 'sluice dlq accept-loss' })
  await acceptLostLetters(lake.config(), { apply: true })
  expect([(await open()).stored, await stateNow()]).toEqual([{}, 'ok'])
})
