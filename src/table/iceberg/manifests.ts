import type avro from 'avsc'
import { mapLimited } from '../../core/concurrency.ts'
import { messageOf } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { DamagedLogError } from '../table-format.ts'
import { type AvroFile, bySchema, decodeAvroFile, type RecordSchema, typeOf, typeOfText } from './avro-files.ts'
import type { CatalogTable } from './catalog-table.ts'
import {
  ADDED,
  DATA,
  type DataFileRecord,
  DELETED,
  type EntryRecord,
  EXISTING,
  type ListedManifest,
  PATH_ID,
  POSITION_DELETES,
} from './manifest-schemas.ts'

export const READS_AT_ONCE = 16

/** A file in a manifest. Its metrics stay encoded until they are needed. */
export class Entry {
  /** As `CatalogTable.pathOf` gives it. */
  readonly path: string
  readonly status: number
  readonly snapshotId: bigint
  readonly sequence: bigint
  readonly fileSequence: bigint
  readonly content: number
  readonly format: string
  readonly size: number
  /** Negative if nobody has counted them. */
  readonly rows: number
  /** In the order of its spec's fields. */
  readonly partition: unknown[]
  /** The path of the one data file that a delete file is for, if the manifest tells. */
  readonly target: string | undefined

  constructor(
    table: Pick<CatalogTable, 'pathOf'>,
    { status, snapshot_id, sequence_number, file_sequence_number, data_file: file }: EntryRecord,
    listed: ListedManifest,
    private readonly type: avro.Type,
    private readonly bytes: Buffer,
  ) {
    this.path = table.pathOf(file.file_path)
    this.status = status
    this.content = file.content ?? DATA
    this.snapshotId = snapshot_id ?? listed.added_snapshot_id
    this.sequence = sequence_number ?? listed.sequence_number ?? 0n
    this.fileSequence = file_sequence_number ?? this.sequence
    this.format = file.file_format
    this.size = Number(file.file_size_in_bytes)
    this.rows = Number(file.record_count)
    this.partition = Object.values(file.partition)
    const target = this.content === POSITION_DELETES ? targetOf(this.dataFile()) : undefined
    this.target = target && table.pathOf(target)
  }

  get isParquet(): boolean {
    return this.format.toUpperCase() === 'PARQUET'
  }

  dataFile(): DataFileRecord {
    return (this.type.fromBuffer(this.bytes) as EntryRecord).data_file
  }
}

function targetOf({ referenced_data_file, lower_bounds, upper_bounds }: DataFileRecord): string | undefined {
  const [lower, upper] = [lower_bounds, upper_bounds].map((bounds) => bounds?.find(({ key }) => key === PATH_ID)?.value)
  return referenced_data_file ?? (lower && upper?.equals(lower) ? lower.toString() : undefined)
}

/** What a manifest's entries have in common. */
export interface ManifestKind {
  specId: number
  partition: RecordSchema
  /** The header's keys that hold the table's schema and spec. */
  metadata: Record<string, string>
}

export interface Manifest extends ManifestKind {
  /** Whole, as a list of version 2 has it. */
  listed: ListedManifest
  live: Entry[]
  deleted: Entry[]
  rows: number
  bytes: number
}

/** An entry, and where it is. */
export interface Listed {
  entry: Entry
  manifest: Manifest
}

export const entriesOf = (manifests: Manifest[], which: 'live' | 'deleted'): Listed[] =>
  manifests.flatMap((manifest) => manifest[which].map((entry) => ({ entry, manifest })))

export const holdsData = ({ listed }: Manifest) => !listed.content

export const rowsOf = (entries: Entry[]) => sumOf(entries, ({ rows }) => Math.max(rows, 0))

const ALWAYS_READ = ['content', 'file_path', 'file_format', 'partition', 'record_count', 'file_size_in_bytes']

const readerOf = bySchema((schema) => {
  const file = schema.fields.find(({ name }) => name === 'data_file')?.type as RecordSchema
  const brief = { ...file, fields: file.fields.filter(({ name }) => ALWAYS_READ.includes(name)) }
  const whole = typeOf(schema)
  const type = typeOf({
    ...schema,
    fields: schema.fields.map((field) => (field.type === file ? { ...field, type: brief } : field)),
  })
  const partition = file.fields.find(({ name }) => name === 'partition')?.type as RecordSchema
  return { whole, type, resolver: type.createResolver(whole), partition }
})

/** Reads one table's manifests and their lists. */
export class ManifestReader {
  constructor(private readonly table: CatalogTable) {}

  /** Undefined if the file is gone, as it may be once its snapshot has expired. */
  list(location: string) {
    return this.read(location, (file) => ({
      metadata: file.metadata,
      manifests: Array.from(file.records<ListedManifest>(typeOfText(file.schema)), ([listed]) => listed),
    }))
  }

  /** The same. */
  manifest(listed: ListedManifest): Promise<Manifest | undefined> {
    return this.read(listed.manifest_path, (file) => this.parse(listed, file))
  }

  /** Undefined if one of them is gone. */
  async manifests(listed: ListedManifest[]): Promise<Manifest[] | undefined> {
    const found = await mapLimited(listed, READS_AT_ONCE, (each) => this.manifest(each))
    return found.every((each) => each !== undefined) ? found : undefined
  }

  parse(listed: ListedManifest, file: AvroFile): Manifest {
    const { whole, type, resolver, partition } = readerOf(file.schema)
    const entries = Array.from(
      file.records<EntryRecord>(type, resolver),
      ([record, bytes]) => new Entry(this.table, record, listed, whole, bytes),
    )
    const [existing, added, deleted] = [EXISTING, ADDED, DELETED].map((status) =>
      entries.filter((entry) => entry.status === status),
    )
    const live = existing.concat(added)
    const { content = 0, sequence_number = 0n } = listed
    const counts = {
      content,
      sequence_number,
      min_sequence_number: live.reduce(
        (least, { sequence }) => Math.min(least, Number(sequence)),
        Number(sequence_number),
      ),
      added_files_count: added.length,
      existing_files_count: existing.length,
      deleted_files_count: deleted.length,
      added_rows_count: rowsOf(added),
      existing_rows_count: rowsOf(existing),
      deleted_rows_count: rowsOf(deleted),
    }
    const kind = { specId: listed.partition_spec_id, partition, metadata: file.metadata }
    return {
      ...kind,
      listed: { ...listed, ...counts },
      live,
      deleted,
      rows: rowsOf(live),
      bytes: sumOf(live, ({ size }) => size),
    }
  }

  damage(location: string, reason: unknown): DamagedLogError {
    return new DamagedLogError(this.table.name, this.table.pathOf(location), reason)
  }

  private async read<Result>(location: string, parse: (file: AvroFile) => Result): Promise<Result | undefined> {
    const bytes = await this.table.read(location)
    try {
      return bytes ? parse(await decodeAvroFile(bytes)) : undefined
    } catch (error) {
      throw this.damage(location, messageOf(error))
    }
  }
}
