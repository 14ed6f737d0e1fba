import { statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { field, structOf } from '../../../src/engine/types.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { commitPath } from '../../../src/table/delta/log-files.ts'
import { describeWithPython, readTable, runPython } from '../../support/python.ts'
import { append, appendMany, open, tempFolder } from '../helpers.ts'

const READERS = ['delta-rs', 'duckdb'] as const
const PARTITIONS = ['..', 'A/A', 'a b+c%41:é=?#', 'x'.repeat(400), null, 'plain']

const deltaRs = ({ store }, script) =>
  runPython(`from deltalake import *\nimport pyarrow as pa\ntable = DeltaTable(input)\n${script}`, store.url)

/** Twelve commits of one row each. Log entries expire at once. */
async function partitionedTable() {
  const table = await open(new LocalStore(join(tempFolder(), 'a table')))
  const rows = [...PARTITIONS, ...PARTITIONS].map((part, id) => ({ id: `${id}`, part }))
  const files = rows.map(({ part }) => ({ ...table.newDataFile({ part }), partitionValues: { part } }))
  await runPython(
    `import pyarrow as pa, pyarrow.parquet as pq
for id, path in enumerate(input):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(pa.table({'id': [id]}), path)`,
    files.map(({ path }) => join(table.store.url, path)),
  )
  for (const [id, file] of files.entries()) {
    const stats = { rows: 1, columns: [{ path: ['id'], type: 'long', nullCount: 0, min: BigInt(id), max: BigInt(id) }] }
    await append(table, {
      schema: structOf([field('id', 'long'), field('part', 'string')]),
      partitionColumns: ['part'],
      properties: { 'delta.logRetentionDuration': 'interval 0 seconds' },
      add: [{ ...file, stats, size: statSync(join(table.store.url, file.path)).size }],
    })
  }
  return { table, rows }
}

async function expectRows({ store }, rows) {
  for (const reader of READERS) {
    expect(
      (await readTable(store.url, { reader })).sort((a, b) => a.id - b.id),
      reader,
    ).toEqual(rows)
  }
}

describeWithPython('with other engines', () => {
  it('delta-rs and DuckDB read our checkpoint and commits, whatever the partition values', async () => {
    const { table, rows } = await partitionedTable()
    for (let version = 0; version < 10; version++) await table.store.delete(commitPath(version))
    await expectRows(table, rows)
    expect(await deltaRs(table, "print(table.transaction_version('n'))")).toBe(12)
  })

  it("marks outlast delta-rs's OPTIMIZE, VACUUM, checkpoint and log clean-up", async () => {
    const { table, rows } = await partitionedTable()
    // delta-rs cannot write a folder name as long as this value.
    await table.commit({ remove: [...table.files.keys()].filter((path) => path.includes('xxx')), marks: [] })
    await table.store.put('_dead_letters/kept', [])
    await deltaRs(
      table,
      `table.optimize.compact()
table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
table = DeltaTable(input)
table.create_checkpoint()
table.cleanup_metadata()`,
    )
    expect(await table.store.get(commitPath(12))).toBeNull()
    expect(await table.store.get('_dead_letters/kept')).not.toBeNull()
    await table.refresh()
    expect([table.mark('n'), table.files.size]).toEqual([12, 5])
    for (const path of table.files.keys()) expect(await table.store.get(path), path).not.toBeNull()

    for (let commits = 0; commits < 10; commits++) expect(await append(table, { add: [] })).toBe('landed')
    await expectRows(
      table,
      rows.filter(({ part }) => !part?.startsWith('x')),
    )
  })

  it('a multi-part checkpoint is read only when whole', async () => {
    const table = await open(new LocalStore(tempFolder()))
    await appendMany(table, 4)
    await deltaRs(
      table,
      `import pyarrow.parquet as pq
table.create_checkpoint()
name = lambda version, rest: f'{input}/_delta_log/{version:020}.{rest}'
whole = pq.read_table(name(3, 'checkpoint.parquet'))
pq.write_table(whole[:3], name(3, f'checkpoint.{1:010}.{2:010}.parquet'), compression='zstd')
pq.write_table(whole[3:], name(3, f'checkpoint.{2:010}.{2:010}.parquet'), compression='gzip')
pq.write_table(whole[:3], name(3, f'checkpoint.{3:010}.{3:010}.parquet'))
for path in [name(3, 'checkpoint.parquet'), name(0, 'json'), name(1, 'json')]: os.remove(path)`,
    )
    const again = await open(table.store)
    expect([again.mark('n'), [...again.files.keys()].sort()]).toEqual([4, [...table.files.keys()].sort()])
  })

  it('a RESTORE that drops rows parks the table, even behind a checkpoint, until it is undone or accepted', async () => {
    const { table } = await partitionedTable()
    await deltaRs(table, 'table.restore(5)\nDeltaTable(input).create_checkpoint()')
    await expect(append(table)).rejects.toThrow('restore version 11')
    await expect(append(await open(table.store))).rejects.toThrow('RESTORE')

    await deltaRs(table, 'table.restore(11)')
    await table.refresh()
    expect(() => table.assertWritable()).not.toThrow()

    await deltaRs(table, 'table.restore(12)')
    await expect(append(table)).rejects.toThrow('RESTORE')
    expect([await append(table, { add: [], acceptRestore: true }), await append(table, { add: [] })]).toEqual([
      'landed',
      'landed',
    ])
  })

  it('readTable rounds nothing', async () => {
    const path = tempFolder()
    await runPython(
      `import pyarrow as pa, deltalake, decimal
deltalake.write_deltalake(input, pa.table({
    'long': [2**63 - 1], 'bytes': [b'\\xff'], 'floats': [[float('nan'), -0.0, 1.5, None]], 'day': pa.array([-1], pa.date32()),
    'money': [decimal.Decimal('0.000000010')], 'nested': pa.array([{'at': -1}], pa.struct([('at', pa.timestamp('us', 'UTC'))])),
    'map': pa.array([[('k', 1)]], pa.map_(pa.string(), pa.int32()))}))`,
      path,
    )
    const row = { long: '9223372036854775807', bytes: '/w==', floats: ['NaN', '-0', 1.5, null], day: -1 }
    await expectRows({ store: { url: path } }, [
      { ...row, money: '0.000000010', nested: { at: '-1' }, map: [['k', 1]] },
    ])
  })
})
