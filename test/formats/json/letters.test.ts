import { expect, it } from 'vitest'
import { replayLetters, showLetter } from '../../../src/index.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithOlder } from '../../support/older.ts'
import { describeWithPython } from '../../support/python.ts'
import { bytesOf, jsonLake, land, object, schemaWriter } from './helpers.ts'

describeWithOlder('letters that the last release made of JSON', (load) => {
  describeWithPython('with and without a schema', () => {
    it('land by a replay', async () => {
      const lake = await createLake()
      const write = schemaWriter(lake, object({ id: { type: 'integer' } }))
      const [older, { MemorySource }] = await Promise.all([load('index.ts'), load('sandbox/memory-source.ts')])
      const source = new MemorySource()
      const values = [write({ id: 1 }), { id: 2, price: 1 }, { id: 3, price: 1.5 }]
      source.createTopic('events', 1)[0].append(values.map((value) => ({ value: bytesOf(value) })))
      const options = { log: lake.log, source, signal: new AbortController().signal, untilCaughtUp: true }
      await older.runDaemon(older.parseConfig(lake.json, lake.folder), options)
      expect(await lake.letters()).toHaveLength(3)

      lake.json.datasets[0].parser = 'json'
      expect((await showLetter(lake.config(), 'events/0/1')).remedy.advice).toContain('now reads JSON')
      expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: 3, failed: 0 })
      expect((await lake.rows()).map(({ id, price }) => `${id} ${price}`)).toEqual(['1 null', '2 1', '3 1.5'])
    })
  })
})

describeWithPython('JSON', () => {
  it('is shown as far as it can be read, and a transform can mend it', async () => {
    const lake = await jsonLake()
    await land(lake, ['{"id":1,"tags":["a"],"at":{},"n":NaN,"z":1}'])
    const { decoded, cause, remedy } = await showLetter(lake.config(), 'events/0/0')
    expect(decoded.fields.map(({ path, value }) => `${path}=${value}`)).toEqual(['id=1', 'tags[0]="a"', 'at={}'])
    expect([decoded.isWhole, cause.path, cause.byte]).toEqual([false, 'n', 33])
    expect(remedy.command).toContain('--transform')
    const transform = ({ value }) => ({ value: Buffer.from(String(value).replace('NaN', 'null')) })
    await replayLetters(lake.config(), { transform, apply: true })
    expect(await lake.rows()).toMatchObject([{ id: '1', n: null, z: '1' }])
  })

  it('passes through a plugin with every digit', async () => {
    const lake = await createLake({ dataset: { parser: './parser.mjs' } })
    const parse =
      '(event, { decode }) { const { schema, value } = decode(event); return { schema, value: { ...value, seen: 1n } } }'
    lake.file('parser.mjs', `export default () => ({ parse${parse} })`)
    const text =
      '{"id":9223372036854775807,"far":1.2345678901234567e19,"zero":-0.0,"__proto__":"p","mixed":[0.10000000000000000001,""]}'
    const { fields, causes } = await land(lake, [text])
    expect(causes).toEqual([])
    expect(Object.entries(fields[0])).toEqual([
      ['id', '9223372036854775807'],
      ['far', 1.2345678901234567e19],
      ['zero', '-0'],
      ['__proto__', 'p'],
      ['mixed', ['0.10000000000000000001', '""']],
      ['seen', '1'],
    ])
  })

  it('gets a table for each title under {record}', async () => {
    const lake = await jsonLake({ name: 'events/{record}' })
    const write = schemaWriter(lake, object({ id: { type: 'integer' } }, { title: '../An order' }))
    lake.send([write({ id: 1 }), bytesOf({ id: 2 })])
    await lake.catchUp()
    expect(await lake.rows({ table: 'events/An_order' })).toMatchObject([{ id: '1' }])
    expect(await lake.rows({ table: 'events/unnamed-records' })).toMatchObject([{ id: '2' }])
  })
})
