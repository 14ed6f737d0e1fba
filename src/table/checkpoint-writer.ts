import { ByteWriter, ParquetWriter } from 'hyparquet-writer'
import { compressSync } from 'snappy'
import { jsonBytes } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import { CHECKPOINT_LAYOUT, type Layout, parquetSchemaOf } from './checkpoint-schema.ts'
import { checkpointPath, HINT_PATH } from './log-files.ts'
import type { Snapshot } from './snapshot.ts'

const ROWS_PER_GROUP = 2000

export async function writeCheckpoint(store: Store, snapshot: Snapshot): Promise<void> {
  const actions: Record<string, object | null>[] = [
    { protocol: snapshot.protocol },
    { metaData: snapshot.metadata },
    ...Array.from(snapshot.txns.values(), (txn) => ({ txn })),
    ...Array.from(snapshot.files.values(), (add) => ({ add: { ...add, dataChange: false } })),
    ...Array.from(snapshot.tombstones.values(), (remove) => ({ remove: { ...remove, dataChange: false } })),
  ]
  const bytes = new ByteWriter()
  const parquet = new ParquetWriter({
    writer: bytes,
    schema: parquetSchemaOf(CHECKPOINT_LAYOUT),
    compressors: { SNAPPY: (page) => compressSync(page) },
    statistics: false,
  })
  for (let start = 0; start < actions.length; start += ROWS_PER_GROUP) {
    const rows = actions.slice(start, start + ROWS_PER_GROUP)
    const columnData = Object.entries(CHECKPOINT_LAYOUT).map(([name, layout]) => ({
      name,
      data: rows.map((row) => structOf(layout, row[name])),
      encoding: 'PLAIN' as const,
      offsetIndex: false,
    }))
    await parquet.write({ columnData, rowGroupSize: ROWS_PER_GROUP })
    // Lets heartbeats out while a large table is encoded.
    if (rows.length === ROWS_PER_GROUP) await new Promise(setImmediate)
  }
  await parquet.finish()
  // A rival's checkpoint of this version may have another size, which the hint must then not contradict.
  if (!(await store.putIfAbsent(checkpointPath(snapshot.version), new Uint8Array(bytes.getBuffer())))) return
  await store.put(HINT_PATH, [jsonBytes({ version: snapshot.version, size: actions.length })])
}

function structOf(layout: Layout, source: object | null | undefined): object | null {
  if (!source) return null
  const struct: Record<string, unknown> = {}
  for (const [name, kind] of Object.entries(layout)) {
    const value = (source as Record<string, unknown>)[name]
    // Readers insist on every map but the tags.
    if (kind === 'map' && name !== 'tags') struct[name] = value ?? {}
    else if (value === undefined || value === null) struct[name] = null
    else if (kind === 'long') struct[name] = BigInt(value as number)
    else struct[name] = typeof kind === 'object' ? structOf(kind, value) : value
  }
  return struct
}
