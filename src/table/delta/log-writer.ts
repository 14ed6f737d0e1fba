import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { ConfigError, messageOf, NeedsAttentionError, StoreError } from '../../core/errors.ts'
import { type Store, StoreFullError } from '../../store/store.ts'
import { LAST_COMMIT_MARK } from '../marks.ts'
import { FORMAT_1_FOLDERS } from '../side-paths.ts'
import type { Commit } from '../table-format.ts'
import { type Action, type AddFile, type CommitInfo, ENGINE, fromLogPath, type Metadata, toLogPath } from './actions.ts'
import { type CommitPrint, commitPath, isUnchanged, LOG_FOLDER, readHint } from './log-files.ts'
import { protocolFor } from './protocol.ts'
import type { Snapshot } from './snapshot.ts'
import { loosened, statsJson } from './statistics.ts'
import { promotesTypes, withTypeChanges } from './type-changes.ts'
import { vectorOf } from './vector-places.ts'

const TRIES = 4
/** delta-rs's VACUUM takes any folder whose name begins with that of a partition column for a partition's. */
const HIDDEN_FOLDERS = [...FORMAT_1_FOLDERS, LOG_FOLDER].sort()

/** Spark takes `True` too. */
export const isAppendOnly = ({ properties }: Pick<Snapshot, 'properties'>) =>
  properties['delta.appendOnly']?.toLowerCase() === 'true'

/** The actions that make the commit on top of this snapshot. */
export function actionsOf(commit: Commit, base: Snapshot): Action[] {
  const { time, operation, partitionColumns, add, thin, dataChange } = commit
  const thinned = new Map(thin.map((each) => [each.path, each]))
  // A file gets another vector by being removed and added again.
  const readded = thin.flatMap(({ path }) => base.files.get(path) ?? [])
  const remove = commit.remove.flatMap((path) => base.files.get(path) ?? []).concat(readded)
  if (dataChange && remove.length > 0 && isAppendOnly(base))
    throw new NeedsAttentionError('rows cannot be removed from a table that sets delta.appendOnly')
  for (const name of partitionColumns) {
    const exposed = HIDDEN_FOLDERS.find((folder) => folder.startsWith(name))
    if (exposed)
      throw new ConfigError(`a partition column named ${name} would let delta-rs's VACUUM delete ${exposed}/`)
  }

  const isChanged = commit.schema !== base.schema && promotesTypes(base)
  const schema = isChanged && base.schema ? withTypeChanges(base.schema, commit.schema) : commit.schema
  const actions: Action[] = []
  const protocol = protocolFor(schema, base.protocol, thin.length > 0)
  if (protocol !== base.protocol) actions.push({ protocol })
  const metaData: Metadata = {
    ...(base.metadata ?? { id: commit.tableId, format: { provider: 'parquet', options: {} }, createdTime: time }),
    schemaString: base.metadata && schema === base.schema ? base.metadata.schemaString : JSON.stringify(schema),
    partitionColumns,
    configuration:
      thin.length > 0 ? { ...commit.properties, 'delta.enableDeletionVectors': 'true' } : commit.properties,
  }
  if (!isDeepStrictEqual(metaData, { configuration: {}, ...base.metadata })) actions.push({ metaData })
  for (const [appId, version] of commit.marks)
    if (appId !== LAST_COMMIT_MARK) actions.push({ txn: { appId, version, lastUpdated: time } })
  for (const { path, partitionValues, size, deletionVector } of remove)
    actions.push({
      remove: {
        path,
        deletionTimestamp: time,
        dataChange,
        extendedFileMetadata: true,
        partitionValues,
        size,
        deletionVector: deletionVector ?? undefined,
      },
    })
  function pushAdd(add: AddFile): void {
    const { deletes, rows = 0 } = thinned.get(fromLogPath(add.path)) ?? {}
    actions.push({
      add: deletes ? { ...add, stats: loosened(add.stats, rows), deletionVector: vectorOf(deletes) } : add,
    })
  }
  for (const { path, partitionValues, size, modificationTime, stats, tags } of readded)
    pushAdd({ path, partitionValues, size, modificationTime, dataChange, stats, tags })
  for (const { path, partitionValues, size, stats = '{}' } of add) {
    const file = { path: toLogPath(path), partitionValues, size, modificationTime: time, dataChange }
    pushAdd({ ...file, stats: typeof stats === 'string' ? stats : statsJson(stats, partitionColumns) })
  }
  // This mark ends the commit, so a checkpoint that was built on a truncated commit lacks it too.
  actions.push({ txn: { appId: LAST_COMMIT_MARK, version: base.version + 1, lastUpdated: time } })
  const commitInfo: CommitInfo = {
    timestamp: time,
    operation,
    operationParameters: {},
    engineInfo: ENGINE,
    txnId: randomUUID(),
    // No row of the table was read to make it, so other engines may order their own work before it.
    isBlindAppend: dataChange && remove.length === 0 && operation === 'WRITE',
    sluice: { actions: actions.length + 1, previous: base.marks.get(LAST_COMMIT_MARK), accepts: commit.acceptsLoss },
  }
  return [{ commitInfo }, ...actions]
}

/**
 * Offers a commit for a version and returns the commit that holds it: these bytes, which a commit id makes unique,
 * or a rival's. Rejects if that could not be learned.
 * @param previous the commit that it was planned on, if the log holds one
 */
export async function claimVersion(
  store: Store,
  version: number,
  bytes: Buffer,
  previous: CommitPrint | null,
): Promise<Buffer> {
  const path = commitPath(version)
  let failure: unknown
  for (let tries = 0; tries < TRIES; tries++) {
    try {
      // A write that failed may still land, so only sending it again decides the outcome. And the commit that
      // has taken the version may be an earlier try of this one.
      const winner = (await store.putIfAbsent(path, bytes)) ? bytes : await store.get(path)
      if (!winner) throw new Error('the version is taken, but cannot be read')
      if (await wasCleanedUp(store, version, previous)) throw new Error('the log was cleaned up past this version')
      return winner
    } catch (error) {
      if (error instanceof ConfigError) throw error
      failure = error
    }
  }
  const message = `could not learn whether the commit ${store.url}/${path} landed: ${messageOf(failure)}`
  throw new (failure instanceof StoreFullError ? StoreFullError : StoreError)(message, { cause: failure })
}

/**
 * A writer that stalled for long can win a version number that clean-up has freed, where no reader will look. Clean-up
 * deletes the oldest first, so the commit before tells. Its bytes count, as another stalled writer may have taken its
 * number; the hint is the last resort, as such a writer may also set that back.
 */
async function wasCleanedUp(store: Store, version: number, previous: CommitPrint | null): Promise<boolean> {
  if (!previous) return (await readHint(store)) > version
  return !(await isUnchanged(store, previous))
}
