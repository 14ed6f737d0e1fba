import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'
import { LocalStore } from '../../../src/store/local.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { open, tempFolder } from '../../table/helpers.ts'
import { compact, compactExactly, rowGroups, wrongStatistics } from './helpers.ts'

async function foreignTable(script, input = null) {
  const path = tempFolder()
  await runPython(`from foreign import *\npath, input = input\n${script}`, [path, input])
  return open(new LocalStore(path))
}
const writtenWith = (optionsByName) => foreignTable('make_table(path, input)', optionsByName)
const encoded = (column_encoding) => ({ use_dictionary: false, column_encoding })

describeWithPython("other writers' files", () => {
  it('are merged exactly, whatever their pages, codecs and encodings', async () => {
    const deltas = Object.fromEntries(['int', 'long', 'at', 'day'].map((name) => [name, 'DELTA_BINARY_PACKED']))
    const table = await writtenWith({
      plain: { use_dictionary: false, compression: 'none' },
      old: { version: '1.0', compression: 'gzip', use_deprecated_int96_timestamps: true },
      v2: { data_page_version: '2.0', compression: 'zstd', write_page_checksum: true },
      pages: { data_page_size: 50, write_batch_size: 7, dictionary_pagesize_limit: 200, row_group_size: 110 },
      deltas: { data_page_version: '2.0', ...encoded(deltas) },
      integers: { store_decimal_as_integer: true, use_compliant_nested_type: false },
      lengths: encoded({ text: 'DELTA_LENGTH_BYTE_ARRAY' }),
    })
    const [result] = await compactExactly([table])
    expect(result).toMatchObject({ removedFiles: 7, addedFiles: 1 })
    expect(result.leftAlone).toEqual([{ path: 'lengths', reason: 'it uses the encoding DELTA_LENGTH_BYTE_ARRAY' }])
    expect(await wrongStatistics(table)).toEqual([])
  })

  it('are merged exactly when their dictionaries together outgrow one', async () => {
    const table = await foreignTable("make_copies(path, lambda file, row: f'{file} {row // 2}', 4, 5, 40_000)")
    expect(await compactExactly([table], { filter: "value like '%77'" })).toMatchObject([{ removedFiles: 5 }])
    expect([await rowGroups(table), await wrongStatistics(table)]).toEqual([[[200_000]], []])
  })

  it('stay as they are, with the reason, if they cannot be merged exactly', async () => {
    const table = await writtenWith({
      good: {},
      brotli: { compression: 'brotli' },
      millis: { coerce_timestamps: 'ms', allow_truncated_timestamps: true },
      flipped: { write_page_checksum: true, compression: 'none', use_dictionary: false },
      cut: {},
      gone: {},
    })
    const { store } = table
    const flipped = await store.get('flipped')
    flipped[60] ^= 1
    await store.put('flipped', [flipped])
    await store.put('cut', [(await store.get('cut')).subarray(0, 1000)])
    await store.delete('gone')
    const { leftAlone, removedFiles } = await compact(table)
    expect(Object.fromEntries(leftAlone.map(({ path, reason }) => [path, reason]))).toEqual({
      brotli: 'it is compressed with BROTLI',
      millis: 'it stores at in a form that Sluice does not convert',
      flipped: 'a page fails its checksum',
      cut: 'it is not a whole, unencrypted Parquet file',
      gone: 'it is missing',
    })
    expect([removedFiles, table.files.size]).toEqual([2, 6])
  })
})

describeWithPython('the memory of compaction', () => {
  const COMPACT = `
    import { compactTable } from './dist/tasks/compact/compact.js'
    import { systemClock } from './dist/core/clock.js'
    import { LocalStore } from './dist/store/local.js'
    import { Table } from './dist/table/table.js'
    const table = await Table.open(new LocalStore(process.argv[1]), { clock: systemClock, log: console })
    await compactTable(table, { compression: 'snappy' })
    console.log(process.resourceUsage().maxRSS / 1024)`

  async function peakMiB({ store }) {
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', COMPACT, store.url])
    return Number(stdout)
  }

  it('stays small when each of 1,000 files has a schema of its own', async () => {
    const table = await foreignTable(`DeltaTable.create(path, pa.schema([(f'f{at}', pa.int64()) for at in range(2000)]))
for at in range(1000):
    pq.write_table(pa.table({f'f{at}': [at]}), f'{path}/{at}.parquet')
add_files(path, [f'{at}.parquet' for at in range(1000)])`)
    expect(await peakMiB(table)).toBeLessThan(256)
    await table.refresh()
    expect([table.files.size, (await rowGroups(table)).flat()]).toEqual([1, [1000]])
  })

  it.each([
    ['on disk', 'os.urandom(1000)'],
    ['once their dictionaries are applied', "b'%0999d%d' % (row % 500, file)"],
    ['once decompressed', "b'%01000d' % row"],
  ])('stays below the 600 MB that its files take %s', { timeout: 120_000 }, async (_, value) => {
    const table = await foreignTable(`make_copies(path, lambda file, row: ${value})`)
    expect(await peakMiB(table)).toBeLessThan(550)
    await table.refresh()
    expect(table.files.size).toBeLessThanOrEqual(5)
    expect(Math.max(...Array.from(table.files.values(), ({ size }) => size))).toBeLessThan(129 << 20)
    expect((await rowGroups(table)).flat().reduce((sum, rows) => sum + rows)).toBe(600_000)
  })
})
