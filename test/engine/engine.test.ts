import { uncompressSync } from 'snappy'
import { expect, it, onTestFinished, vi } from 'vitest'
import { Columns } from '../../src/engine/columns.ts'
import { seededRandom } from '../sources/kafka/batches.ts'

const leafOf = (type) => ({ path: ['a'], type, def: 1, rep: 0 })

function columnsOfLongs(values, ColumnsClass = Columns) {
  const columns = new ColumnsClass([leafOf('long')])
  const levels = new Uint8Array(values.length).fill(1)
  columns.at(0).addLevels(0, values.length, levels, levels)
  columns.at(0).addValues(values, values.length)
  return columns
}

it.each([1, 2, 3])('compresses plain longs to what the snappy library reads back, seed %i', (seed) => {
  const below = seededRandom(seed)
  const random = () => below(2 ** 32) / 2 ** 32
  let pages = 0
  for (let round = 0; round < 100; round++) {
    // Steps of every size, and now and then a run of one value.
    const values = new BigInt64Array(1 + Math.floor(random() ** 4 * 70_000))
    const [bits, stays] = [1 + Math.floor(random() * 64), random() * 0.4]
    for (let at = 1, run = 0; at < values.length; at++, run--) {
      if (run <= 0 && random() < stays / 20) run = random() * 20
      values[at] = values[at - 1] + (run > 0 ? 0n : 1n + BigInt(Math.floor(random() * 2 ** bits)))
    }
    const columns = columnsOfLongs(values)
    const column = columns.at(0)
    const { entries, dictionary } = column.encode(values.length)
    for (let done = 0; done < entries && !dictionary; pages++) {
      const page = column.nextPage()
      const body = Buffer.from(page.body)
      expect(body.equals(uncompressSync(Buffer.from(column.compressLongs(page)))), `round ${round}`).toBe(true)
      done += page.entries
    }
    columns.free()
  }
  expect(pages).toBeGreaterThan(80)
})

it('drops an engine that has grown, but not while anyone has columns in it', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout'] })
  onTestFinished(() => void vi.useRealTimers())
  vi.resetModules()
  const { Columns: Fresh } = await import('../../src/engine/columns.ts')
  const small = columnsOfLongs(BigInt64Array.of(7n), Fresh)
  columnsOfLongs(new BigInt64Array(8 << 20), Fresh).free()
  vi.advanceTimersByTime(60_000)

  const later = new Fresh([leafOf('long')])
  expect(later.engine).toBe(small.engine)
  expect(small.at(0).encode(1).bounds).toEqual({ min: 7n, max: 7n })
  later.free()
  small.free()
  expect(new Fresh([leafOf('long')]).engine.bytes.length).toBeLessThan(small.engine.bytes.length / 4)
})
