import { NeedsAttentionError } from '../../core/errors.ts'
import { COUNT_MARK, LAST_COMMIT_MARK } from '../marks.ts'
import { acceptMissingCommand, type Refusal } from '../table-format.ts'
import { POSITION_DELETES } from './manifest-schemas.ts'
import { holdsData, type Manifest } from './manifests.ts'
import { ancestry, currentSnapshot, sequenceOf, type TableMetadata } from './metadata.ts'
import { OPERATION } from './own-files.ts'
import { LAST_SNAPSHOT, lastOwnSnapshot } from './properties.ts'
import { type Snapshot, versionAt } from './snapshot.ts'

/** What about the metadata alone keeps Sluice from reading even the manifests. */
export function unknownIn({ 'format-version': version, properties = {} }: TableMetadata): string | undefined {
  if (version > 2) return `format version ${version}, and Sluice knows only version 2`
  return 'encryption.key-id' in properties ? 'encryption' : undefined
}

const foreignFormats = new WeakMap<Manifest, string | undefined>()

/** Each manifest is looked through once. */
function foreignFormatIn(manifest: Manifest): string | undefined {
  if (!foreignFormats.has(manifest))
    foreignFormats.set(manifest, manifest.live.find(({ isParquet }) => !isParquet)?.format)
  return foreignFormats.get(manifest)
}

function unreadableIn({ manifests }: Snapshot): string | undefined {
  for (const manifest of manifests.values()) {
    if (!holdsData(manifest) && manifest.live.some(({ content }) => content !== POSITION_DELETES))
      return (
        "equality deletes. Apply them, as Spark's rewrite_data_files does with delete-file-threshold 1 and " +
        'remove-dangling-deletes, and stop the engine that writes them'
      )
    const format = foreignFormatIn(manifest)
    if (format) return `${holdsData(manifest) ? 'data' : 'delete'} files in ${format}. Rewrite them as Parquet`
  }
  return undefined
}

function unwritableIn({ definition }: Snapshot, metadata: TableMetadata): string | undefined {
  if (metadata['format-version'] < 2) return 'format version 1. Set its property format-version to 2'
  for (const { isRequired, path } of definition?.columns.values() ?? [])
    if (isRequired) return `the required column ${path.join('.')}, and any of Sluice's may be null. Make it optional`
  return undefined
}

/**
 * Properties, and so the marks, outlive a rollback and CREATE OR REPLACE. That shows as an ancestry without Sluice's last
 * snapshot. One that ends early, as after another engine's expiry, proves nothing, so then the rows decide.
 */
function isRolledBack(snapshot: Snapshot, metadata: TableMetadata): boolean {
  const { id, rows } = lastOwnSnapshot(metadata.properties)
  if (!id || id === metadata['current-snapshot-id']) return false
  const last = snapshot.marks.get(LAST_COMMIT_MARK) ?? -1
  for (const each of ancestry(metadata)) {
    if (each['snapshot-id'] === id || each['parent-snapshot-id'] === id) return false
    if (versionAt(metadata, sequenceOf(each)) < last) return true
  }
  return snapshot.rows < rows
}

function hasLostMarks({ marks }: Snapshot, metadata: TableMetadata): boolean {
  const count = marks.get(COUNT_MARK)
  if (count !== undefined) return marks.ownCount < count
  const wasOurs =
    LAST_SNAPSHOT in (metadata.properties ?? {}) || currentSnapshot(metadata)?.summary?.[OPERATION] !== undefined
  return marks.ownCount > 0 || wasOurs
}

/** @param name the table's */
export function refusalOf(
  kind: Refusal,
  snapshot: Snapshot,
  name: string,
  dataset?: string,
): NeedsAttentionError | undefined {
  const { metadata } = snapshot
  if (!metadata) return undefined
  const having = (verb: string, cause: string | undefined) =>
    cause ? new NeedsAttentionError(`Sluice cannot ${verb} ${name}, as it has ${cause}`) : undefined
  if (kind === 'unreadable') return having('read', unknownIn(metadata) ?? unreadableIn(snapshot))
  if (kind === 'unwritable') return having('write to', unwritableIn(snapshot, metadata))
  if (kind === 'lost-marks' && hasLostMarks(snapshot, metadata))
    return new NeedsAttentionError(
      `${name} has lost marks, which hold its offsets and name its letters: set its sluice.mark properties again, ` +
        "as the newest of its metadata files that Sluice's commits made has them",
    )
  if (kind === 'rolled-back' && isRolledBack(snapshot, metadata))
    return new NeedsAttentionError(
      `another engine has rolled back or replaced ${name}, which drops rows but keeps the offsets that count them as ` +
        `landed: make the snapshot ${lastOwnSnapshot(metadata.properties).id} the current one to bring them back, or give them up`,
      { remedy: acceptMissingCommand(dataset) },
    )
  return undefined
}
