import { join } from 'node:path'
import parquet from 'parquetjs-lite'
import { expect, it } from 'vitest'
import {
  array,
  decimal,
  double,
  enumOf,
  float,
  logical,
  raw,
  rawWriter,
  record,
  sized,
  unscaled,
} from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const ff = (count, last = 0xff) => sized(Buffer.concat([Buffer.alloc(count, 0xff), raw(last)]))
const reals = [[0], [-0], [-0, 0], [1, NaN], [NaN], [NaN, -2, 3], [-Infinity, 0.1], [7, Infinity], [0.1]]
const decimals = (digits) =>
  [[1n - 10n ** digits, -1n], [10n ** digits - 1n], [-5n, 5n], [255n, 128n]].map((file) => file.map(unscaled))

// For each type, the values of each file.
const CASES = {
  long: ['long', [[2n ** 63n - 1n], [-(2n ** 63n), -1], [2n ** 53n + 1n], [2 ** 31, 2 ** 32 - 1, 1], [-(2 ** 32), 5]]],
  double: ['double', reals.map((file) => file.map(double))],
  float: ['float', reals.map((file) => file.map(float))],
  string: [
    'string',
    [
      ['', 'a'],
      ['z', 'é'],
      ['\uFFFD', '😀'],
      ['a\0', 'a'],
      ['a', 'b'].map((end) => 'a'.repeat(300) + end),
      ['€'.repeat(100)],
      [`a${'😀'.repeat(80)}`],
      ['\u{10FFFF}'.repeat(80)],
      ['\x7f'.repeat(300)],
      ['\u{10FFFF}'.repeat(20)],
      ['\uD7FF'.repeat(30)],
      ['ÿ'.repeat(33)],
    ],
  ],
  bytes: [
    'bytes',
    [[ff(0), ff(0, 1)], [ff(300), ff(300, 0)], [ff(64)], [ff(100, 0)], [ff(0, 0x7f), ff(0, 0x80)], ['a'.repeat(300)]],
  ],
  small: [decimal(9, 2), decimals(9n)],
  medium: [decimal(18, 2), decimals(18n)],
  wide: [decimal(38, 9), decimals(38n)],
  time: [logical('long', 'timestamp-micros'), [[-1, -999], [1_772_359_200_000_999], [0, 1]]],
}

describeWithPython('the statistics of landed events', () => {
  it.each(Object.keys(CASES))('hide no %s from delta-rs or DuckDB', async (name) => {
    const [type, files] = CASES[name]
    const lake = await createLake({ dataset: { partitionBy: [{ type: 'identity', source: 'file' }] } })
    const event = rawWriter(lake, record('Event', { file: 'int', v: ['null', type] }))
    // Odd files repeat their values, and so have dictionaries.
    const events = files.flatMap((values, file) =>
      [...values, ...(file % 2 ? [...values, ...values] : [])].map((value) => event(file, 1, value)),
    )
    lake.send([...events, event(0, 0), event(-1, 0)])
    await lake.catchUp()
    const { queries, wrong } = await runPython(
      'from filtering import *\nprint(json.dumps(compare_filters(input)))',
      lake.path(),
    )
    expect(wrong).toEqual([])
    expect(queries).toBeGreaterThan(20)
  })
})

it('writes files in which parquetjs-lite reads the types that it knows', async () => {
  const lake = await createLake()
  const fields = {
    s: 'string',
    n: 'long',
    d: 'double',
    ok: 'boolean',
    kind: enumOf('AB'),
    maybe: ['null', 'string'],
    inner: record('Inner', { f: 'float' }),
    list: array('string'),
  }
  const event = rawWriter(lake, record('Event', fields))
  const numbers = Array.from({ length: 1000 }, (_, at) => at)
  lake.send(
    numbers.map((at) =>
      event(
        `é${at}`,
        -at,
        double(at / 2),
        raw(at % 2),
        at % 2,
        ...(at % 3 ? [1, 'm'] : [0]),
        float(at % 5),
        2,
        'x',
        `${at % 7}`,
        0,
      ),
    ),
  )
  await lake.catchUp()

  const [file] = (await lake.table()).files.values()
  const reader = await parquet.ParquetReader.openFile(join(lake.path(), file.path))
  // It turns a dictionary's numbers into text, and then throws on timestamps, so _timestamp is left out.
  const cursor = reader.getCursor([...Object.keys(fields), ['inner', 'f'], ['list', 'list', 'element']])
  for (const at of numbers) {
    const { n, maybe, ...rest } = await cursor.next()
    const list = { list: [{ element: 'x' }, { element: `${at % 7}` }] }
    expect(rest).toEqual({
      s: `é${at}`,
      d: at / 2,
      ok: at % 2 === 1,
      kind: 'AB'[at % 2],
      inner: { f: `${at % 5}` },
      list,
    })
    expect([BigInt(n), maybe ?? null]).toEqual([BigInt(-at), at % 3 ? 'm' : null])
  }
  await reader.close()
})
