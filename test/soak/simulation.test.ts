import { expect, it } from 'vitest'
import { runSimulation } from '../../soak/simulation.mjs'

it('plays schedules from the soak’s own bundle', async ({ signal }) => {
  const result = await runSimulation({ schedules: 3, firstSeed: 1, players: 1, signal })
  expect(result).toMatchObject({ counts: { schedules: 3 }, problems: [], nextSeed: 4 })
})
