import { describe, expect, it } from 'vitest'
import { DecayScheduler, HistoryScheduler, levelsByShare } from '../../../src/core/capacity/schedulers.ts'

const levelsOf = (scheduler, callers) => [...callers].map((caller) => scheduler.levelOf(caller))

describe('thresholds', () => {
  it('are 12.5%, 25% and 50% for four levels', () => {
    expect([0, 0.124, 0.125, 0.249, 0.25, 0.499, 0.5, 1].map(levelsByShare({ levels: 4 }))).toEqual([
      0, 0, 1, 1, 2, 2, 3, 3,
    ])
  })

  it('leave everyone on the only level', () => {
    expect(levelsByShare({ levels: 1 })(1)).toBe(0)
  })

  it.each([[[0.5]], [[0.5, 0.25]], [[0, 0.5]], [[25, 50]]])('are refused as %j for three levels', (thresholds) => {
    expect(() => levelsByShare({ levels: 3, thresholds })).toThrow(/need 2 rising thresholds/)
  })
})

describe('the history scheduler', () => {
  it('ranks callers by their calls in the window', () => {
    const scheduler = new HistoryScheduler({ levels: 4, window: 8 })
    for (const caller of 'AAAAABB') scheduler.charge(caller, 1)
    expect(levelsOf(scheduler, 'ABC')).toEqual([3, 2, 0])
  })

  it('agrees with a window that is kept unit by unit', () => {
    const window = 16
    const scheduler = new HistoryScheduler({ levels: 4, window })
    const levelAt = levelsByShare({ levels: 4 })
    let units = ''
    for (let step = 0, seed = 1; step < 2000; step++) {
      seed = (seed * 48_271) % 2_147_483_647
      const [caller, cost] = ['ABC'[seed % 3], (seed >> 8) % (step % 10 === 0 ? 40 : 5)]
      scheduler.charge(caller, cost)
      units = (units + caller.repeat(cost)).slice(-window)
      expect(levelsOf(scheduler, 'ABC')).toEqual(
        [...'ABC'].map((one) => levelAt((units.split(one).length - 1) / window)),
      )
    }
  })
})

describe('the decay scheduler', () => {
  // Its clock has no timers to set.
  function charged(costs, options = {}) {
    const clock = { time: 0, now: () => clock.time }
    const scheduler = new DecayScheduler({ levels: 4, clock, ...options })
    for (const [caller, cost] of Object.entries(costs)) scheduler.charge(caller, cost)
    function costsAt(time) {
      clock.time = time
      return Object.fromEntries(scheduler.costs)
    }
    return { scheduler, clock, costsAt }
  }

  it('ranks each call by the share of the calls before it', () => {
    const { scheduler } = charged({}, { thresholds: [0.25, 0.5, 0.75] })
    const levels = [...'AABBCCAAAA'].map((caller) => {
      const level = scheduler.levelOf(caller)
      scheduler.charge(caller, 1)
      return level
    })
    expect(levels).toEqual([0, 3, 0, 1, 0, 0, 1, 1, 2, 2])
  })

  it('halves costs every five seconds and drops zeros', () => {
    const { costsAt } = charged({ A: 4, B: 8 })
    expect([4999, 5000, 10_000, 15_000, 20_000].map(costsAt)).toEqual([
      { A: 4, B: 8 },
      { A: 2, B: 4 },
      { A: 1, B: 2 },
      { B: 1 },
      {},
    ])
  })

  it('makes up for the periods in which it was not asked', () => {
    const { costsAt } = charged({ A: 2 ** 40 })
    expect([14_000, 15_000, 1e12].map(costsAt)).toEqual([{ A: 2 ** 38 }, { A: 2 ** 37 }, {}])
  })

  it('weighs new work against what is left of the old', () => {
    const { scheduler, clock } = charged({ A: 800 })
    clock.time = 25_000
    scheduler.charge('B', 200)
    expect(levelsOf(scheduler, 'AB')).toEqual([0, 3])
  })

  it('goes on decaying after the clock is set back', () => {
    expect([-3_600_000, -3_595_000].map(charged({ A: 8 }).costsAt)).toEqual([{ A: 8 }, { A: 4 }])
  })
})
