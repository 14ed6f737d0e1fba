import { expect, it } from 'vitest'
import { loosened, statsJson } from '../../../src/table/delta/statistics.ts'

const column = (path, type, min, max = min) => ({ path, type, nullCount: 0, min, max })
const text = (...columns) => statsJson({ rows: 1, columns }, ['day'])
function bounds(type, min, max = min) {
  const { minValues, maxValues } = JSON.parse(text(column(['v'], type, min, max)))
  return [minValues.v, maxValues.v]
}

it('writes longs and decimals digit for digit', () => {
  expect(text(column(['a'], 'long', 9007199254740993n), column(['b', 'c'], 'decimal(38,9)', -1n))).toContain(
    '"minValues":{"a":9007199254740993,"b":{"c":-0.000000001}}',
  )
})

it('rounds times outwards, and omits those that have no four-digit year', () => {
  expect(bounds('timestamp', -1n, 1n)).toEqual(['1969-12-31T23:59:59.999Z', '1970-01-01T00:00:00.001Z'])
  expect(bounds('timestamp', 0n, 2n ** 63n - 1n)).toEqual([undefined, undefined])
  expect(bounds('timestamp_ntz', -(2n ** 63n), 0n)).toEqual([undefined, undefined])
  expect(bounds('date', 0, 2 ** 31 - 1)).toEqual([undefined, undefined])
})

it('cuts long strings between characters, to bounds that still enclose them', () => {
  expect(bounds('string', Buffer.from('😀'.repeat(70)).subarray(0, 255))).toEqual([
    '😀'.repeat(32),
    `${'😀'.repeat(31)}😁`,
  ])
  expect(bounds('string', Buffer.from(`a${'\uD7FF'.repeat(40)}`))[1]).toBe('b')
})

it("covers the first 32 columns and Sluice's own, but no partition column", () => {
  const names = ['day', '__proto__', ...Array.from({ length: 40 }, (_, at) => `c${at}`), '_offset']
  const { nullCount } = JSON.parse(text(...names.map((name) => column([name], 'integer', 1))))
  expect(Object.keys(nullCount)).toEqual([...names.slice(1, 33), '_offset'])
})

const BOUNDS = '{"numRecords":3,"maxValues":{"id":9223372036854775807,"__proto__":1,"tightBounds":true}'

it.each([
  [`${BOUNDS}}`, BOUNDS],
  [`${BOUNDS},"tightBounds":true}`, BOUNDS],
  [`${BOUNDS},"tightBounds":false}`, BOUNDS],
  ['{"tightBounds": true, "numRecords": 3}', '{"numRecords":3'],
  ['{}', '{"numRecords":3'],
  [undefined, '{"numRecords":3'],
])('marks %s as loose for a file with a deletion vector', (stats, kept) => {
  expect(loosened(stats, 3)).toBe(`${kept},"tightBounds":false}`)
})
