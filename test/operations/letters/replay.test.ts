import { rmSync } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import avro from 'avsc'
import { describe, expect, it } from 'vitest'
import { replayLetters, setOffsets } from '../../../src/index.ts'
import { BAD, ID, REC, record } from '../../sink/helpers.ts'
import { framed } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { bare, dlqLake, filesUnder, lost, start } from './helpers.ts'

const EIGHT = [...'abcdefgh']

async function lakeWith(events, options = {}) {
  const lake = await dlqLake(options)
  lake.send([...lake.good('0'), ...events])
  await lake.catchUp()
  return lake
}

describe('dlq replay', () => {
  it('of ten letters, eight cured, twice: eight rows once, and two letters with their attempts', async () => {
    const lake = await lakeWith([BAD, ...EIGHT.map((id) => lost(id)), lost('cut').subarray(0, -2)])
    const before = await lake.letters()
    lake.restoreSchema()

    const files = filesUnder(lake.path())
    const preview = await lake.dlq('replay')
    expect(preview).toMatchObject({ status: 0, out: expect.stringContaining('8 would land, 2 would fail again') })
    expect(preview.out).toContain('string runs past the end')
    expect(filesUnder(lake.path())).toEqual(files)

    expect(await lake.dlq('replay --yes')).toMatchObject({ status: 3, out: expect.stringContaining('8 landed') })
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ applied: true, matched: 2, landed: 0, failed: 2 })
    expect(await lake.ids()).toEqual(['0', ...EIGHT])
    const after = await lake.letters()
    expect(after.map(({ value, attempts }) => [value, attempts.length])).toEqual(
      [before[0], before[9]].map(({ value, attempts }) => [value, attempts.length + 2]),
    )
    expect(after[1].cause).toMatchObject({ code: 'MALFORMED_BODY', path: 'id' })
    expect(await lake.audit()).toMatchObject({ rows: 9, letters: 2 })
  })

  it('reads bare and wrongly named values with --writer-schema', async () => {
    const lake = await lakeWith([bare('bare'), lost('lost'), BAD])
    lake.file('rec.avsc', REC)
    expect(await lake.dlqJson('replay --writer-schema rec.avsc --yes')).toMatchObject({ landed: 2, failed: 1 })
    expect(await lake.ids()).toEqual(['0', 'bare', 'lost'])
    // The wrong guess does not hide what the event is.
    expect((await lake.letters())[0].cause.message).toContain('JSON')
    await lake.audit()
  })

  it('lands what a changed dataset schema now takes', async () => {
    const lake = await dlqLake({ dataset: { schema: 'pinned.avsc' } })
    lake.file('pinned.avsc', record('rec', ID))
    lake.send(lake.good('a'))
    await lake.catchUp()
    expect((await lake.letters())[0].cause).toMatchObject({ code: 'SCHEMA_MISMATCH', path: 'msg' })
    lake.file('pinned.avsc', REC)
    expect(await lake.dlq('replay --yes')).toMatchObject({ status: 0, err: '' })
    expect(await lake.audit()).toMatchObject({ rows: 1, letters: 0 })
  })

  it('changes no letter when the transform throws, even at the last of many steps', async () => {
    const lake = await lakeWith(
      EIGHT.map((id) => lost(id)),
      { dataset: { batch: { maxEvents: 2 } } },
    )
    lake.restoreSchema()
    const before = await lake.letters()
    lake.file('t.mjs', "export default (event) => { if (event.offset === 8n) throw new Error('oops'); return event }")
    expect(await lake.dlq('replay --transform t.mjs --yes')).toMatchObject({
      status: 1,
      err: expect.stringContaining('the transform failed on events/0/8, and no letter was changed: oops (t.mjs:1)'),
    })
    lake.file('read.mjs', 'export default (event) => {\n  event.value.readInt32BE(1e6)\n}')
    expect((await lake.dlq('replay --transform read.mjs --yes')).err).toMatch(/out of range.* \(read\.mjs:2\)/)
    lake.file('t.mjs', 'export default (event) => event.value')
    expect((await lake.dlq('replay --transform t.mjs --yes')).err).toContain('it must return an event')
    expect(await lake.letters()).toEqual(before)
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 8 })
    await lake.audit()
  })

  it('gives no letter an attempt for a registry that is down', async () => {
    const lake = await lakeWith([lost('a')])
    const before = await lake.letters()
    await lake.registry.stop()
    expect(await lake.dlq('replay --yes')).toMatchObject({ status: 1, err: expect.stringContaining('registry') })
    expect(await lake.letters()).toEqual(before)
  })

  it('takes a function from the library, which may leave letters alone or make skipped tombstones', async () => {
    const lake = await lakeWith([BAD, BAD, BAD], { dataset: { tombstones: 'skip' } })
    const results = [null, { value: null }, { value: lake.good('mended')[0] }]
    const transform = ({ offset }) => results[Number(offset) - 1]
    const result = await replayLetters(lake.config(), { transform, apply: true })
    expect(result).toMatchObject({ matched: 3, untried: 1, skipped: 1, landed: 1, failed: 0 })
    expect(await lake.letterIds()).toEqual(['events/0/1'])
    expect(await lake.audit()).toMatchObject({ rows: 2, letters: 1 })
  })

  it('replays the letters of an ingested file, which is no longer there', async () => {
    const lake = await dlqLake({ dataset: { schema: 'pinned.avsc' } })
    lake.file('pinned.avsc', record('rec', ID))
    const encoder = new avro.streams.BlockEncoder(REC)
    encoder.write({ id: 'a', msg: null })
    const file = lake.file("it's new.avro", await buffer(encoder.end({ id: 'b', msg: 'm' })))
    lake.file('sluice.json', lake.json)
    expect(await start(lake, 'ingest', [file]).done).toMatchObject({ status: 0 })
    rmSync(file)
    const { id, decoded } = await lake.dlqJson('show')
    expect(decoded).toMatchObject({ isWhole: true, fields: [{ value: '"a"' }, { value: 'null' }] })
    lake.file('pinned.avsc', REC)
    expect(await lake.dlqJson('replay --yes --id', [id])).toMatchObject({ landed: 1 })
    expect(await lake.audit()).toMatchObject({ rows: 1, letters: 1 })
  })

  it('goes through the parser plugin, as it is now', async () => {
    const parser = (body) =>
      `export default () => ({ parse: (event) => ({ schema: ${JSON.stringify(REC)}, ${body} }) })`
    const lake = await dlqLake({ dataset: { parser: { module: './old.mjs' } } })
    lake.file('old.mjs', parser('body: event.value'))
    lake.send([Buffer.from('{"id":"a","msg":null}')])
    await lake.catchUp()
    lake.json.datasets[0].parser.module = lake.file('new.mjs', parser('value: JSON.parse(event.value)'))
    expect((await lake.dlqJson('show')).decoded.fields[0]).toEqual({ path: 'id', value: '"a"' })
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect(await lake.ids()).toEqual(['a'])
  })

  it('tells the two letters at one offset of a recreated topic apart', async () => {
    const lake = await lakeWith([lost('old')])
    const [partition] = lake.source.createTopic('events')
    partition.append([lake.good('1')[0], lost('new')].map((value) => ({ value })))
    await setOffsets(lake.config(), { to: 'earliest', apply: true, broker: lake.source })
    await lake.catchUp()
    lake.restoreSchema()
    expect(await lake.dlqJson('replay --id events/0/1@1 --yes')).toMatchObject({ matched: 1, landed: 1 })
    expect([await lake.ids(), await lake.letterIds()]).toEqual([['0', '1', 'new'], ['events/0/1']])
    await lake.audit()
  })

  it('lands the rows of a {record} dataset in their tables', async () => {
    const lake = await lakeWith([lost('a'), framed(78, Buffer.from('\x02b'))], { dataset: { name: 'by/{record}' } })
    lake.restoreSchema()
    lake.json.datasets[0].schemaOverrides[78] = lake.file('other.avsc', record('other', ID))
    const files = filesUnder(lake.path('by'))
    expect(await lake.dlqJson('replay')).toMatchObject({ landed: 2 })
    expect(filesUnder(lake.path('by'))).toEqual(files)
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 2 })
    expect([await lake.ids('by/rec'), await lake.ids('by/other')]).toEqual([['0', 'a'], ['b']])
    await lake.audit()
  })
})

describeWithPython('a row that a transform has mended', () => {
  it('keeps its position, time, key and headers', async () => {
    const headers = [{ key: 'trace', value: Buffer.from('t') }]
    const event = { value: Buffer.from('{"id":"json"}'), key: Buffer.from('k'), timestamp: 1234, headers }
    const lake = await lakeWith([event], { dataset: { key: 'string', headers: true } })
    lake.file(
      'mend.mjs',
      `export default function mend(event) {
        const { id } = JSON.parse(event.value)
        return { ...event, offset: 99n, value: Buffer.from([0, 0, 0, 0, 1, 2 * id.length, ...Buffer.from(id), 2]) }
      }`,
    )
    expect(await lake.dlq('replay --transform mend.mjs --yes')).toMatchObject({ status: 0 })
    expect((await lake.rows())[1]).toMatchObject({
      id: 'json',
      _offset: '1',
      _timestamp: '1234000',
      _key: 'k',
      _headers: [{ key: 'trace', value: 'dA==' }],
    })
  })
})
