import { jsonOf } from '../../core/json.ts'
import { sumOf } from '../../core/sum.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { type StructType, structOf } from '../../engine/types.ts'
import { Marks } from '../marks.ts'
import type { LiveFile, TableSnapshot } from '../table-format.ts'
import { FieldIds, isDraft } from './field-ids.ts'
import { type Entry, holdsData, type Listed, type Manifest } from './manifests.ts'
import { currentSchema, defaultSpec, lastSequence, type TableMetadata } from './metadata.ts'
import { statsOf } from './metrics.ts'
import { type PartitionColumn, Partitioning } from './partitioning.ts'
import type { FileDeletes } from './position-deletes.ts'
import {
  COLUMN_NOTES,
  CREATED_AT,
  isInternal,
  MARK_PREFIX,
  PARTITION_COLUMNS,
  RESERVED_IDS,
  TABLE_ID,
} from './properties.ts'
import { type Column, type ColumnNotes, columnsOf, fromIceberg } from './schema.ts'

/** A table that Sluice has created gets its version 0 with its first snapshot; any other has it from the start. */
export const versionAt = ({ properties = {} }: TableMetadata, sequence: number) =>
  sequence - Number(CREATED_AT in properties)

/** A table's columns and partitions. They seldom change, so many snapshots share them. */
export class Definition {
  /** With the hidden partition columns. */
  readonly schema: StructType
  readonly columns: Map<number, Column>
  readonly partitioning: Partitioning
  readonly ids: FieldIds

  constructor(metadata: TableMetadata) {
    const { [COLUMN_NOTES]: notes = '{}', [PARTITION_COLUMNS]: recorded = '[]' } = metadata.properties ?? {}
    const stored = fromIceberg(currentSchema(metadata), jsonOf(notes) as ColumnNotes)
    this.columns = new Map(Array.from(columnsOf(stored), (column) => [column.id, column]))
    this.partitioning = new Partitioning(defaultSpec(metadata), stored, (jsonOf(recorded) ?? []) as PartitionColumn[])
    this.schema = structOf([...stored.fields, ...this.partitioning.hidden])
    this.ids = new FieldIds(metadata)
  }

  /** Equal for metadata that defines the same. */
  static keyOf({ properties = {}, ...metadata }: TableMetadata): string {
    const ids = [
      metadata['table-uuid'],
      metadata['current-schema-id'],
      metadata['default-spec-id'],
      metadata['last-column-id'],
    ]
    return [
      ...ids,
      metadata.location,
      isDraft({ ...metadata, properties }),
      ...[COLUMN_NOTES, PARTITION_COLUMNS, RESERVED_IDS].map((key) => properties[key]),
    ].join()
  }

  partitionValuesOf({ partition }: Entry, { specId }: Manifest): PartitionValues | undefined {
    const { partitioning } = this
    return specId === partitioning.spec['spec-id'] && !partitioning.isForeign
      ? partitioning.valuesOf(partition)
      : undefined
  }
}

class ListedFile implements LiveFile {
  readonly size: number
  readonly rows: number | undefined
  readonly modificationTime: number
  readonly partitionValues: PartitionValues
  readonly isPartitionedOtherwise: boolean
  declare readonly deletes?: string
  declare readonly deletedRows?: number
  readonly #listed: Listed
  readonly #definition: Definition

  constructor(listed: Listed, definition: Definition, deletes?: FileDeletes) {
    const { entry, manifest } = listed
    const values = definition.partitionValuesOf(entry, manifest)
    this.size = entry.size
    this.rows = entry.rows < 0 ? undefined : entry.rows
    this.modificationTime = Number(entry.fileSequence)
    this.partitionValues = values ?? {}
    this.isPartitionedOtherwise = !values
    if (deletes) Object.assign(this, { deletes: deletes.deletes, deletedRows: deletes.deletedRows })
    this.#listed = listed
    this.#definition = definition
  }

  get listed(): Listed {
    return this.#listed
  }

  get stats() {
    return statsOf(this.#listed.entry.dataFile(), this.#definition.columns)
  }
}

/** The table as of one reply of its catalog. */
export class Snapshot implements TableSnapshot {
  version = -1
  id: string | undefined
  createdAt: number | undefined
  schema: StructType | null = null
  partitionColumns: string[] = []
  properties: Record<string, string> = {}
  marks = new Marks()
  readonly files = new Map<string, ListedFile>()
  metadata: TableMetadata | undefined
  definition: Definition | undefined
  /** Those of the current snapshot, by location. */
  manifests = new Map<string, Manifest>()
  /** By the path of their data file. */
  deletes = new Map<string, FileDeletes>()
  private definitionKey: string | undefined

  /** With those that are deleted by position. */
  get rows(): number {
    return sumOf([...this.manifests.values()].filter(holdsData), ({ rows }) => rows)
  }

  /** Some may apply to no live file. */
  get deleteFiles(): string[] {
    return [...this.manifests.values()].flatMap((each) => (holdsData(each) ? [] : each.live.map(({ path }) => path)))
  }

  /** Only the manifests that have come or gone are looked at. */
  update(metadata: TableMetadata | undefined, manifests: Manifest[], deletes: Map<string, FileDeletes>): void {
    const key = metadata && Definition.keyOf(metadata)
    if (key !== this.definitionKey) {
      this.definition = metadata && new Definition(metadata)
      this.definitionKey = key
      this.manifests.clear()
      this.files.clear()
    }
    this.metadata = metadata
    this.takeManifests(manifests)
    this.takeDeletes(deletes)
    this.takeProperties(metadata?.properties ?? {})
    const made = metadata && !isDraft(metadata) ? metadata : undefined
    this.version = made ? versionAt(made, lastSequence(made)) : -1
    this.id = made && (made.properties?.[TABLE_ID] ?? made['table-uuid'])
    this.createdAt = Number(made?.properties?.[CREATED_AT]) || undefined
    this.schema = (made && this.definition?.schema) ?? null
    this.partitionColumns = (made && this.definition?.partitioning.columnNames) ?? []
  }

  private takeManifests(manifests: Manifest[]): void {
    const { files, manifests: before } = this
    this.manifests = new Map(manifests.map((manifest) => [manifest.listed.manifest_path, manifest]))
    for (const [location, manifest] of before)
      if (!this.manifests.has(location) && holdsData(manifest)) for (const { path } of manifest.live) files.delete(path)
    for (const [location, manifest] of this.manifests) {
      if (before.has(location) || !holdsData(manifest)) continue
      for (const entry of manifest.live)
        files.set(entry.path, new ListedFile({ entry, manifest }, this.definition as Definition))
    }
  }

  /** A file whose deletes have changed is a new object, as writers keep the one that they read. */
  private takeDeletes(deletes: Map<string, FileDeletes>): void {
    for (const path of [...this.deletes.keys(), ...deletes.keys()]) {
      const [file, now] = [this.files.get(path), deletes.get(path)]
      if (file && file.deletes !== now?.deletes)
        this.files.set(path, new ListedFile(file.listed, this.definition as Definition, now))
    }
    this.deletes = deletes
  }

  private takeProperties(all: Record<string, string>): void {
    this.properties = {}
    this.marks = new Marks()
    for (const [key, text] of Object.entries(all)) {
      if (!isInternal(key)) this.properties[key] = text
      if (!key.startsWith(MARK_PREFIX)) continue
      const [value, movedAt] = text.split(' ').map(Number)
      if (Number.isSafeInteger(value)) this.marks.set(key.slice(MARK_PREFIX.length), value, movedAt)
    }
  }
}
