import { expect, it } from 'vitest'
import { sleep } from '../../src/core/clock.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { FaultyStore } from '../support/faulty-store.ts'
import { append, open } from './helpers.ts'

/** Writers that commit without a pause, each with its own time for a request. Gives each one's count. */
async function race(latencies, seconds, store = new MemoryStore()) {
  const clock = new FakeClock()
  await append(await open(store, { clock }))
  const end = clock.now() + seconds * 1000
  let running = latencies.length
  const counts = latencies.map(async (latency, index) => {
    const table = await open(new FaultyStore(store, () => sleep(clock, latency)), { clock })
    let count = 0
    while (clock.now() < end) {
      await table.commit({ marks: [{ key: `writer/${index}`, expect: count || undefined, next: count + 1 }] })
      if (clock.now() < end) count++
    }
    running--
    return count
  })
  while (running > 0 && clock.now() < end + 60_000) await clock.advance(20, 2)
  return Promise.all(counts)
}

it.each([[[20, 20, 60]], [[20, 160]], [[20, 20, 20, 20, 40, 60]]])(
  'lets each writer commit, at latencies of %j',
  async (latencies) => {
    const store = new MemoryStore()
    const counts = await race(latencies, 60, store)
    expect(Math.min(...counts), `${counts}`).toBeGreaterThanOrEqual(4)
    expect(await store.list('_sluice/waiting')).toEqual([])
  },
)

it('clears away the note of a writer that died', async () => {
  const store = new MemoryStore()
  await store.put('_sluice/waiting/1-dead.note', [])
  expect((await race([20], 10, store))[0]).toBeGreaterThan(20)
  expect(await store.list('_sluice/waiting')).toEqual([])
})
