import { deflateSync } from 'node:zlib'
import { expect, it } from 'vitest'
import { paste, withDlq } from '../operations/letters/helpers.ts'
import { createLake } from '../support/lake.ts'
import { apicurioHeader, body, land, longFramed, raw, rawWriter, record } from './avro/helpers.ts'

const EVENT = record('Event', { n: 'int', name: 'string' })
const inHeader = (id, value) => ({ value, headers: [apicurioHeader('value.globalId', id)] })

function switchOn(lake) {
  lake.json.schemaRegistry.flavor = 'apicurio'
  lake.json.schemaRegistry.url += '/apis/ccompat/v7'
}

it("names Apicurio's framings while they are off, and lands their letters once they are on", async () => {
  const lake = withDlq(await createLake())
  const good = rawWriter(lake, EVENT)
  const { rows, letters } = await land(lake, [
    // A header that a stream processor has copied.
    inHeader(7, good(1, 'framed')),
    inHeader(7, body(1, 'plain')),
    inHeader(7, body(0, 'like an id')),
    inHeader(7, body(0, '')),
    longFramed(7, body(1, 'long')),
  ])
  expect(rows).toMatchObject([{ name: 'framed' }])
  expect(letters.map(({ cause }) => cause.kind)).toEqual(Array(4).fill('apicurio-framing'))
  expect(letters[0].cause.message).toContain('apicurio.value.globalId')
  const { groups } = await lake.dlqJson('summary')
  for (const { remedy } of groups) expect(remedy.advice).toContain('schemaRegistry.flavor')
  switchOn(lake)
  lake.json.datasets[0].schemaOverrides = { 'globalId:7': lake.file('event.avsc', EVENT) }
  for (const { remedy } of groups) await paste(lake, `${remedy.command} --yes`)
  expect((await lake.rows()).map(({ name }) => name)).toEqual(['framed', 'plain', 'like an id', '', 'long'])
})

it('believes the header of a body that starts like the prefix of the events around it', async () => {
  const lake = await createLake()
  const short = record('Event', { name: 'string' })
  const padded = record('Event', { pad: { type: 'fixed', name: 'Pad', size: 5 }, name: 'string' })
  const value = rawWriter(lake, short)('a')
  const overrides = { 1: lake.file('short.avsc', short), 'globalId:7': lake.file('padded.avsc', padded) }
  lake.json.datasets[0].schemaOverrides = overrides
  switchOn(lake)
  const json = { key: 'apicurio.value.encoding', value: Buffer.from('JSON') }
  const { rows, letters } = await land(lake, [
    value,
    value,
    inHeader(7, value),
    value,
    { value, headers: [{ key: 'apicurio.value.contentHash', value: Buffer.from('ab') }] },
    { value: Buffer.from('{}'), headers: [apicurioHeader('value.globalId', 7), json] },
  ])
  expect(rows.map(({ _schema_id }) => _schema_id)).toEqual(['1', '1', 'globalId:7', '1'])
  expect(letters.map(({ cause }) => cause.kind)).toEqual(['unknown-framing', 'json-text'])
})

it("names AWS Glue's framing, with a remedy that lands its letters", async () => {
  const lake = withDlq(await createLake())
  const uuid = Buffer.alloc(16, 0xab)
  const { causes } = await land(lake, [
    body(raw(3, 0), uuid, 0, 'plain'),
    body(raw(3, 5), uuid, deflateSync(body(2, 'packed'))),
  ])
  expect(causes).toEqual(Array(2).fill(expect.stringContaining('AWS Glue')))
  const [{ remedy }] = (await lake.dlqJson('summary')).groups
  lake.file('writer.avsc', EVENT)
  lake.file('glue.mjs', remedy.preparation.split('glue.mjs: ')[1])
  expect((await paste(lake, `${remedy.command} --yes`)).out).toContain('2 landed')
  expect(await lake.rows()).toMatchObject([{ name: 'plain' }, { name: 'packed' }])
})
