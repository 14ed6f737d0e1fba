import { setImmediate } from 'node:timers/promises'
import { expect, it, vi } from 'vitest'
import { soleCapacity } from '../../../src/core/capacity/capacity.ts'
import { SliceTables } from '../../../src/sources/kafka/batches/record-cursor.ts'
import { peakOf } from '../../support/peak.ts'
import { fakeBroker } from './fake-broker.ts'

const BUDGET = 16 << 20
const GZIP = 1
const kilobytes = (count) => Array(count).fill('x'.repeat(1000))

/** Reads as a lane does, and checks that no offset is missed or repeated. */
async function drain(reader, end, from = 0) {
  for (let next = from; next < end; ) {
    await reader.ready()
    await setImmediate()
    const { count, offsets, nextOffset } = await reader.next()
    if (count > 0) expect([offsets[0], offsets[count - 1]]).toEqual([next, next + count - 1])
    next += count
    expect(nextOffset).toBe(next)
    await setImmediate()
  }
  reader.close()
}

it('reads a backlog of ten times the budget in 40 partitions within the shares, and gives all back', async () => {
  const capacity = soleCapacity(BUDGET)
  const { fetched, unpacked } = capacity.memory
  const peaks = [peakOf(fetched), peakOf(unpacked)]
  const broker = fakeBroker(capacity)
  const partitions = broker.createTopic('big', 40)
  for (const partition of partitions) partition.append(kilobytes(50), { times: 85 })
  await Promise.all(partitions.map((partition) => drain(partition.read(0), 50 * 85)))
  expect(broker.sentBytes).toBeGreaterThan(10 * BUDGET)
  expect(peaks[0].bytes).toBeLessThanOrEqual(fetched.limit)
  expect(peaks[1].bytes).toBeLessThanOrEqual(unpacked.limit + new SliceTables().heldBytes)
  await vi.waitFor(() => expect(capacity.memory.used).toBe(0))
  expect(broker.troubles).toEqual([])
})

it('unpacks highly compressible batches only as far as there is room, and one more', async () => {
  const capacity = soleCapacity(BUDGET)
  const peak = peakOf(capacity.memory.unpacked)
  const partitions = fakeBroker(capacity).createTopic('zeros', 12)
  for (const partition of partitions) partition.append(kilobytes(4000), { times: 2, codec: GZIP })
  await Promise.all(partitions.map((partition) => drain(partition.read(0), 8000)))
  expect(peak.bytes).toBeGreaterThan(4e6)
  expect(peak.bytes).toBeLessThan(capacity.memory.unpacked.limit + 4.5e6)
})

it('passes the share by one oversized reply at most, however many brokers send them', async () => {
  const capacity = soleCapacity(BUDGET)
  const peak = peakOf(capacity.memory.fetched)
  const broker = fakeBroker(capacity)
  const partitions = [...'abcdef'].flatMap((name) => broker.createTopic(name, 1, `broker ${name}`))
  for (const partition of partitions) partition.append(kilobytes(9000), { times: 2 })
  await Promise.all(partitions.map((partition) => drain(partition.read(0), 18_000)))
  expect(peak.bytes).toBeLessThan(capacity.memory.fetched.limit + 9.1e6)
  await vi.waitFor(() => expect(capacity.memory.used).toBe(0))
})

it('takes memory back from readers that stand still, which later go on where they were', async () => {
  const capacity = soleCapacity(BUDGET)
  const broker = fakeBroker(capacity)
  const [stuck, [moving]] = [broker.createTopic('stuck', 30), broker.createTopic('moving')]
  for (const partition of [...stuck, moving]) partition.append(kilobytes(100), { times: 10 })
  const readers = stuck.map((partition) => partition.read(0))
  const readiness = readers.map((reader) => reader.ready())
  await vi.waitFor(() => expect(capacity.memory.fetched.used).toBeGreaterThan(capacity.memory.fetched.limit * 0.625))
  await drain(moving.read(0), 1000)
  await Promise.all(readers.map((reader, at) => readiness[at].then(() => drain(reader, 1000))))
})
