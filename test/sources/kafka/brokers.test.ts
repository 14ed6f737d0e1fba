import { expect, it, onTestFinished, vi } from 'vitest'
import { Brokers } from '../../../src/sources/kafka/brokers.ts'
import { KafkaError } from '../../../src/sources/kafka/failures.ts'

/** What a broker says: the members, each a letter, and the one partition of topic `t`, unless it has no leader. */
function says(members, leader, epoch = 0, id = 'first') {
  const topic = { name: 't', id, error: 0, leaders: [{ address: leader, epoch, replicas: 2 }] }
  return {
    brokers: [...members].map((address) => ({ address, rack: '' })),
    topics: new Map(leader ? [['t', topic]] : []),
  }
}

async function leaderBy(brokers, answers) {
  const { view } = await brokers.compare(async (address) => {
    if (!answers[address]) throw new KafkaError(`${address} is down`)
    return { address, ...(await answers[address]) }
  })
  return view.topics.get('t')?.leaders[0].address
}

it.each([
  ['by its epoch', says('ab', 'a', 1), says('ab', 'b', 2)],
  ['by the list of members, where there are no epochs', says('ab', 'a', -1), says('b', 'b', -1)],
  ['though it lacks a new topic', says('ab'), says('ab', 'b')],
  ['though it has an earlier topic of the name', says('ab', 'a', 7), says('b', 'b', 0, 'second')],
])('sees through a stale seed %s', async (_, a, b) => {
  expect(await leaderBy(new Brokers(['a']), { a, b })).toBe('b')
})

it('keeps to a newer epoch while only the stale broker answers, and doubts that one', async () => {
  const brokers = new Brokers(['a'])
  await leaderBy(brokers, { a: says('ab', 'a', 1), b: says('b', 'b', 2) })
  expect(brokers.doubt).toBeUndefined()
  expect(await leaderBy(brokers, { a: says('ab', 'a', 1) })).toBe('b')
  expect(brokers.doubt).toContain('no answer from b')
})

it('follows a cluster that has gone back as a whole', async () => {
  const brokers = new Brokers(['a'])
  await leaderBy(brokers, { a: says('ab', 'b', 5), b: says('ab', 'b', 5) })
  expect(await leaderBy(brokers, { a: says('ab', 'a', 1), b: says('ab', 'a', 1) })).toBe('a')
})

it('waits for a broker that hangs only once', async () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const brokers = new Brokers(['a'])
  const answers = { a: says('abc', 'a'), b: new Promise(() => {}), c: says('abc', 'a') }
  const first = leaderBy(brokers, answers)
  await vi.advanceTimersByTimeAsync(5000)
  expect([await first, await leaderBy(brokers, answers), brokers.doubt]).toEqual(['a', 'a', undefined])
})

it('does not take a bug for a broker that is down', async () => {
  await expect(new Brokers(['a']).compare(() => Promise.reject(new TypeError()))).rejects.toBeInstanceOf(TypeError)
  await expect(leaderBy(new Brokers(['a', 'b']), {})).rejects.toMatchObject({ code: 'SOURCE_FAILED' })
})
