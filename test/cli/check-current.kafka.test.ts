import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { check, runDaemon, status } from '../../src/index.ts'
import { paste } from '../operations/letters/helpers.ts'
import { CONVERTERS, change, converterFor, envelopeOf, keyOf } from '../support/change-events.ts'
import { brokers, createTopic, describeWithKafka, produce, uniqueName } from '../support/kafka.ts'
import { createLake } from '../support/lake.ts'

const ROW = { id: 'int32', version: 'int64?' }

async function lakeWith(converter, dataset = {}) {
  const name = await createTopic()
  const kafka = { brokers, groupId: uniqueName() }
  const lake = await createLake({ dataset: { topics: [name], ...dataset }, config: { kafka } })
  const write = converterFor(lake, converter)
  const key = write(`${name}-key`, keyOf({ id: 'int32' }))
  return Object.assign(lake, {
    name,
    key,
    values: (struct) => write(`${name}-value`, struct),
    /** The dataset's notes, and its problems with those of its tables. */
    async findings() {
      const [{ notes, problems, tables }] = (await check(lake.config())).datasets
      return { notes, problems: [...problems, ...tables.flatMap(({ problems }) => problems)] }
    },
    /** Does what `check` suggests. */
    async follow() {
      const settings = (await this.findings()).notes.join().split('add this to the dataset: ')[1]
      Object.assign(lake.json.datasets[0], JSON.parse(`{${settings}}`))
      return lake.json.datasets[0]
    },
  })
}

async function debeziumLake(converter, dataset?) {
  const lake = await lakeWith(converter, dataset)
  const [key, envelope] = [lake.key({ id: 1 }), lake.values(envelopeOf(ROW))]
  await produce(lake.name, [
    { key, value: envelope(change('c', { id: 1 }, { lsn: 1 })) },
    { key, value: envelope(change('d', null, { lsn: 2 }, { id: 1 })) },
    { key, value: null },
  ])
  return lake
}

describeWithKafka('sluice check', () => {
  it.each(CONVERTERS)("suggests settings that work for Debezium's changes in %s", async (converter) => {
    const lake = await debeziumLake(converter)
    const { parser, ...settings } = await lake.follow()
    expect(settings).toMatchObject({ key: 'decoded', current: { name: 'events_current', changes: 'debezium' } })
    expect(parser).toBe(converter.endsWith('json') ? 'json' : undefined)
    const { notes, problems } = await lake.findings()
    expect([problems, notes.filter((note) => !note.startsWith('the registry has no schema'))]).toEqual([[], []])
  })

  it('suggests keyFields for a table that has its keys as bytes, and nothing for plain rows', async () => {
    const lake = await debeziumLake('avro')
    await runDaemon(lake.config(), { log: lake.log, signal: new AbortController().signal, untilCaughtUp: true })
    const [dataset] = lake.json.datasets
    dataset.current = { name: 'now', changes: 'debezium' }
    const hint = expect.stringMatching(/set "key": "bytes" and name .* current.keyFields/)
    expect(await lake.findings()).toEqual({
      problems: [hint],
      notes: [expect.stringContaining('"key":"bytes", and its current "keyFields":["id"]')],
    })
    expect((await status(lake.config())).datasets[0]).toMatchObject({
      state: 'parked',
      current: { hold: { reason: hint } },
    })
    dataset.current = undefined
    expect(await lake.follow()).toMatchObject({ key: 'bytes', current: { keyFields: ['id'] } })
    expect(await lake.findings()).toEqual({ notes: [], problems: [] })

    const plain = await lakeWith('avro')
    plain.values({ name: 'Row', fields: { ...ROW, op: 'string', source: 'string' } })
    expect(await plain.findings()).toEqual({ notes: [], problems: [] })
  })

  it('refuses keys with a schema id as bytes, before and after the first event', async () => {
    const lake = await lakeWith('protobuf', { current: { name: 'now', changes: 'upsert' } })
    const value = lake.values({ name: 'Row', fields: ROW })({ id: 1 })
    const refused = [expect.stringContaining('Set the dataset\'s key to "decoded"')]
    expect((await lake.findings()).problems).toEqual(refused)
    await produce(lake.name, [{ key: lake.key({ id: 1 }), value }])
    expect((await lake.findings()).problems).toEqual(refused)
  })

  it('fails where no event would land, and notes those that would not', async () => {
    const lake = await lakeWith('json', { parser: 'json', current: { name: 'now', changes: 'upsert' } })
    const row = lake.values({ name: 'Row', fields: ROW })
    const keyless = `newest events of ${lake.name} would fail: _key: the event has no key, which the current table goes by`
    await produce(lake.name, [{ value: row({ id: 1 }) }, { value: row({ id: 2 }) }])
    expect((await lake.findings()).problems).toEqual([`2 of the 2 ${keyless}`])
    await produce(lake.name, [{ key: 'a', value: row({ id: 3 }) }])
    expect(await lake.findings()).toEqual({ problems: [], notes: expect.arrayContaining([`2 of the 3 ${keyless}`]) })
  })

  it('fails where no value names its schema, and says which parser reads them', async () => {
    const lake = await lakeWith('avro')
    await produce(lake.name, [{ value: '{"id":1}' }, { key: '1', value: null }])
    expect((await lake.findings()).problems).toEqual([expect.stringContaining('"parser": "json"')])
    await produce(lake.name, [{ value: '\x04a' }, { value: '\x04b' }])
    expect((await lake.findings()).problems).toEqual([expect.stringContaining('writerSchema')])
    await produce(lake.name, [{ value: lake.values({ name: 'Row', fields: ROW })({ id: 1 }) }])
    expect((await lake.findings()).problems).toEqual([])
  })

  it('shows the columns of JSON without a schema, and finds a mistyped rule', async () => {
    const lake = await lakeWith('json', { parser: 'json', fields: { emial: 'drop', _key: 'drop' } })
    await produce(lake.name, [{ value: '{"id":1,"email":"a@example.com"}' }, { key: '1', value: null }])
    expect((await lake.findings()).problems).toEqual([expect.stringMatching(/^1 of the 2 newest .* emial/)])
    lake.json.datasets[0].fields = { email: 'drop', _key: 'drop' }
    const { ok, datasets } = await check(lake.config())
    const fields = datasets[0].tables[0].columns.filter(({ kind }) => kind === 'field')
    expect([ok, fields.map(({ name }) => name)]).toEqual([true, ['id']])
  })

  it('blames no event of JSON for a table that has its keys as bytes', async () => {
    const lake = await lakeWith('json', { parser: 'json' })
    await produce(lake.name, [{ key: '{"id":1}', value: '{"id":1}' }])
    await runDaemon(lake.config(), { log: lake.log, signal: new AbortController().signal, untilCaughtUp: true })
    Object.assign(lake.json.datasets[0], { key: 'decoded', current: { name: 'now', changes: 'upsert' } })
    expect((await lake.findings()).problems).toEqual([expect.stringContaining('set "key": "bytes"')])
  })

  it('notes a catalog that no dataset uses', async () => {
    const lake = await lakeWith('avro')
    lake.json.catalog = { url: 'http://127.0.0.1:1', namespace: 'lake' }
    expect((await lake.findings()).notes).toContainEqual(expect.stringContaining('"format": "iceberg"'))
  })

  it('doubts upsert for envelopes', async () => {
    const lake = await debeziumLake('avro', { key: 'decoded', current: { name: 'now', changes: 'upsert' } })
    expect((await lake.findings()).notes).toEqual([expect.stringContaining('should probably be "debezium"')])
  })
})

describeWithKafka('sluice init', () => {
  it('sets the parser for plain JSON in any topic of a dataset', async () => {
    const [lake, json] = [await lakeWith('avro'), await createTopic()]
    await produce(json, [{ value: '{"sku":"a"}' }])
    async function parsers(more) {
      const options = `--force --brokers ${brokers} --registry ${lake.registry.url} --topics ${lake.name} ${json}`
      await paste(lake, `sluice init ${options}${more}`)
      return JSON.parse(readFileSync(join(lake.folder, 'sluice.json'), 'utf8')).datasets.map(({ parser }) => parser)
    }
    expect(await parsers('')).toEqual([undefined, 'json'])
    expect(await parsers(' --dataset both')).toEqual(['json'])
    expect(await parsers(' --parser avro')).toEqual(['avro', 'avro'])
  })

  it.each(['avro', 'connect-json'])(
    "sets the key for Debezium's changes in %s, and suggests current",
    async (converter) => {
      const [lake, plain] = [await debeziumLake(converter), await createTopic()]
      const options = `--force --brokers ${brokers} --registry ${lake.registry.url} --topics ${lake.name} ${plain}`
      const { status, out } = await paste(lake, `sluice init ${options}`)
      expect([status, out.match(/"current".*/g)]).toEqual([
        0,
        [`"current":{"name":"${lake.name}_current","changes":"debezium"}`],
      ])
      expect(JSON.parse(readFileSync(join(lake.folder, 'sluice.json'), 'utf8')).datasets).toEqual([
        { name: lake.name, topics: [lake.name], key: 'decoded', parser: converter === 'avro' ? undefined : 'json' },
        { name: plain, topics: [plain] },
      ])
    },
  )
})
