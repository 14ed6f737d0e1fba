import { describe, expect, it } from 'vitest'
import { eventually } from '../../sink/helpers.ts'
import { createLake, framed } from '../../support/lake.ts'
import { body, land, rawWriter, record } from '../avro/helpers.ts'
import { checkReport, reference, sluice, status } from './helpers.ts'

const AMOUNT_FIRST = record('Payment', { amount: 'int', fee: 'int' })
const FEE_FIRST = record('Payment', { fee: 'int', amount: 'int' })

/** Id 1 has one order of fields in the context of the topic "events", and the other in the default context. */
async function lakeWithContexts(options = {}) {
  const lake = await createLake(options)
  const ids = [
    lake.registry.register('others-value', FEE_FIRST),
    lake.registry.register(':.eu:events-value', AMOUNT_FIRST),
  ]
  expect(ids).toEqual([1, 1])
  return lake
}

describe('an id that means another schema in each context', () => {
  it("is read with the schema of its topic's context", async () => {
    const { fields } = await land(await lakeWithContexts(), [framed(1, body(100, 3))])
    expect(fields).toEqual([{ amount: '100', fee: '3' }])
  })

  it('means both in a dataset of two topics', async () => {
    const lake = await lakeWithContexts({ dataset: { topics: ['events', 'others'] } })
    const [others] = lake.source.createTopic('others', 1)
    for (let round = 0; round < 2; round++) {
      lake.send([framed(1, body(100, 3))])
      others.append([{ value: framed(1, body(3, 100)) }])
    }
    await lake.catchUp()
    expect(await lake.rows()).toMatchObject(Array(4).fill({ amount: '100', fee: '3', _schema_id: '1' }))
  })

  it("is read with the key's subject in a key, and in a header", async () => {
    const lake = await lakeWithContexts({ dataset: { key: 'avro' } })
    lake.registry.register(':.keys:events-key', record('Key', { shop: 'int', till: 'int' }))
    const headers = [{ key: '__value_schema_id', value: framed(1, body()) }]
    const { rows } = await land(lake, [{ key: framed(1, body(7, 8)), value: body(100, 3), headers }])
    expect(rows).toMatchObject([{ amount: '100', fee: '3', _key: { shop: '7', till: '8' } }])
  })

  it("is not read with the default context's schema while the topic's context lacks it", async () => {
    const lake = await lakeWithContexts()
    lake.registry.behaviour.guids = true
    lake.json.schemaRegistry.notFoundGrace = '1h'
    expect(lake.registry.register('others-value', { ...FEE_FIRST, doc: 'newer' })).toBe(2)
    const landing = land(lake, [framed(2, body(100, 3))])
    await eventually(() =>
      expect(lake.logs.map(({ reason }) => reason).join()).toContain('no schema with the id 2 yet'),
    )
    lake.registry.register(':.eu:Payment', { ...AMOUNT_FIRST, doc: 'newer' })
    expect((await landing).fields).toEqual([{ amount: '100', fee: '3' }])
  })

  it("is read in the context that the URL names, also under a record's subject", async () => {
    const lake = await lakeWithContexts()
    expect(lake.registry.register(':.us:Payment', AMOUNT_FIRST)).toBe(1)
    lake.json.schemaRegistry.url += '/contexts/.us/'
    expect((await land(lake, [framed(1, body(100, 3))])).fields).toEqual([{ amount: '100', fee: '3' }])
  })

  it('is read the same way by dlq show and by a replay', async () => {
    const lake = await lakeWithContexts()
    lake.registry.register('others-value', { ...FEE_FIRST, doc: 'newer' })
    lake.json.datasets[0].schemaOverrides = { 2: lake.file('wrong.avsc', record('Payment', { amount: 'int' })) }
    expect(lake.registry.register(':.eu:events-value', { ...AMOUNT_FIRST, doc: 'newer' })).toBe(2)
    expect((await land(lake, [framed(2, body(100, 3))])).causes).toHaveLength(1)
    lake.json.datasets[0].schemaOverrides = {}

    expect((await sluice(lake, 'dlq show events/0/0')).out).toMatch(/amount\D+100\s+.*fee\D+3/)
    expect(await sluice(lake, 'dlq replay --yes')).toMatchObject({ status: 0 })
    expect(await lake.rows()).toMatchObject([{ amount: '100', fee: '3' }])
  })
})

describe('a reference', () => {
  /** The subjects Money and Status exist in both contexts, and only those of the topic's are right. */
  async function lakeWithReferences(guids) {
    const lake = await createLake()
    const { register, behaviour } = lake.registry
    behaviour.guids = guids
    const order = record('Order', { money: 'Money' })
    register('Status', status('CANCELLED', 'PAID'))
    register('Money', record('Money', { wrong: 'int', status: 'Status' }), [reference('Status')])
    register('others-value', order, [reference('Money')])
    register(':.eu:Status', status('PAID', 'CANCELLED'))
    register(':.eu:Money', record('Money', { amount: 'int', status: 'Status' }), [reference('Status')])
    return { lake, id: register(':.eu:events-value', order, [reference('Money')]) }
  }
  const RIGHT = [{ money: { amount: '5', status: 'PAID' } }]

  it.each([
    ['names', true],
    ['does not name', false],
  ])("is looked up in its schema's context, at any depth, if the registry %s it", async (_, guids) => {
    const { lake, id } = await lakeWithReferences(guids)
    expect((await land(lake, [framed(id, body(5, 0))])).fields).toEqual(RIGHT)
  })

  it("is looked up in the topic's context for a GUID, which is the same in all", async () => {
    const { lake, id } = await lakeWithReferences(true)
    const prefix = Buffer.from(`01${lake.registry.guidOf(id).replaceAll('-', '')}`, 'hex')
    expect((await land(lake, [body(prefix, 5, 0)])).fields).toEqual(RIGHT)
  })

  it('is looked up the same way by check', async () => {
    const { datasets } = await checkReport((await lakeWithReferences(false)).lake)
    expect(datasets[0].tables[0].columns[0].type).toContain('amount')
  })

  it('may name a context of its own', async () => {
    const lake = await createLake()
    lake.registry.register(':.eu:Status', status('CANCELLED', 'PAID'))
    lake.registry.register(':.shared:Status', status('PAID', 'CANCELLED'))
    const id = lake.registry.register(':.eu:events-value', record('Order', { status: 'Status' }), [
      reference(':.shared:Status'),
    ])
    expect((await land(lake, [framed(id, body(0))])).fields).toEqual([{ status: 'PAID' }])
  })

  it("keeps its meaning once its subject is soft-deleted, though another context's is alive", async () => {
    const lake = await createLake()
    lake.registry.register('Status', status('PAID', 'CANCELLED'))
    lake.registry.register(':.eu:Status', status('CANCELLED', 'PAID'))
    const id = lake.registry.register('events-value', record('Order', { status: 'Status' }), [reference('Status')])
    lake.registry.softDelete('Status')
    expect((await land(lake, [framed(id, body(0))])).fields).toEqual([{ status: 'PAID' }])
  })
})

describe('a name that two references define', () => {
  const ORDER = record('Order', { status: 'Status', line: 'Line' })
  async function statusesWith(line, lineReferences, orderReferences) {
    const lake = await createLake()
    lake.registry.register('Status', status('PAID', 'CANCELLED'))
    lake.registry.register('Status', status('CANCELLED', 'PAID'))
    lake.registry.register('Line', record('Line', line), lineReferences)
    const id = lake.registry.register('events-value', ORDER, orderReferences)
    const [order] = (await land(lake, [framed(id, body(0, ...Object.keys(line).map(() => 0)))])).fields
    return [order.status, ...Object.values(order.line)]
  }
  const [V1, V2, LINE] = [reference('Status', 1), reference('Status', 2), reference('Line')]

  it('means the first everywhere', async () => {
    expect(await statusesWith({ status: 'Status' }, [V2], [V1, LINE])).toEqual(['PAID', 'PAID'])
    expect(await statusesWith({ status: 'Status' }, [V2], [LINE, V1])).toEqual(['CANCELLED', 'CANCELLED'])
  })

  it('means the first, also if the references call it differently', async () => {
    expect(await statusesWith({ status: 'Status' }, [{ ...V2, name: 'status.avsc' }], [V1, LINE])).toEqual([
      'PAID',
      'PAID',
    ])
  })

  it('means its own definition in a schema that has one', async () => {
    const line = { status: status('CANCELLED', 'PAID'), before: 'Status' }
    expect(await statusesWith(line, [], [V1, LINE])).toEqual(['PAID', 'CANCELLED', 'CANCELLED'])
  })
})

it('asks once for each of 1,001 ids that come in turn', async () => {
  const lake = await createLake()
  const writers = Array.from({ length: 1001 }, (_, n) => rawWriter(lake, record('rec', { n: 'int' }, { doc: `${n}` })))
  const { rows } = await land(
    lake,
    Array.from({ length: 4004 }, (_, n) => writers[n % 1001](n)),
  )
  expect(rows.map(({ n, _schema_id }) => [n, _schema_id])).toEqual(rows.map((_, n) => [`${n}`, `${(n % 1001) + 1}`]))
  expect([rows.length, lake.registry.requests.filter(({ path }) => path.includes('/ids/')).length]).toEqual([
    4004, 1001,
  ])
})
