import { jsonOf } from '../../core/json.ts'
import type { DatedSchema } from '../table-format.ts'
import { timeOf } from './history.ts'
import { ancestry, sequenceOf, type TableMetadata } from './metadata.ts'
import { COLUMN_NOTES } from './properties.ts'
import { type ColumnNotes, fromIceberg } from './schema.ts'
import { versionAt } from './snapshot.ts'

/** Each snapshot names its schema, so this reads no file. Another engine's change counts from the next snapshot. */
export function schemasOf(metadata: TableMetadata, version: number): DatedSchema[] {
  const notes = jsonOf(metadata.properties?.[COLUMN_NOTES] ?? '{}') as ColumnNotes
  const snapshots = ancestry(metadata).map((snapshot) => ({
    id: snapshot['schema-id'],
    version: versionAt(metadata, sequenceOf(snapshot)),
    time: timeOf(snapshot),
  }))
  const line = [{ id: metadata['current-schema-id'], version, time: undefined }, ...snapshots]
  return line.flatMap(({ id, version, time }, at) => {
    const schema = id !== line[at + 1]?.id && metadata.schemas.find((each) => each['schema-id'] === id)
    return schema ? { version, time, schema: fromIceberg(schema, notes) } : []
  })
}
