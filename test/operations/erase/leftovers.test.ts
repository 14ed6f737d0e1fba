import { renameSync, rmSync } from 'node:fs'
import { expect, it, onTestFinished, vi } from 'vitest'
import { StoreError } from '../../../src/core/errors.ts'
import { Places } from '../../../src/lake/places.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { upsertLake } from './current-scenarios.ts'
import { eraseNow } from './helpers.ts'
import { leftoverScenarios, OLD_TABLE } from './leftover-scenarios.ts'

const drop = (lake, name) => rmSync(lake.path(name), { recursive: true })

describeWithPython('what a dataset has left behind in Delta', () => leftoverScenarios(createLake, drop))

it('names a current table that was moved away within the store', async () => {
  const lake = await upsertLake(createLake)
  renameSync(lake.path('people'), lake.path('old-people'))
  await lake.catchUp()
  expect((await eraseNow(lake)).remaining).toMatchObject([OLD_TABLE])
})

it("names nothing of other datasets', in the config or not, and does not walk the store for them", async () => {
  const lake = await upsertLake(createLake)
  const [own] = lake.json.datasets
  const other = (name, current) => ({ ...own, name, current: { ...own.current, name: current } })
  lake.json.datasets = [own, other('a', 'a-old'), other('b', 'b-now')]
  await lake.catchUp()
  lake.json.datasets = [own, other('a', 'a-now')]
  const walk = vi.spyOn(Places.prototype, 'all')
  onTestFinished(() => walk.mockRestore())
  expect((await eraseNow(lake, undefined, { dataset: 'events' })).remaining).toEqual([])
  expect(walk).not.toHaveBeenCalled()
})

it('erases, but is not complete, if it cannot look at the rest of the store', async () => {
  const lake = await upsertLake(createLake)
  drop(lake, 'people')
  await lake.catchUp()
  const walk = vi.spyOn(Places.prototype, 'all').mockImplementation(() => {
    throw new StoreError('access denied')
  })
  onTestFinished(() => walk.mockRestore())
  expect(await eraseNow(lake)).toMatchObject({
    datasets: [{ letters: 1 }],
    remaining: [{ reason: expect.stringContaining('access denied') }],
  })
})
