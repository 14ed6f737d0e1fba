import { expect, it } from 'vitest'
import { mergeSchemas } from '../../../src/engine/merge.ts'
import { field, structOf } from '../../../src/engine/types.ts'
import { check } from '../../../src/operations/check/check.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, land, map, pin, rawWriter, record } from './helpers.ts'

const event = (fields) => record('Event', fields)
const was = (type, ...aliases) => ({ field: { type, aliases } })
const versions = (lake, ...all) => all.map((fields) => rawWriter(lake, event(fields)))
const changes = (lake) => lake.logs.flatMap(({ msg }) => /schema has changed: (.*)/.exec(msg)?.[1] ?? [])

describeWithPython('a renamed field', () => {
  it('keeps its column through a chain of names, restarts, and the end of its alias', async () => {
    const lake = await createLake()
    const all = versions(lake, { a: 'long' }, { b: was('long', 'a') }, { c: was('long', 'b') }, { c: 'long' })
    await land(lake, [all[0](0), all[1](1)])
    await land(lake, [all[2](2)])
    const { fields } = await land(lake, [all[3](3), all[0](4), all[1](5)])
    expect(fields).toEqual([0, 1, 2, 3, 4, 5].map((a) => ({ a: String(a) })))
  })

  it('takes old writers into a column that a new one made', async () => {
    const lake = await createLake()
    const [v1, v2] = versions(lake, { a: 'long' }, { b: was('long', 'a') })
    await land(lake, [v2(0)])
    expect((await land(lake, [v1(1)])).fields).toEqual([{ b: '0' }, { b: '1' }])
  })

  it('keeps it inside records, arrays and maps, which may be renamed too', async () => {
    const lake = await createLake()
    const lines = (fields) => map(array(record('Line', fields)))
    const [v1, v2] = versions(
      lake,
      { lines: lines({ qty: 'long', sku: 'string' }) },
      { items: was(lines({ count: was('long', 'qty'), SKU: 'string' }), 'lines') },
    )
    const { fields } = await land(
      lake,
      [v1, v2, v1].map((write, qty) => write(1, 'k', 1, qty, 's', 0, 0)),
    )
    expect(fields).toEqual([0, 1, 2].map((qty) => ({ lines: [['k', [{ qty: String(qty), sku: 's' }]]] })))
  })

  it('is another field if it differs in case and in type', async () => {
    const lake = await createLake()
    const [v1, v2] = versions(lake, { id: 'long' }, { ID: 'string' })
    expect((await land(lake, [v1(1), v2('x')])).fields).toEqual([
      { id: '1', ID_2: null },
      { id: null, ID_2: 'x' },
    ])
  })

  it('stays apart where the table, or a record, has both names', async () => {
    const lake = await createLake()
    const [v1, v2, v3, v4] = versions(
      lake,
      { a: 'long' },
      { b: 'long' },
      { b: was('long', 'a') },
      { c: was('long', 'a'), a: 'long' },
    )
    const { fields } = await land(lake, [v1(1), v2(2), v3(3), v1(4), v4(5, 6)])
    expect(fields.map(({ a, b, c }) => [a, b, c].map((n) => n && Number(n)))).toEqual([
      [1, null, null],
      [null, 2, null],
      [null, 3, null],
      [4, null, null],
      [6, null, 5],
    ])
  })

  it.each([
    ['created', false],
    ['placed', false],
    ['created', true],
  ])('feeds the partition whose source is %s (pinned: %s)', async (source, isPinned) => {
    const lake = await createLake({ dataset: { partitionBy: [{ type: 'year', source }] } })
    const schemas = [{ created: 'long' }, { placed: was('long', 'created') }]
    const [v1, v2] = versions(lake, ...schemas)
    const created = Date.UTC(2026, 2)
    if (isPinned) pin(lake, event(schemas[0]))
    await land(lake, [v1(created)])
    if (isPinned) pin(lake, event(schemas[1]))
    expect((await land(lake, [v2(created), v1(created)])).fields).toEqual(
      Array(3).fill({ created: String(created), year: 2026 }),
    )
  })

  it('keeps the names that rival writers have each learnt', () => {
    const knowing = (...names) => structOf([field('a', 'long', { 'sluice.aliases': JSON.stringify(names) })])
    expect(mergeSchemas(knowing('b'), knowing('c'))).toEqual(knowing('b', 'c'))
  })
})

describeWithPython("a change of a table's schema", () => {
  it.each(['events', '{record}'])('is foretold by check, and logged once, in %s', async (name) => {
    const lake = await createLake({ dataset: { name } })
    const table = name === 'events' ? name : 'Event'
    const notes = async () => (await check(lake.config())).datasets[0].notes
    const [v1] = versions(lake, { a: 'long', to: record('To', { x: 'long' }) })
    lake.send([v1(1, 1)])
    await lake.catchUp()
    expect(await notes()).toEqual([])

    const [v2] = versions(lake, { b: was('long', 'a'), to: record('To', { x: 'long', y: 'string' }) })
    const change = 'a also takes the field b; new column to.y (string)'
    expect(await notes()).toEqual([`the schema of the table ${table} would change: ${change}`])
    lake.logs.length = 0
    for (const _ of [1, 2]) {
      lake.send([v2(1, 1, 'y'), v1(1, 1), v2(1, 1, 'y')])
      await lake.catchUp()
    }
    expect([changes(lake), await notes()]).toEqual([[change], []])
  })
})
