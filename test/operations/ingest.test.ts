import { existsSync, readdirSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { describe, expect, it } from 'vitest'
import { sliceOf, varint } from '../../src/core/slice.ts'
import { openLake } from '../../src/lake/lake.ts'
import { audit } from '../../src/operations/audit/audit.ts'
import { ingestFiles } from '../../src/operations/ingest/ingest.ts'
import { RowWriter } from '../../src/sink/rows/row-writer.ts'
import { block, flipped, header, note, notesFile, range, SCHEMA } from '../sources/files/helpers.ts'
import { InjectedFault } from '../support/faulty-store.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const CORPUS = resolve('../shared/avro-corpus')

async function datasetOf(lake, index = 0) {
  const config = lake.config()
  return (await openLake(config, { log: lake.log })).dataset(config.datasets[index], 'events')
}

/** `change` replaces options of the sink. */
async function ingest(lake, paths, { dataset = undefined, change = {}, signal = undefined } = {}) {
  dataset ??= await datasetOf(lake)
  return ingestFiles(dataset, { ...(await dataset.sinkOptions()), ...change }, { paths, signal })
}

function differences(lake, results) {
  const cases = results.flatMap(({ dataset, files }) =>
    files.map(({ path, topic }) => [path, lake.path(dataset), topic]),
  )
  const script = 'from containers import *\nprint(json.dumps([line for case in input for line in differences(*case)]))'
  return runPython(script, cases)
}

describeWithPython('ingest', () => {
  it.skipIf(!existsSync(CORPUS))('lands each file of the public corpus as fastavro reads it', async () => {
    const paths = readdirSync(CORPUS, { recursive: true }).filter((name) => name.endsWith('.avro'))
    const lake = await createLake({ config: { datasets: paths.map((_, index) => ({ name: `t${index}` })) } })
    const results = []
    for (const [index, path] of paths.entries()) {
      results.push(await ingest(lake, [join(CORPUS, path)], { dataset: await datasetOf(lake, index) }))
    }
    expect(results.length).toBeGreaterThan(30)
    expect(await differences(lake, results)).toEqual([])
  })

  it('lands what fastavro writes with each codec and block size, in one commit', async () => {
    const lake = await createLake()
    const script = `
import containers, fastavro, itertools
paths = []
for codec, (count, interval) in itertools.product(
    ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"], [(0, 1), (7, 1), (3000, 777), (3000, 10**7)]
):
    paths.append(f"{input['folder']}/{codec}-{count}-{interval}.avro")
    with open(paths[-1], "wb") as out:
        records = ({"id": n - 2**62, "text": "é" * (n % 90) or None, "tags": [codec] * (n % 3)} for n in range(count))
        fastavro.writer(out, input["schema"], records, codec, interval)
print(json.dumps(paths))`
    const result = await ingest(lake, await runPython(script, { folder: lake.folder, schema: SCHEMA }))
    expect(result).toMatchObject({ rows: 6 * 6007, letters: 0, problems: [] })
    expect(await differences(lake, [result])).toEqual([])
    expect((await lake.table()).version).toBe(0)
  })

  it('finds the end of a record whose count of nulls is a multiple of 2^32, and lands its neighbours', async () => {
    const lake = await createLake()
    const schema = { type: 'record', name: 'Gaps', fields: [{ name: 'gaps', type: { type: 'array', items: 'null' } }] }
    const records = [1, 2 ** 32, 2].map((count) => Buffer.concat([varint(count), varint(0)]))
    const result = await ingest(lake, [lake.file('a.avro', Buffer.concat([header({ schema }), block(records)]))])
    expect(result).toMatchObject({ rows: 2, letters: 1 })
    expect((await lake.letters())[0].cause).toMatchObject({ code: 'LIMIT_EXCEEDED', path: 'gaps' })
  })

  it('lands a file once under any name, also in one command and in two at once', async () => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 100 } } })
    const [a, b, c] = ['a.avro', 'b.avro', 'c.avro'].map((name) => lake.file(name, notesFile(0, 1000)))
    const [first, second] = await Promise.all([ingest(lake, [a, a, b]), ingest(lake, [b])])
    expect(first.files.map(({ status }) => status)).toEqual(['landed', 'already landed', 'already landed'])
    const { topic } = second.files[0]
    expect(topic).toMatch(/^[ab]\.avro#[\da-f]{12}$/)
    expect(await ingest(lake, [c])).toMatchObject({ rows: 0, files: [{ topic, status: 'already landed' }] })
    const rows = (await lake.rows()).map(({ _topic, _offset, id }) => [_topic, _offset, id])
    expect(rows).toEqual(range(0, 1000).map((id) => [topic, `${id}`, `${id}`]))
  })

  describe('a file that has grown', () => {
    const grown = (count) => notesFile(0, count, 10)
    const idsOf = async (lake) => (await lake.rows()).map(({ id }) => Number(id)).sort((a, b) => a - b)

    it('lands only what is new, at its positions in the file', async () => {
      const lake = await createLake()
      for (const count of [20, 50, 60]) {
        const { files } = await ingest(lake, [lake.file('a.avro', grown(count))])
        expect(files).toMatchObject([{ status: 'landed', start: count - files[0].rows }])
      }
      const again = await ingest(lake, [lake.file('old.avro', grown(20)), lake.file('a.avro', grown(60))])
      expect(again.files.map(({ status }) => status)).toEqual(['already landed', 'already landed'])
      expect(await idsOf(lake)).toEqual(range(0, 60))
      expect((await lake.rows()).filter(({ id, _offset }) => id !== _offset)).toEqual([])
      expect(await audit(lake.config())).toMatchObject({ ok: true, datasets: [{ rows: 60 }] })
    })

    it('lands each record once if its states come in one command, or race', async () => {
      const lake = await createLake()
      const [short, long, longer] = [20, 50, 90].map((count) => lake.file(`${count}.avro`, grown(count)))
      expect((await ingest(lake, [long, short])).files).toMatchObject([{ rows: 30 }, { rows: 20 }])
      await Promise.all([ingest(lake, [longer]), ingest(lake, [longer, long])])
      expect(await idsOf(lake)).toEqual(range(0, 90))
    })

    it('lands the block in which it was cut off', async () => {
      const lake = await createLake()
      expect(await ingest(lake, [lake.file('a.avro', grown(30).subarray(0, -40))])).toMatchObject({
        rows: 20,
        letters: 1,
      })
      expect(await ingest(lake, [lake.file('a.avro', grown(50))])).toMatchObject({ rows: 30, letters: 0 })
      expect(await idsOf(lake)).toEqual(range(0, 50))
    })

    it('also lands what an interrupted ingest left of its earlier state', async () => {
      const lake = await createLake({ dataset: { batch: { maxEvents: 10 } } })
      const stop = new AbortController()
      const committed = () => {
        stop.abort()
        throw new Error('a crash after the first commit')
      }
      const paths = [lake.file('a.avro', grown(500))]
      await expect(ingest(lake, paths, { change: { committed }, signal: stop.signal })).rejects.toThrow('a crash')
      const { files } = await ingest(lake, [lake.file('a.avro', grown(520))])
      expect(files).toMatchObject([{ status: 'landed', rows: 510 }])
      expect(await idsOf(lake)).toEqual(range(0, 520))
      expect(await audit(lake.config())).toMatchObject({ ok: true, datasets: [{ rows: 520 }] })
    })

    it('is told from one that only starts alike', async () => {
      const lake = await createLake()
      await ingest(lake, [lake.file('a.avro', grown(20))])
      const other = Buffer.concat([grown(10), block(range(100, 130).map(note))])
      expect(await ingest(lake, [lake.file('b.avro', other)])).toMatchObject({ rows: 40 })
    })
  })

  it('shares a table with a topic', async () => {
    const lake = await createLake({ dataset: { key: 'string' } })
    await ingest(lake, [lake.file('a.avro', notesFile(0, 2))])
    lake.send([lake.writer(SCHEMA)({ id: 2, text: null, tags: [] })])
    await lake.catchUp()
    await ingest(lake, [lake.file('b.avro', notesFile(3, 4))])
    expect((await lake.rows()).map(({ id }) => id).sort()).toEqual(['0', '1', '2', '3'])
  })
})

it.each([
  ['the built-in parser', 'avro'],
  ['a bare schema', { type: 'avro', writerSchema: 'other.avsc' }],
  ['a plugin', { module: './parser.mjs' }],
])('keeps letters that can be read without their file, in spite of %s', async (_, parser) => {
  const lake = await createLake({ dataset: { parser } })
  lake.file('other.avsc', '"double"')
  lake.file(
    'parser.mjs',
    'export default () => ({ parse() { throw new Error("not mine") }, parseFileRecord: ({ value }, schema) => ({ schema, body: value }) })',
  )
  const notText = Buffer.from([2, 2, 2, 0xff, 0])
  const damaged = block([note(3)], { count: 2 })
  const content = Buffer.concat([header(), block([note(0), notText, note(2)]), damaged, block([note(5)])])
  expect(await ingest(lake, [lake.file('a.avro', content)])).toMatchObject({ rows: 3, letters: 2 })
  const letters = await lake.letters()
  expect(letters).toMatchObject([
    { offset: '1', value: notText.toString('base64'), cause: { code: 'MALFORMED_BODY', path: 'text' } },
    { offset: '3', value: damaged.toString('base64'), cause: { message: expect.stringContaining('is damaged') } },
  ])

  const rows = await RowWriter.open(await lake.table(), (await (await datasetOf(lake)).sinkOptions()).rows, 'replay')
  const mended = ({ topic, offset, headers }) => {
    const event = { offset: BigInt(offset), timestamp: null, key: null, value: note(1) }
    const decoded = headers.map(({ key, value }) => ({ key, value: Buffer.from(value, 'base64') }))
    return rows.write(sliceOf(topic, 0, [{ ...event, headers: decoded }], 1), 0, 1, 0, Infinity)
  }
  expect(await mended(letters[0])).toMatchObject({ at: 1, cause: undefined })
  expect((await mended(letters[1])).cause.message).toBe(letters[1].cause.message)
})

it('lands more files than share a commit', async () => {
  const lake = await createLake()
  const paths = range(0, 1010).map((id) => lake.file(`${id}.avro`, notesFile(id, id + 1)))
  expect(await ingest(lake, paths)).toMatchObject({ rows: 1010 })
  const table = await lake.table()
  expect(table.version).toBe(1)
  expect([...table.marks('sluice/source/')]).toHaveLength(1010)
})

it('parks a file whose policy keeps throwing, lands the others, and goes on later', async () => {
  const lake = await createLake({ dataset: { failurePolicy: 'retry' } })
  const paths = [lake.file('bad.avro', flipped(notesFile(0, 20, 10), -1)), lake.file('good.avro', notesFile(20, 25))]
  expect(await ingest(lake, paths)).toMatchObject({
    files: [
      { status: 'incomplete', rows: 10 },
      { status: 'landed', rows: 5 },
    ],
    problems: [{ path: paths[0], code: 'MALFORMED_BODY' }],
  })
  lake.json.datasets[0].failurePolicy = 'save'
  expect(await ingest(lake, paths)).toMatchObject({ rows: 0, letters: 1, problems: [] })
})

it('gives up on a store that keeps failing', async () => {
  const lake = await createLake()
  const dataset = await datasetOf(lake)
  dataset.store.upload = () => Promise.reject(new InjectedFault('no space left'))
  expect(await ingest(lake, [lake.file('a.avro', notesFile(0, 5))], { dataset })).toMatchObject({
    files: [{ status: 'incomplete', rows: 0 }],
    problems: [{ code: 'STORE_FAILED', message: 'no space left' }],
  })
})
