import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { asyncBufferFromFile, parquetMetadataAsync } from 'hyparquet'
import { expect, it, onTestFinished, vi } from 'vitest'
import { WeightedRoundRobin } from '../../src/core/capacity/fair-queue.ts'
import { createLake } from '../support/lake.ts'

async function landOne(settings) {
  const lake = await createLake(settings)
  lake.send([lake.writer({ type: 'string' })('a')])
  await lake.catchUp()
  return lake
}

it.each([
  [undefined, 'SNAPPY'],
  ['zstd', 'ZSTD'],
  ['gzip', 'GZIP'],
  ['none', 'UNCOMPRESSED'],
])('writes the compression %s as %s', async (compression, codec) => {
  const lake = await landOne({ config: { defaults: compression && { compression } } })
  const file = readdirSync(lake.path()).find((name) => name.endsWith('.parquet'))
  const { row_groups } = await parquetMetadataAsync(await asyncBufferFromFile(join(lake.path(), file)))
  expect(new Set(row_groups[0].columns.map(({ meta_data }) => meta_data.codec))).toEqual(new Set([codec]))
})

it('serves the levels by fairness.weights', async () => {
  const next = vi.spyOn(WeightedRoundRobin.prototype, 'next')
  onTestFinished(() => next.mockRestore())
  await landOne({ config: { fairness: { levels: 2, weights: [1, 3] } } })
  const [multiplexer] = next.mock.contexts
  expect(Array.from({ length: 4 }, () => multiplexer.next()).sort()).toEqual([0, 1, 1, 1])
})
