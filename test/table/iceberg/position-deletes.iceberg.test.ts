import { randomUUID } from 'node:crypto'
import { expect, it } from 'vitest'
import { encodeAvroFile } from '../../../src/table/iceberg/avro-files.ts'
import { entrySchema, LIST_SCHEMA, record } from '../../../src/table/iceberg/manifest-schemas.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { deleteRows, deletesContract, pathsOf, range, withDeletes, without } from '../deletes.ts'
import { alter, auditOf, vacuumNow } from './helpers.ts'

const IDS = 'print(json.dumps([sorted(table.arrow(reader)["id"].to_pylist()) for reader in READERS]))'

async function newLake(dataset = {}) {
  const lake = withDeletes(await createIcebergLake({ dataset: { maintenance: false, ...dataset } }))
  async function ids() {
    const [first, ...others] = await lake.python(IDS)
    expect(others).toEqual([first, first])
    return first
  }
  return Object.assign(lake, { ids })
}

const WRITE_DELETES = `import pyarrow as pa, pyarrow.parquet as pq
columns = [("file_path", pa.string(), "2147483546"), ("pos", pa.int64(), "2147483545")]
schema = pa.schema([pa.field(name, kind, False, {"PARQUET:field_id": id}) for name, kind, id in columns])
pq.write_table(pa.Table.from_pylist(input["rows"], schema), input["file"], row_group_size=2, compression="zstd")`

/** As another engine would: the file is pyarrow's, and its entry does not say which data files it is for. */
async function commitDeleteFile(lake, byPath, { content = 1, sequence = null } = {}) {
  const { store, format } = await lake.table()
  const { metadata, manifests } = format.snapshot
  const at = (path) => `${metadata.location}/${path}`
  const [path, manifest, list] = [
    `data/${randomUUID()}.parquet`,
    `metadata/${randomUUID()}.avro`,
    `metadata/snap-${randomUUID()}.avro`,
  ]
  const rows = Object.keys(byPath)
    .sort()
    .flatMap((data) => byPath[data].map((pos) => ({ file_path: at(data), pos })))
  await lake.python(WRITE_DELETES, { rows, file: `${lake.location()}/${path}` })

  const id = metadata['last-sequence-number'] + 1
  const size = (await store.get(path)).length
  const file = { content, file_path: at(path), file_format: 'PARQUET', partition: {}, record_count: rows.length }
  const entry = { status: 1, sequence_number: sequence, data_file: { ...file, file_size_in_bytes: size } }
  const [{ metadata: header, listed }] = manifests.values()
  const bytes = encodeAvroFile(entrySchema(record('r102', [])), [entry], { ...header, content: 'deletes' })
  const own = {
    ...listed,
    manifest_path: at(manifest),
    manifest_length: bytes.length,
    content: 1,
    added_files_count: 1,
  }
  const numbers = { sequence_number: id, min_sequence_number: sequence ?? id, added_snapshot_id: id }
  const all = [{ ...own, ...numbers }, ...Array.from(manifests.values(), (each) => each.listed)]
  await store.put(manifest, [bytes])
  await store.put(list, [encodeAvroFile(LIST_SCHEMA, all, { 'format-version': '2' })])
  const ids = { 'snapshot-id': id, 'parent-snapshot-id': metadata['current-snapshot-id'], 'sequence-number': id }
  const snapshot = { ...ids, 'timestamp-ms': Date.now(), 'manifest-list': at(list), summary: { operation: 'delete' } }
  await alter(lake, [
    { action: 'add-snapshot', snapshot },
    { action: 'set-snapshot-ref', 'ref-name': 'main', type: 'branch', 'snapshot-id': id },
  ])
  return path
}

describeWithCatalog('position deletes', () => {
  deletesContract(newLake)

  it("reads another engine's file for several data files, and drops it once none needs it", async () => {
    const lake = await newLake()
    const table = await lake.land(10, 10, 10)
    const [first, second, third] = pathsOf(table)
    const shared = await commitDeleteFile(lake, { [first]: [1, 2], [second]: [0] })
    await commitDeleteFile(lake, { [second]: [0, 9] })
    // This one is older than the data file that it names.
    await commitDeleteFile(lake, { [third]: [5] }, { sequence: 1n })
    await table.refresh()
    expect(pathsOf(table).map((path) => table.files.get(path).deletedRows)).toEqual([2, 2, undefined])
    expect(await auditOf(lake)).toMatchObject({ rows: 26, deletions: [{ rows: 3, isNamed: true }, { rows: 1 }] })

    await deleteRows(table, { [first]: [3] })
    await vacuumNow(lake)
    expect(table.format.deleteFiles()).toContain(shared)
    expect(await lake.ids()).toEqual(without(range(0, 30), 1, 2, 3, 10, 19))
    await deleteRows(table, { [second]: [1] })
    await vacuumNow(lake)
    expect([table.format.deleteFiles().length, await table.store.get(shared)]).toEqual([2, null])
    expect(await lake.ids()).toEqual(without(range(0, 30), 1, 2, 3, 10, 11, 19))
  })

  it('keeps few manifests, and totals that count deletes apart from rows', async () => {
    const lake = await newLake({ partitionBy: [{ type: 'hash', source: 'id', name: 'bucket', buckets: 20 }] })
    const table = await lake.land(200)
    for (const path of pathsOf(table)) await deleteRows(table, { [path]: [0] })
    const { metadata, manifests } = table.format.snapshot
    expect(manifests.size).toBeLessThan(10)
    expect(
      metadata.snapshots.find((each) => each['snapshot-id'] === metadata['current-snapshot-id']).summary,
    ).toMatchObject({
      operation: 'delete',
      'total-records': '200',
      'total-data-files': '20',
      'total-delete-files': '20',
      'total-position-deletes': '20',
    })
    expect(await lake.ids()).toHaveLength(180)
  })

  it('refuses equality deletes', async () => {
    const lake = await newLake()
    await commitDeleteFile(lake, { [pathsOf(await lake.land(2))[0]]: [0] }, { content: 2 })
    await expect(lake.land(1)).rejects.toThrow('it has equality deletes')
  })
})
