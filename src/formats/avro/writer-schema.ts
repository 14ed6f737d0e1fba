import { StagedBytes } from '../../engine/stage.ts'
import { fingerprintOf } from './fingerprint.ts'
import { type AvroType, recordNameOf } from './schema.ts'

/** The schema with which an event was written. */
export class WriterSchema {
  readonly recordName: string
  readonly stagedId: StagedBytes

  /** @param id what lands in `_schema_id`: a registry's id or GUID, or else the schema's fingerprint */
  constructor(
    readonly type: AvroType,
    readonly id = fingerprintOf(type),
    readonly fromRegistry = false,
  ) {
    this.recordName = recordNameOf(type)
    this.stagedId = new StagedBytes(Buffer.from(id))
  }
}

/** Stands in for the schema of a null value or key. */
export const NOTHING = new WriterSchema({ kind: 'null' }, '')
