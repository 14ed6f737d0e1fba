import { describe, expect, it } from 'vitest'
import { FairQueue, WeightedRoundRobin } from '../../../src/core/capacity/fair-queue.ts'
import { DecayScheduler } from '../../../src/core/capacity/schedulers.ts'
import { ConfigError } from '../../../src/core/errors.ts'

const times = (count, step) => Array.from({ length: count }, step).join('')

/** A caller's name is its level. */
const queueOf = (options = {}) =>
  new FairQueue({
    levels: 4,
    scheduler: { levelOf: Number, charge() {} },
    multiplexer: new WeightedRoundRobin({ levels: 4 }),
    ...options,
  })

describe('weighted round robin', () => {
  it.each([
    [{ levels: 4 }, '000000001111223'],
    [{ levels: 3, weights: [1, 3, 2] }, '011122'],
    [{ levels: 1 }, '0'],
  ])('with %j repeats %s', (options, round) => {
    const multiplexer = new WeightedRoundRobin(options)
    expect(times(round.length * 3, () => multiplexer.next())).toBe(round.repeat(3))
  })

  it.each([{ levels: 0 }, { levels: 2, weights: [1, 2, 3] }, { levels: 2, weights: [1, 0] }])(
    'refuses %j',
    (options) => {
      expect(() => new WeightedRoundRobin(options)).toThrow(ConfigError)
    },
  )
})

describe('the fair queue', () => {
  it('refuses to have no levels', () => {
    expect(() => queueOf({ levels: 0 })).toThrow(/^fairness\.levels/)
  })

  it('takes from another level when the named one is empty', () => {
    const queue = queueOf({ multiplexer: { next: () => 0 } })
    queue.put('1', 'a')
    expect([queue.take(), queue.take()]).toEqual(['a', undefined])
  })

  it('serves busy levels by weight, each in order of arrival', () => {
    const queue = queueOf()
    for (const turn of 'abcdefghi') queue.put('0', turn)
    for (const turn of 'JKLMN') queue.put('1', turn)
    for (const turn of 'opq') queue.put('2', turn)
    for (const turn of 'RS') queue.put('3', turn)
    expect(times(16, () => queue.take())).toBe('abcdefghJKLMopRi')
  })

  it('holds a turn once, also when its level changes, until it is removed', () => {
    const queue = queueOf()
    queue.put('3', 'a')
    queue.put('0', 'a')
    expect([queue.size, queue.remove('a'), queue.remove('a'), queue.take()]).toEqual([1, true, false, undefined])
  })

  it("serves a quiet topic ahead of a backlog's hundred partitions", () => {
    const queue = queueOf({ scheduler: new DecayScheduler({ levels: 4, clock: { now: () => 0 } }) })
    queue.charge('backlog', 1e9)
    queue.charge('quiet', 100)
    for (let partition = 0; partition < 100; partition++) queue.put('backlog', partition)
    queue.put('quiet', 'quiet')
    expect(queue.take()).toBe('quiet')
  })

  it.each([4, -1, 0.5, undefined])('names the plugin that gives the level %s, and keeps the turn', (level) => {
    expect(() => queueOf({ scheduler: { levelOf: () => level } }).put('a', 'a')).toThrow(/^fairness\.scheduler/)
    const queue = queueOf({ multiplexer: { next: () => level } })
    queue.put('0', 'a')
    expect(() => queue.take()).toThrow(/^fairness\.multiplexer/)
    expect(queue.size).toBe(1)
  })
})
