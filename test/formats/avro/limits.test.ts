import { describe, expect, it } from 'vitest'
import { MAX_HEADERS } from '../../../src/core/slice.ts'
import { LIMITS, MAX_COLUMN_DEPTH } from '../../../src/engine/limits.ts'
import { Layout } from '../../../src/formats/layout.ts'
import { SchemaCache } from '../../../src/formats/schema-cache.ts'
import { WriterSchema } from '../../../src/formats/writer-schema.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { array, enumOf, land, map, rawWriter, record } from './helpers.ts'

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))
const nested = (depth, wrap, core = 'string') => times(depth, (at) => at).reduce(wrap, core)
const fieldsOf = (count, type, name = (at) => `f${at}`) => Object.fromEntries(times(count, (at) => [name(at), type]))
const inRecord = (inner, at) => record(`R${at}`, { a: inner })

/** What becomes of the last schema, after the others have widened a table. */
function outcome(...schemas) {
  let layout = Layout.open(null, { key: 'bytes', headers: false, partitionBy: [] })
  let result: unknown
  for (const schema of schemas) {
    const writer = new SchemaCache().literal(typeof schema === 'string' ? schema : JSON.stringify(schema))
    result = writer instanceof WriterSchema ? layout.compile(writer, 'value') : writer
    if (result instanceof Layout) {
      layout = result
      result = layout.compile(writer, 'value')
    }
  }
  return result instanceof Error ? `${result.code}: ${result.message}` : result.code instanceof Uint8Array && 'compiled'
}

describe('a hostile schema', () => {
  const doubling = (core) =>
    nested(26, (inner, at) => record(`R${at}`, { a: inner, b: at === 0 ? core : `R${at - 1}` }), core)
  const forking = nested(
    24,
    (inner, at) => [
      record(`A${at}`, { a: inner }),
      record(`B${at}`, { a: at ? [`A${at - 1}`, `B${at - 1}`] : 'Empty' }),
    ],
    record('Empty', {}),
  )
  const manySymbols = enumOf(times(300_000, (at) => `S${at}`))

  it.each([
    ['doubles at each level', [doubling('long')], /more than 10000 columns/],
    ['doubles with no bytes', [doubling('null')], /more than 10000 columns/],
    ['forks at each level of known columns', [nested(26, inRecord), record('R25', { a: forking })], /too many fields/],
    ['repeats a huge enum', [record('R', { e: manySymbols, ...fieldsOf(9000, 'Kind') })], /too many fields/],
    [
      'repeats a huge name',
      [record('R', { e: record('L', { ['x'.repeat(1e6)]: 'int' }), ...fieldsOf(9000, 'L') })],
      /name is longer/,
    ],
    ['has too many fields', [record('R', fieldsOf(LIMITS.columns, 'int'))], /more than 10000 columns/],
    ['has too many branches', [record('R', { a: times(500_000, () => 'null') })], /too many fields/],
    ['nests too deep', [nested(LIMITS.schemaDepth + 1, array)], /more than 256 levels/],
    [
      'nests too deep by name',
      [record('R', Object.fromEntries(times(300, (at) => [at, inRecord(at ? `R${at - 1}` : 'int', at)])))],
      /more than 256 levels/,
    ],
    ['is a million brackets', ['['.repeat(1e6)], /more than 256 levels/],
    ['is too large', [record('R', {}, { doc: 'x'.repeat(LIMITS.schemaBytes) })], /larger than 8 MiB/],
  ])('is refused if it %s', (_, schemas, message) => {
    const result = outcome(...schemas)
    expect(result).toMatch(/^LIMIT_EXCEEDED/)
    expect(result).toMatch(message)
  })

  it('compiles if it is merely wide, deep, or full of names that clash', () => {
    const clashing = (at) => at.toString(2).padStart(14, '0').replaceAll('0', 'a').replaceAll('1', 'A')
    expect(outcome(record('R', fieldsOf(LIMITS.columns - 8, ['null', 'string'], clashing)))).toBe('compiled')
    expect(outcome(nested(LIMITS.schemaDepth, inRecord))).toBe('compiled')
  })
})

describeWithPython('names and nesting', () => {
  it('keeps names that look like code as text', async () => {
    const lake = await createLake()
    const code = '"`\'*/\\\u2028throw+1//{x}'
    const names = ['__proto__', 'constructor', 'toString', 'a.b', code]
    const schema = record('constructor', {
      ...Object.fromEntries(names.map((name) => [name, 'string'])),
      kind: enumOf([code]),
      m: map('int'),
    })
    const { fields } = await land(lake, [rawWriter(lake, schema)(...names, 0, 1, '__proto__', 1, 0)])
    expect(Object.entries(fields[0])).toEqual([
      ...names.map((name) => [name.replace(/[{}]/g, '_'), name]),
      ['kind', code],
      ['m', [['__proto__', '1']]],
    ])
  })

  const depth = MAX_COLUMN_DEPTH + 10
  it.each([
    ['structs', inRecord, [], []],
    ['arrays', array, [1], [0]],
    ['maps', map, [1, 'k'], [0]],
    ['arrays of structs', (inner, at) => array(inRecord(inner, at)), [1], [0]],
    ['unions', (inner, at) => ['int', inRecord(inner, at)], [1], []],
  ])('lets every reader read %s at any depth, also from a checkpoint', async (_, wrap, open, close) => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 1 } } })
    const event = rawWriter(lake, record('Top', { deep: nested(depth, wrap) }))
    const value = event(...times(depth, () => open).flat(), 'the core', ...times(depth, () => close).flat())
    lake.send([value, value])
    await lake.catchUp()
    const read = await runPython(
      `import polars as pl
from deltalake import DeltaTable
from readers import read
DeltaTable(input).create_checkpoint()
tables = [read(input, 'delta-rs').to_pylist(), read(input, 'duckdb').to_pylist(), pl.read_delta(input).to_dicts()]
print(json.dumps([str(rows).count('the core') for rows in tables]))`,
      lake.path(),
    )
    expect(read).toEqual([2, 2, 2])
  })
})

describeWithPython('a dataset that keeps headers', () => {
  it('lands as many as the limit allows, and makes a letter of an event with more', async () => {
    const lake = await createLake({ dataset: { headers: true } })
    const value = rawWriter(lake, record('Event', { id: 'long' }))(1)
    const withHeaders = (count) => ({ value, headers: Array(count).fill({ key: '', value: null }) })
    const { rows, causes } = await land(lake, [MAX_HEADERS + 1, MAX_HEADERS].map(withHeaders))
    expect(rows.map(({ _headers }) => _headers.length)).toEqual([MAX_HEADERS])
    expect(causes).toEqual([`0 LIMIT_EXCEEDED _headers: the event has more than ${MAX_HEADERS} headers`])
  })
})
