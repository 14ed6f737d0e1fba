import { statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { BOUND_BYTES } from '../../../src/engine/stats.ts'
import { field, structOf } from '../../../src/engine/types.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { open, tempFolder } from '../helpers.ts'

const float = (text) => Number(text.replace('inf', 'Infinity'))
const bytes = (text) => Buffer.from(text).subarray(0, BOUND_BYTES)
const micros = (text) => BigInt(Date.parse(`${text.slice(0, 19)}Z`)) * 1000n + BigInt(text.slice(20, 26))
const times = [
  ['1969-12-31T23:59:59.999001', '1969-12-31T23:59:59.999999'],
  ['2026-03-01T10:00:00.000999'],
  ['0001-01-01T00:00:00.000000', '9999-12-31T23:59:59.999999'],
]
const floats = [['0.1'], ['-0.0'], ['0.0'], ['1', 'NaN'], ['-inf', '5'], ['7', 'inf'], ['1e-30', '3e38']]

// Each file is its values in ascending order. A file with a null as well, and one of only nulls, are added to each.
const cases = [
  ['long', 'bigint', 'int64()', BigInt, [['9007199254740993'], ['-9223372036854775808'], ['9223372036854775807']]],
  ['double', 'double', 'float64()', float, floats],
  ['float', 'float', 'float32()', (text) => Math.fround(float(text)), floats],
  ['boolean', 'boolean', 'bool_()', (text) => text === 'true', [['true'], ['false'], ['false', 'true']]],
  ['binary', 'blob', 'binary()', bytes, [['a', 'b'], ['z']]],
  [
    'string',
    'varchar',
    'string()',
    bytes,
    [['', '"\\'], ['a'.repeat(40)], ['€'.repeat(100)], ['\uFFFD', '😀'], ['\u{10FFFF}'.repeat(40)]],
  ],
  [
    'decimal(38,9)',
    'decimal(38,9)',
    'decimal128(38,9)',
    (text) => BigInt(text.replace('.', '')),
    [['12345678901234567890123456789.123456789'], ['-0.000000001'], ['1.100000000']],
  ],
  ['date', 'date', 'date32()', (text) => Date.parse(text) / 86_400_000, [['0001-01-01', '1969-12-31'], ['9999-12-31']]],
  ['timestamp', 'timestamptz', "timestamp('us','UTC')", micros, times.map((file) => file.map((time) => `${time}Z`))],
  ['timestamp_ntz', 'timestamp', "timestamp('us')", micros, times],
]

async function wrongAnswers(type, sql, arrow, boundOf, values, covered = 2) {
  const path = join(tempFolder(), 'table')
  const table = await open(new LocalStore(path))
  const files = [...values, [...values[0], null], [null]].map((texts) => ({ texts, ...table.newDataFile({}) }))
  await runPython(
    `import pyarrow as pa, pyarrow.parquet as pq
os.mkdir(input['path'])
for at, file in enumerate(input['files']):
    v = pa.array(file['texts'], pa.string()).cast(pa.${arrow})
    pq.write_table(pa.table({'id': [at] * len(v), 'v': v}), input['path'] + '/' + file['path'], write_statistics=False)`,
    { path, files },
  )
  const add = files.map(({ texts, ...file }, at) => {
    const bounds = texts.filter((text) => text !== null).map(boundOf)
    const range = bounds.some(Number.isNaN) ? {} : { min: bounds[0], max: bounds.at(-1) }
    const columns = [
      { path: ['id'], type: 'long', nullCount: 0, min: BigInt(at), max: BigInt(at) },
      { path: ['v'], type, nullCount: texts.length - bounds.length, ...range },
    ]
    const { size } = statSync(join(path, file.path))
    return { ...file, size, partitionValues: {}, stats: { rows: texts.length, columns: columns.slice(0, covered) } }
  })
  await table.commit({ schema: structOf([field('id', 'long'), field('v', type)]), add, marks: [] })

  const script = 'from skipping import differences\nprint(json.dumps(differences(*input)))'
  return runPython(script, [path, sql, values.flat()])
}

describeWithPython('statistics', () => {
  it.each(cases)('hide no %s from delta-rs, DuckDB, pyarrow or Polars', async (...column) => {
    expect(await wrongAnswers(...column)).toEqual([])
  })

  it('hide nothing in a column that they do not cover', async () => {
    expect(await wrongAnswers('long', 'bigint', 'int64()', BigInt, [['1', '5']], 1)).toEqual([])
  })

  it('are used by each of those readers, so that a wrong bound would show', async () => {
    const wrong = await wrongAnswers('long', 'bigint', 'int64()', (text) => BigInt(text) + 1n, [['1', '5']])
    expect(new Set(wrong.map((line) => line.split(':')[0]))).toEqual(
      new Set(['delta-rs', 'duckdb', 'pyarrow', 'polars']),
    )
  })
})
