import { setImmediate as pause } from 'node:timers/promises'
import { ByteWriter, ParquetWriter } from 'hyparquet-writer'
import { compressSync } from 'snappy'
import { jsonBytes } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'
import type { Action } from './actions.ts'
import {
  BLANK_CHECKSUM,
  CHECKPOINT_LAYOUT,
  CHECKPOINT_WRITER,
  CHECKSUM_KEY,
  type Layout,
  parquetSchemaOf,
  signChecksum,
} from './checkpoint-schema.ts'
import { checkpointPath, HINT_PATH } from './log-files.ts'

const ROWS_PER_GROUP = 4000

export async function writeCheckpoint(store: Store, version: number, actions: AsyncIterable<Action[]>): Promise<void> {
  const writer = new ByteWriter()
  const parquet = new ParquetWriter({
    writer,
    schema: parquetSchemaOf(CHECKPOINT_LAYOUT),
    compressors: { SNAPPY: (page) => compressSync(page) },
    statistics: false,
    createdBy: CHECKPOINT_WRITER,
    kvMetadata: [{ key: CHECKSUM_KEY, value: BLANK_CHECKSUM }],
  })
  // The writer's own buffer would double each time that it is full.
  const chunks: Uint8Array[] = []
  let size = 0
  for await (const rows of inGroups(actions)) {
    const columnData = Object.entries(CHECKPOINT_LAYOUT).map(([name, layout]) => ({
      name,
      data: rows.map((row) => structOf(layout, row[name as keyof Action])),
      encoding: 'PLAIN' as const,
      offsetIndex: false,
    }))
    await parquet.write({ columnData, rowGroupSize: ROWS_PER_GROUP })
    size += rows.length
    chunks.push(writer.getBytes().slice())
    writer.index = 0
    // Lets heartbeats out while a large table is encoded.
    if (rows.length === ROWS_PER_GROUP) await pause()
  }
  await parquet.finish()
  const file = Buffer.concat([...chunks.splice(0), writer.getBytes()])
  signChecksum(file)
  // A rival's checkpoint of this version may have another size, which the hint must then not contradict.
  if (await store.putIfAbsent(checkpointPath(version), file)) await store.put(HINT_PATH, [jsonBytes({ version, size })])
}

async function* inGroups(actions: AsyncIterable<Action[]>): AsyncGenerator<Action[]> {
  let group: Action[] = []
  for await (const some of actions) {
    for (const action of some) {
      if (group.push(action) < ROWS_PER_GROUP) continue
      yield group
      group = []
    }
  }
  if (group.length > 0) yield group
}

function structOf(layout: Layout, source: object | null | undefined): object | null {
  if (!source) return null
  const struct: Record<string, unknown> = {}
  for (const [name, kind] of Object.entries(layout)) {
    const value = (source as Record<string, unknown>)[name]
    // Readers insist on every map but the tags.
    if (kind === 'map' && name !== 'tags') struct[name] = value ?? {}
    else if (name === 'dataChange') struct[name] = false
    else if (value === undefined || value === null) struct[name] = null
    else if (kind === 'long') struct[name] = BigInt(value as number)
    else struct[name] = typeof kind === 'object' ? structOf(kind, value) : value
  }
  return struct
}
