import { expect, it } from 'vitest'
import { replayLetters, showLetter, widen } from '../../../src/index.ts'
import { paste } from '../../operations/letters/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { proto3, protoWriter } from '../protobuf/helpers.ts'
import { bytesOf, jsonLake, land, typesOf } from './helpers.ts'

async function commit(lake, values) {
  lake.send(values.map(bytesOf))
  await lake.catchUp()
}

describeWithPython('JSON values of several kinds', () => {
  it.each(['fail', 'keep'])('give a new column the kind of most, with typeConflicts %s', async (typeConflicts) => {
    const lake = await jsonLake({ typeConflicts })
    await commit(lake, [{ old: 'x', guess: null }])
    const stray = { id: 0, p: 'n/a', guess: '?', list: [{ n: '-' }], tags: [0], at: 'none' }
    const usual = (p) => ({ id: 1, p, guess: 1, list: [{ n: 1 }], tags: ['a'], at: { x: p === 1 ? '' : 2 } })
    await commit(lake, [stray, ...[1, 2, 3, 4.5].map(usual), { old: 1 }, { old: 2 }])
    const { _rest, at, ...types } = await typesOf(lake)
    expect(Object.entries(types).join(' ')).toBe(
      'old,string guess,long id,long p,double list,array<struct<n: long' +
        (_rest ? ', _rest: string' : '') +
        '>> tags,array<string>',
    )
    expect(at).toMatch(/^struct<x: long/)
    expect((await lake.letters()).map(({ offset }) => Number(offset))).toEqual(_rest ? [] : [1, 2, 6, 7])
  })

  it("land in a union's struct by the printed commands, which then grows by itself", async () => {
    const lake = await jsonLake()
    await commit(lake, [{ p: 'n/a', list: [1], o: { a: 1 } }])
    await commit(lake, [{ p: 1, list: [2, 'b'] }, { p: 2.5 }, { o: false }, { p: { x: 1 } }])
    const { remedy } = await showLetter(lake.config(), 'events/0/1')
    await paste(lake, `${remedy.command} --yes`)
    expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: 4, failed: 0 })
    const { fields, causes } = await land(lake, [{ p: [true] }, { p: { x: 2, y: 'y' }, o: { a: 2, b: 3 } }])
    expect(causes).toEqual([])
    expect(fields).toMatchObject([
      { p: { string: 'n/a', long: null }, list: [{ long: '1' }], o: { record: { a: '1' } } },
      { p: { long: '1' }, list: [{ long: '2' }, { string: 'b' }] },
      { p: { double: 2.5 } },
      { o: { boolean: false, record: null } },
      { p: { record: { x: '1' } } },
      { p: { array: [true] } },
      { p: { record: { x: '2', y: 'y' } }, o: { record: { a: '2', b: '3' } } },
    ])
  })

  it("leave a hashed column, and one of Protobuf's, as it is", async () => {
    const lake = await jsonLake({ fields: { email: 'hash', _key: 'keep' }, hashKey: 'k'.repeat(32) })
    await commit(lake, [{ email: 'a' }])
    await commit(lake, [{ email: 5 }])
    await widen(lake.config(), { apply: true })
    expect(await typesOf(lake)).toEqual({ email: 'string' })
    const other = await jsonLake()
    await commit(other, [protoWriter(other, proto3('message U { string id = 1; }'))({ 1: 'a' }), { id: 1 }])
    await widen(other.config(), { apply: true })
    expect(await typesOf(other)).toEqual({ id: 'string' })
  })
})

describeWithPython('plain JSON', () => {
  it("may have the keys of Connect's envelope and a third", async () => {
    const lake = await jsonLake()
    const schema = { type: 'struct', fields: [{ field: 'id', type: 'int32' }] }
    const events = [1, 2, 3, 4].map((id) => ({ schema, payload: { id }, ...(id % 3 === 1 && { x: {} }) }))
    const { fields, causes } = await land(lake, events)
    expect(causes).toEqual([])
    expect(fields.map(({ id, payload }) => id ?? payload)).toEqual([{ id: '1' }, '2', '3', { id: '4' }])
  })

  it('lands by the printed command in a dataset that lacks the parser', async () => {
    const lake = await createLake()
    await commit(lake, ['{"id":9007199254740993}'])
    const { remedy } = await showLetter(lake.config(), 'events/0/0')
    expect((await paste(lake, `${remedy.command} --yes`)).out).toContain('1 landed')
    expect(await lake.rows()).toMatchObject([{ id: '9007199254740993' }])
    await commit(lake, [{ id: 2 }])
    expect((await paste(lake, 'sluice dlq summary')).out).toContain('1 dead letter in 1 group')
  })

  it('feeds a renamed field by any of its names', async () => {
    const lake = await jsonLake()
    const write = (fields) => protoWriter(lake, proto3(`message U { ${fields} }`))({ 1: 1 })
    await commit(lake, [write('int64 a = 1;'), write('int64 b = 1;'), { b: 2 }])
    const { fields, causes } = await land(lake, [write('int64 c = 1; int64 a = 2;'), { b: 3, n: 0 }, { c: 4, a: 5 }])
    expect(causes).toEqual([])
    expect(fields.map(({ a }) => Number(a))).toEqual([1, 1, 2, 1, 3, 4])
    expect(fields.at(-1)).toEqual({ a: '4', a_2: '5', n: null })
  })
})
