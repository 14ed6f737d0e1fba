import { describe, expect, it } from 'vitest'
import { check } from '../support/simulation/check.ts'
import { judge } from '../support/simulation/health.ts'
import { Process } from '../support/simulation/process.ts'
import { openTable } from '../support/simulation/reader.ts'
import { play, simulate } from '../support/simulation/simulate.ts'

// In the last three, a replay commits just after `wait` has ended, twice, and a daemon parks beside the first commit.
it.each([...Array(16).keys(), 561_398_951, 561_405_435, 561_406_564])(
  'keeps its promises in the schedule of seed %i',
  async (seed) => {
    expect((await simulate(seed)).problems).toEqual([])
  },
)

describe.each([
  ['a plain dataset', 2],
  ['a table for each record', 3],
])('%s', (_, seed) => {
  it.each(['fail', 'lose'])(
    'lands each event once whichever store operation meets the fault "%s"',
    { timeout: 240_000 },
    async (fault) => {
      const withFaultAt = (index) => play(seed, { steps: 6, features: [], faultAt: { index, fault } })
      const { exposed } = await withFaultAt(-1)
      expect(exposed).toBeGreaterThan(20)
      for (let index = 0; index < exposed; index++)
        expect(await check(await withFaultAt(index)), `${index}`).toEqual([])
    },
  )
})

describe('the checker', () => {
  const played = () => play(2, { steps: 20, features: [] })
  const aRow = (world) => world.topic.events.find(({ fate }) => fate === 'Order')

  async function loseFile(world) {
    const table = await openTable(world, 'Order')
    await table.commit({ remove: [...table.files.keys()].slice(0, 1), marks: [] })
  }

  async function doubleFile(world) {
    const table = await openTable(world, 'Order')
    const [[path, { size, stats }]] = table.files
    const copy = { ...table.newDataFile({}), size, stats, partitionValues: {} }
    await table.store.put(copy.path, [await table.store.get(path)])
    await table.commit({ add: [copy], marks: [] })
  }

  it.each([
    ['is lost', loseFile],
    ['is doubled', doubleFile],
    ['holds', (world) => Object.assign(aRow(world), { fields: { id: 'another' } })],
    ['is a Order, not letter', (world) => Object.assign(aRow(world), { fate: 'letter' })],
    ['was erased', (world) => Object.assign(aRow(world), { isErased: true })],
    ['was never produced', (world) => Object.assign(aRow(world), { timestamp: 0 })],
  ])('finds an event that %s', async (finding, spoil) => {
    const world = await played()
    await spoil(world)
    expect(await check(world)).toContainEqual(expect.stringMatching(new RegExp(`^\\d+/\\d+ ${finding}`)))
  })

  it('finds a current table that lacks a key', async () => {
    const world = await play(2, { steps: 20, features: ['current'] })
    const table = await openTable(world, 'Current')
    const remove = Array.from(table.files, ([path, was]) => ({ path, was }))
    expect(await table.commit({ remove, marks: [] })).toBe('landed')
    expect(await check(world)).toContainEqual(expect.stringMatching(/^the current table has \[\] for key/))
  })

  // They go by the offsets, and cannot know of a deletion that passes for Sluice's own.
  it.each(['status', 'wait'])('finds %s reporting health over a wrong table', async (name) => {
    const world = await played()
    await loseFile(world)
    await judge(world, name, new Process(world, name))
    expect(world.problems).toContainEqual(expect.stringMatching(new RegExp(`^${name} reports health, but .* is lost`)))
  })

  it('finds an audit that has looked at other rows than there are', async () => {
    const world = await played()
    aRow(world).isErased = true
    await judge(world, 'audit', new Process(world, 'audit'))
    expect(world.problems).toEqual([expect.stringMatching(/^audit reports health, but .* was erased/)])
  })
})
