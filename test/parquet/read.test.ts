import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { ColumnCursor, timestampsOf } from '../../src/parquet/read/entries.ts'
import { columnsOf, readFooter } from '../../src/parquet/read/footer.ts'
import { loadCodecs } from '../../src/parquet/read/pages.ts'
import { folderWith } from '../support/folder-with.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const ROWS = 3000
const plain = { use_dictionary: false }
const FORMS = {
  dictionary: {},
  plain: { ...plain, compression: 'none', write_page_checksum: true },
  int96: { version: '1.0', compression: 'gzip', use_deprecated_int96_timestamps: true },
  millis: { coerce_timestamps: 'ms', compression: 'brotli' },
  v2: { data_page_version: '2.0', compression: 'zstd' },
  deltas: {
    ...plain,
    data_page_version: '2.0',
    column_encoding: { id: 'DELTA_BINARY_PACKED', text: 'DELTA_BYTE_ARRAY', flag: 'RLE', real: 'BYTE_STREAM_SPLIT' },
  },
  lengths: { ...plain, compression: 'lz4', column_encoding: { text: 'DELTA_LENGTH_BYTE_ARRAY', flag: 'RLE' } },
}

const WRITE = `import pyarrow as pa, pyarrow.parquet as pq
rows = range(input['rows'])
table = pa.table({
  'id': list(rows), 'text': [f'v{i}' if i % 3 else None for i in rows], 'one': ['same' for i in rows],
  'flag': [i % 5 == 0 for i in rows], 'real': [i / 2 for i in rows], 'none': pa.nulls(len(rows), pa.string()),
  'time': pa.array([i * 1000 for i in rows], pa.timestamp('us', 'UTC')), 'list': [[i] * (i % 3) for i in rows]})
for name, options in input['forms'].items():
  pq.write_table(table, f"{input['folder']}/{name}", data_page_size=512, write_batch_size=100, **options)
print('null')`

/** Each column's values, as `row=value`. */
async function valuesIn(file) {
  const { elements, groups } = readFooter(file)
  const [{ rows, chunks }] = groups
  await loadCodecs(chunks)
  const entries = columnsOf(elements).map(({ index, path, leaf }) => {
    const convert =
      timestampsOf(leaf)?.micros ?? ((value) => (value instanceof Uint8Array ? Buffer.from(value) : value))
    const cursor = new ColumnCursor(file, chunks[index], leaf)
    const found = []
    for (let start = 0; start < rows; start += 750)
      cursor.read(start, start + 750, leaf.def, (row, _, value) => found.push(`${row}=${convert(value)}`))
    return [path[0], found]
  })
  return Object.fromEntries(entries)
}

const column = (valuesOf) =>
  Array.from({ length: ROWS }, (_, row) => valuesOf(row).map((value) => `${row}=${value}`)).flat()

describeWithPython("another writer's pages", () => {
  async function written(form) {
    const folder = folderWith()
    await runPython(WRITE, { folder, rows: ROWS, forms: { [form]: FORMS[form] } })
    return readFileSync(join(folder, form))
  }

  it.each(Object.keys(FORMS))('give their values in the form %s', async (form) => {
    expect(await valuesIn(await written(form))).toEqual({
      id: column((row) => [row]),
      text: column((row) => (row % 3 ? [`v${row}`] : [])),
      one: column(() => ['same']),
      flag: column((row) => [row % 5 === 0]),
      real: column((row) => [row / 2]),
      none: [],
      time: column((row) => [row * 1000]),
      list: column((row) => Array(row % 3).fill(row)),
    })
  })

  it('are refused if a byte has changed under a checksum', async () => {
    const file = await written('plain')
    file[file.indexOf('v1001')] ^= 1
    await expect(valuesIn(file)).rejects.toThrow('a page fails its checksum')
  })
})
