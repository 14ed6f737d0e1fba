import { expect, it } from 'vitest'
import { deleteAbandonedState } from '../../../src/index.ts'
import { PERSONAL, upsertLake } from './current-scenarios.ts'
import { eraseNow, preview, tracesOf } from './helpers.ts'

/** Does as the remedies say. */
async function vacuumAfter(lake, remaining) {
  for (const { remedy } of remaining) {
    const [, table] = /^sluice vacuum --abandoned --dataset (\S+)$/.exec(remedy)
    expect((await deleteAbandonedState(lake.config(), { table, apply: true })).states).toHaveLength(1)
  }
}

export const OLD_TABLE = { reason: expect.stringMatching(/people .*drop it/) }
const ABANDONED = { reason: expect.stringContaining('side state') }

/** @param drop deletes a table with its files */
export function leftoverScenarios(createLake, drop: (lake, name: string) => unknown) {
  it.each([
    ['has another name', { name: 'persons', changes: 'upsert' }],
    ['is out of the config', undefined],
  ])('names the old table once the current one %s, and then its side state', async (_, current) => {
    const lake = await upsertLake(createLake)
    lake.json.datasets[0].current = current
    await lake.catchUp()
    expect((await preview(lake)).remaining).toMatchObject([OLD_TABLE])
    expect((await eraseNow(lake)).remaining).toMatchObject([OLD_TABLE])
    await drop(lake, 'people')
    const { remaining } = await eraseNow(lake)
    expect(remaining).toMatchObject([ABANDONED])
    await vacuumAfter(lake, remaining)
    expect((await eraseNow(lake)).remaining).toEqual([])
    expect(await tracesOf(lake)).toEqual([])
  })

  it('names the letters and the current table of a log that was deleted and landed anew', async () => {
    const lake = await upsertLake(createLake)
    await drop(lake, 'events')
    lake.json.datasets[0].current.name = 'persons'
    await lake.catchUp()
    expect((await eraseNow(lake)).remaining).toMatchObject([OLD_TABLE, ABANDONED])
    await drop(lake, 'people')
    await vacuumAfter(lake, (await eraseNow(lake)).remaining)
    expect((await eraseNow(lake)).remaining).toEqual([])
    expect(await tracesOf(lake, PERSONAL)).toEqual([])
  })
}
