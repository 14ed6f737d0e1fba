import { randomUUID } from 'node:crypto'
import type { SnapshotId, TableMetadata } from './metadata.ts'

// What Sluice's files are called, and what it notes in them. They are in folders named by the table's uuid, as a table
// that is renamed keeps its location, which a new one of the old name may get too.

export const dataFolder = (metadata: TableMetadata) => `data/${metadata['table-uuid']}/`
export const newDeletesPath = (metadata: TableMetadata, stamp: number) =>
  `${dataFolder(metadata)}deletes-${stamp}-${randomUUID()}.parquet`

export const OWN_DELETES = /^(.*\/)deletes-(\d+)-[\da-f-]{36}\.parquet$/

export function parseDeletesPath(metadata: TableMetadata, path: string): { stamp: number } | undefined {
  const [, folder, stamp] = OWN_DELETES.exec(path) ?? []
  return folder === dataFolder(metadata) ? { stamp: Number(stamp) } : undefined
}

export const METADATA_FOLDER = 'metadata'
export const manifestFolder = (metadata: TableMetadata) => `${METADATA_FOLDER}/${metadata['table-uuid']}`

/** A manifest that tells of removed files. It outlives its snapshot, so that vacuum knows when they were removed. */
export const REMOVALS = 'removals'

/** The name holds the sequence number for which it was written. Once that is taken, no other commit can name the file. */
export const manifestPath = (metadata: TableMetadata, sequence: number, id: SnapshotId, label: string) =>
  `${manifestFolder(metadata)}/${sequence}-${id}-${label}.avro`

export const sequenceInPath = (path: string) => Number(/\/(\d+)-\d+-[\w-]+\.avro$/.exec(path)?.[1])

/** Keys of a snapshot's summary: Sluice's name for the commit, and its time if the snapshot's had to be a later one. */
export const OPERATION = 'sluice.operation'
export const TIME = 'sluice.time'
/** A key of a manifest list's header: the marks that moved, as JSON. In the summary, they would swell the metadata. */
export const MOVED_MARKS = 'sluice.marks'
