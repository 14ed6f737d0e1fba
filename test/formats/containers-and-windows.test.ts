import { expect, it } from 'vitest'
import { ingest } from '../../src/operations/ingest/ingest.ts'
import { withDlq } from '../operations/letters/helpers.ts'
import { block, flipped, header, note, notesFile, SCHEMA } from '../sources/files/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { body, land, raw, rawWriter, record } from './avro/helpers.ts'

describeWithPython('a message that is a container file', () => {
  it("lands fastavro's, in each codec, among framed events", async () => {
    const lake = withDlq(await createLake())
    const codecs = ['null', 'deflate', 'snappy', 'zstandard', 'bzip2', 'xz']
    const script = `import containers, fastavro, io
def file(codec):
    out = io.BytesIO()
    fastavro.writer(out, input['schema'], [{'id': 1, 'text': codec, 'tags': []}] * 2, codec, sync_interval=1)
    return out.getvalue().hex()
print(json.dumps([file(codec) for codec in input['codecs']]))`
    const files = await runPython(script, { schema: SCHEMA, codecs })
    const framed = lake.writer(SCHEMA)({ id: 2, text: 'framed', tags: [] })
    const { rows, causes } = await land(lake, [framed, ...files.map((hex) => Buffer.from(hex, 'hex')), framed])
    expect(rows.map(({ text }) => text)).toEqual([
      'framed',
      ...codecs.slice(0, -1).flatMap((each) => [each, each]),
      'framed',
    ])
    expect(causes).toEqual([expect.stringMatching(/^6 .*xz, which only ingest reads/)])
    await lake.audit()
  })

  it('is one letter if it is damaged, and ingest lands its sound blocks', async () => {
    const lake = withDlq(await createLake())
    const one = notesFile(1, 2)
    const { rows, letters } = await land(lake, [
      flipped(notesFile(10, 14, 1), -1),
      body(header(), block([note(1), note(2)], { count: 3 })),
      body(header(), block([]), block([note(1)]), block([])),
      one.subarray(0, 30),
      one.subarray(0, -1),
      flipped(one, -1),
      body(one, raw(0)),
      body(header(), block([note(1), note(2)], { count: 1 })),
      body(header(), block([note(1)]), block([note(2)], { count: 0 })),
      flipped(body(header({ codec: 'snappy' }), block([note(1)], { codec: 'snappy' })), -17),
      body(header({ codec: 'lzo' }), block([note(1)])),
    ])
    expect(rows).toMatchObject([{ id: '1' }])
    expect(letters.map(({ cause }) => cause.message)).toEqual(
      [
        'sync marker',
        'not the 3 records',
        'inside its header',
        'past the end',
        'sync marker',
        'damaged',
        'left over',
        'no records has bytes',
        'snappy data',
        'codec',
      ].map((text) => expect.stringContaining(text)),
    )
    await lake.audit()
    expect((await lake.dlqJson('show events/0/0')).remedy.advice).toContain('sluice ingest')
    const { value } = JSON.parse((await lake.dlq('export --id events/0/0')).out)
    const paths = [lake.file('saved.avro', Buffer.from(value, 'base64'))]
    expect(await ingest(lake.config(), { paths })).toMatchObject({ rows: 3 })
  })

  it('is replayed, also under another schema', async () => {
    const lake = withDlq(await createLake())
    const file = body(
      header({ codec: 'deflate', schema: record('Wrong', { n: 'long' }) }),
      block([note(1)], { codec: 'deflate' }),
    )
    await land(lake, [file])
    const result = await lake.dlqJson('replay --yes --writer-schema', [lake.file('writer.avsc', SCHEMA)])
    expect([result.landed, await lake.rows()]).toMatchObject([1, [{ text: 'note 1' }]])
  })
})

describeWithPython("ksqlDB's windowed key", () => {
  const START = Date.UTC(2026, 0, 1)
  const time = (millis) => Buffer.from(millis.toString(16).padStart(16, '0'), 'hex')
  const EVENT = record('Count', { n: 'long' })

  it.each([
    [{ type: 'string' }, 'a'],
    [record('ksql.Key', { ID: 'string' }), { ID: 'a' }],
  ])('lands with its window (%#)', async (schema, key) => {
    const lake = await createLake({ dataset: { key: 'avro' } })
    const [value, plain] = [rawWriter(lake, EVENT)(1), rawWriter(lake, schema, 'events-key')('a')]
    const suffixes = [[time(START)], [time(START + 5), time(START)], [Buffer.from('8 bytes!')], [raw(0), time(START)]]
    const { rows, causes } = await land(
      lake,
      suffixes.map((suffix) => ({ value, key: body(plain, ...suffix) })),
    )
    expect(rows.map(({ _key }) => _key)).toEqual([
      { key, window_start: `${START}000`, window_end: null },
      { key, window_start: `${START}000`, window_end: `${START + 5}000` },
    ])
    expect(causes).toHaveLength(2)
  })

  it('is not seen in a key whose own bytes end like a time', async () => {
    const lake = await createLake({ dataset: { key: 'avro' } })
    const key = rawWriter(lake, { type: 'double' }, 'events-key')(raw(0, 0, 0, 0, 0, 0, 0xf0, 0x3f))
    const { rows } = await land(lake, [{ key, value: rawWriter(lake, EVENT)(1) }])
    expect(Number(rows[0]._key)).toBe(1)
  })

  it('is named where keys are text', async () => {
    const lake = await createLake({ dataset: { key: 'string' } })
    const { causes } = await land(lake, [
      { key: body(Buffer.from('a'), time(START)), value: rawWriter(lake, EVENT)(1) },
    ])
    expect(causes).toEqual([expect.stringContaining('windowed keys')])
  })
})
