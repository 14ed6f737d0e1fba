import { join } from 'node:path'
import { expect, it } from 'vitest'
import { ingest } from '../../src/operations/ingest/ingest.ts'
import { body, land, rawWriter, record } from '../formats/avro/helpers.ts'
import { block, header, notesFile } from '../sources/files/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const unnamed = (id) => Buffer.concat([header({ schema: record('', { id: 'string' }) }), block([body(id)])])

describeWithPython('a file that Polars wrote with its defaults', () => {
  it.each([
    ['events', 'events'],
    ['{record}', 'unnamed-records'],
  ])('lands under the name %s', async (name, table) => {
    const lake = await createLake({ dataset: { name } })
    const path = join(lake.folder, 'polars.avro')
    const script = `import polars
polars.DataFrame({'id': ['a', None], 'at': [{'x': 1}, {'x': 2}]}).write_avro(input)
print(1)`
    await runPython(script, path)
    expect(await ingest(lake.config(), { paths: [path] })).toMatchObject({ rows: 2, letters: 0 })
    const read = `import deltalake\nprint(json.dumps(deltalake.DeltaTable(input).to_pyarrow_table(columns=['id', 'at']).to_pylist()))`
    expect(await runPython(read, lake.path(table))).toEqual([
      { id: 'a', at: { x: 1 } },
      { id: null, at: { x: 2 } },
    ])
  })
})

it('lands records without a name before and after the table has its kind', async () => {
  const lake = await createLake()
  await ingest(lake.config(), { paths: [lake.file('a.avro', unnamed('a'))] })
  const literal = { key: 'flume.avro.schema.literal', value: Buffer.from(JSON.stringify(record('', { id: 'string' }))) }
  const [order, refund] = ['Order', 'Refund'].map((name) => rawWriter(lake, record(name, { id: 'string' }), name))
  const nameless = (id) => ({ value: body(id), headers: [literal] })
  const { rows, causes } = await land(lake, [nameless('b'), order('c'), refund('d'), nameless('e')])
  expect(rows.map(({ id }) => id).sort()).toEqual(['a', 'b', 'c', 'e'])
  expect(causes).toEqual([expect.stringMatching(/^2 .*holds Order records/)])
})

it('passes over a file of no bytes, and says so', async () => {
  const lake = await createLake()
  const paths = [lake.file('empty.avro', Buffer.alloc(0)), lake.file('notes.avro', notesFile(0, 3))]
  expect(await ingest(lake.config(), { paths: [paths[0]] })).toMatchObject({ rows: 0, empty: [paths[0]], files: [] })
  expect(await ingest(lake.config(), { paths })).toMatchObject({ rows: 3, empty: [paths[0]], problems: [] })
})
