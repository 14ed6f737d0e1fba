import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import {
  array,
  decimal,
  enumOf,
  land,
  logical,
  map,
  pin,
  raw,
  rawWriter,
  record,
  unscaled,
  withDefault,
} from './helpers.ts'

const event = (fields) => record('Event', fields)
const [opened, closed] = ['Opened', 'Closed'].map((name) => record(name, { account: 'string' }))
const failed = ({ letters }) => letters.map(({ offset, cause }) => [Number(offset), cause.code, cause.path])
const mismatches = (path, ...offsets) => offsets.map((offset) => [offset, 'SCHEMA_MISMATCH', path])

/** Makes the table one whose columns do not say which named types they were made for. */
function forgetTypeNames(lake) {
  const log = join(lake.path(), '_delta_log')
  for (const file of readdirSync(log).map((name) => join(log, name)))
    writeFileSync(file, readFileSync(file, 'utf8').replace(/\\"sluice.avroType\\":\\"\w+\\"/g, ''))
}

describeWithPython('a union that gains a branch of the same shape', () => {
  const fixed = (name) => ({ type: 'fixed', name, size: 1 })
  const cents = (name) => ({ ...fixed(name), logicalType: 'decimal', precision: 2, scale: 2 })
  it.each([
    ['record', opened, closed, ['a'], { account: 'a' }],
    ['record in another namespace', opened, { ...opened, namespace: 'other' }, ['a'], { account: 'a' }],
    ['record without fields', record('On', {}), record('Off', {}), [], true],
    ['enum', enumOf('A', { name: 'Was' }), enumOf('A', { name: 'Is' }), [0], 'A'],
    ['fixed', fixed('Md5'), fixed('Sha'), [raw(1)], 'AQ=='],
    ['decimal', cents('Credit'), cents('Debit'), [raw(1)], '0.01'],
    ['bytes beside a string', 'string', 'bytes', ['a'], 'a'],
  ])('keeps a new %s out of the column, wherever it stands', async (_, first, second, parts, value) => {
    const lake = await createLake()
    const version = (...branches) => rawWriter(lake, event({ state: ['null', ...branches] }))
    await land(lake, [version(first)(1, ...parts)])
    const [v2, v3] = [version(first, second), version(second, first)]
    const landed = await land(lake, [v2(1, ...parts), v2(2, ...parts), v3(1, ...parts), v3(2, ...parts)])
    expect(landed.fields).toEqual(Array(3).fill({ state: value }))
    expect(failed(landed)).toEqual(mismatches('state', 2, 3))
  })

  it('does so inside arrays and maps, and adds no column for that branch', async () => {
    const lake = await createLake()
    const version = (...branches) => rawWriter(lake, event({ all: map(array(['null', ...branches])) }))
    const one = (branch) => [1, 'k', 1, branch, 'a', 0, 0]
    await land(lake, [version(opened)(...one(1))])
    const v2 = version(record('Closed', { account: 'string', why: 'null' }), opened)
    const landed = await land(lake, [v2(...one(1)), v2(...one(2))])
    expect(landed.fields).toEqual(Array(2).fill({ all: [['k', [{ account: 'a' }]]] }))
    expect(failed(landed)).toEqual(mismatches('all{}[]', 1))
  })

  it('parks a pinned dataset whose schema gains it', async () => {
    const lake = await createLake()
    pin(lake, event({ state: ['null', opened] }))
    const value = rawWriter(lake, event({ state: ['null', opened] }))(1, 'a')
    await land(lake, [value])
    pin(lake, event({ state: ['null', opened, closed] }))
    await expect(land(lake, [value])).rejects.toThrow(/at state: .*record Closed/)
  })

  it('learns what an older column holds from the next event', async () => {
    const lake = await createLake()
    const v1 = rawWriter(lake, event({ state: ['null', opened] }))
    await land(lake, [v1(1, 'a')])
    const v2 = rawWriter(lake, event({ state: ['null', closed, opened] }))
    forgetTypeNames(lake)
    await land(lake, [v1(1, 'b')])
    const landed = await land(lake, [v2(1, 'c'), v2(2, 'd')])
    expect(landed.fields.map(({ state }) => state)).toEqual(['a', 'b', 'd'].map((account) => ({ account })))
    expect(failed(landed)).toEqual(mismatches('state', 2))
  })

  it('names the record in each row of an older column that it meets first', async () => {
    const lake = await createLake()
    const v1 = rawWriter(lake, event({ state: ['null', opened] }))
    await land(lake, [v1(1, 'a')])
    const v2 = rawWriter(lake, event({ state: ['null', closed, opened] }))
    forgetTypeNames(lake)
    await land(lake, [v2(1, 'b'), v2(2, 'c'), v1(1, 'd'), v2(0)])
    const { fields, causes } = await land(lake, [v2(1, 'e')], { reader: 'duckdb' })
    const names = [null, 'Closed', 'Opened', 'Opened', undefined, 'Closed']
    expect([fields.map(({ state }) => state?._branch), causes]).toEqual([names, []])
  })
})

describeWithPython('a column keeps one unit', () => {
  const [millis, micros] = ['millis', 'micros'].map((unit) => logical('long', `timestamp-${unit}`))
  it.each([
    ['long', micros],
    ['long', millis],
    ['double', micros],
    ['int', logical('int', 'date')],
    ['long', logical('long', 'time-micros')],
    ['long', { type: 'long', 'connect.name': 'io.debezium.time.MicroTimestamp' }],
    [micros, 'long'],
    [logical('long', 'time-micros'), 'long'],
    [millis, logical('long', 'local-timestamp-millis')],
    ['bytes', decimal(9, 2)],
  ])('when %j becomes %j, followed or pinned', async (before, after) => {
    const zero = (type) => (type === 'double' ? Buffer.alloc(8) : (type.type ?? type) === 'bytes' ? unscaled(0n) : 0)
    for (const isPinned of [false, true]) {
      const lake = await createLake()
      if (isPinned) pin(lake, event({ at: before }))
      lake.send([before, after].map((at) => rawWriter(lake, event({ at }))(zero(at))))
      await lake.catchUp()
      expect(failed({ letters: await lake.letters() })).toEqual(mismatches('at', 1))
    }
  })

  it('when a pinned schema gives a plain long the unit of milliseconds', async () => {
    const lake = await createLake()
    pin(lake, event({ at: millis }))
    const [plain, fine] = ['long', micros].map((at) => rawWriter(lake, event({ at })))
    expect((await land(lake, [plain(7), fine(7000)])).fields).toEqual([{ at: '7000' }, { at: '7000' }])
  })

  it('when the pinned schema itself changes', async () => {
    const lake = await createLake()
    pin(lake, event({ at: 'long' }))
    await land(lake, [rawWriter(lake, event({ at: 'long' }))(7)])
    pin(lake, event({ at: micros }))
    await expect(land(lake, [rawWriter(lake, event({ at: micros }))(7000)])).rejects.toThrow(
      "at at: timestamp-micros does not fit the table's long column",
    )
  })
})

describeWithPython("a pinned schema is read as Avro's specification says", () => {
  it('renames by aliases before it matches names', async () => {
    const lake = await createLake()
    const renamed = { legal_name: withDefault('string', '-', { aliases: ['name'] }) }
    const schema = event({ name: withDefault('string', '-'), ...renamed })
    pin(lake, schema)
    const { fields } = await land(lake, [
      rawWriter(lake, event({ name: 'string' }))('Ann Ltd'),
      rawWriter(lake, schema)('Bo', 'Bo Ltd'),
      rawWriter(lake, event({ legal_name: 'string', name: 'string' }))('Cy Ltd', 'Cy'),
    ])
    expect(fields).toEqual([
      { legal_name: 'Ann Ltd', name: '-' },
      { legal_name: 'Bo Ltd', name: 'Bo' },
      { legal_name: 'Cy Ltd', name: 'Cy' },
    ])
  })

  it('lets names move along a chain, or swap', async () => {
    const lake = await createLake()
    const was = (alias) => ({ field: { type: 'string', aliases: [alias] } })
    const schema = event({ a: was('b'), b: was('c'), x: was('y'), y: was('x') })
    pin(lake, schema)
    const old = rawWriter(lake, event({ b: 'string', c: 'string', x: 'string', y: 'string' }))
    const { fields } = await land(lake, [old(...'AByx'), rawWriter(lake, schema)(...'ABxy')])
    expect(fields).toEqual(Array(2).fill({ a: 'A', b: 'B', x: 'x', y: 'y' }))
  })

  it("gives a union's default to the first branch that it matches", async () => {
    const lake = await createLake()
    const needy = record('Needy', { x: ['null', 'int'] })
    pin(
      lake,
      event({
        real: withDefault(['float', 'double'], 0.1),
        keyed: withDefault([map('string'), 'string'], { string: 'x' }),
        word: withDefault(['double', 'string'], 'NaN'),
        lone: withDefault('double', 'NaN'),
        shape: withDefault([needy, record('A', { y: 'int' }), record('B', { y: 'int', z: 'int' })], { y: 1, z: 2 }),
      }),
    )
    expect((await land(lake, [rawWriter(lake, event({}))()])).fields).toEqual([
      {
        real: { float: Math.fround(0.1), double: null },
        keyed: { map: [['string', 'x']], string: null },
        word: { double: null, string: 'NaN' },
        lone: 'NaN',
        shape: { Needy: null, A: { y: 1 }, B: null },
      },
    ])
  })
})
