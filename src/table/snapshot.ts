import type { StructType } from '../columns/types.ts'
import { DAY } from '../core/clock.ts'
import {
  type Action,
  type AddFile,
  type CommitInfo,
  fromLogPath,
  type Metadata,
  type Protocol,
  type RemoveFile,
  type Txn,
} from './actions.ts'

/** Files stamped at or below this mark can no longer be committed. */
export const HORIZON_MARK = 'sluice/horizon'
/** The version of Sluice's newest commit. */
export const LAST_COMMIT_MARK = 'sluice/last-commit'

const INTERVAL_UNITS: Record<string, number> = { second: 1e3, minute: 6e4, hour: 3.6e6, day: DAY, week: 7 * DAY }

/** A table property such as `interval 7 days`, in milliseconds. One that cannot be read lasts for ever. */
export function intervalOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined
  const [, count, unit] = /^(?:interval\s+)?(\d+)\s+([a-z]+?)s?$/.exec(text.trim().toLowerCase()) ?? []
  const interval = Number(count) * INTERVAL_UNITS[unit]
  return Number.isNaN(interval) ? Infinity : interval
}

export const FILE_RETENTION = 'delta.deletedFileRetentionDuration'

/** How long checkpoints remember a removed file. */
export const tombstoneRetention = (properties: Record<string, string>) =>
  intervalOf(properties[FILE_RETENTION]) ?? 7 * DAY

/** The table at one version: what replaying its log gives. */
export class Snapshot {
  version = -1
  checkpointVersion = 0
  protocol: Protocol | null = null
  metadata: Metadata | null = null
  schema: StructType | null = null
  /** By store-relative path. */
  readonly files = new Map<string, AddFile>()
  readonly tombstones = new Map<string, RemoveFile>()
  readonly txns = new Map<string, Txn>()
  /** The versions since Sluice's last commit that, after a RESTORE, lack rows which the marks count as landed. */
  private readonly rolledBack = new Set<number>()

  get properties(): Record<string, string> {
    return this.metadata?.configuration ?? {}
  }

  get size(): number {
    return this.files.size + this.tombstones.size + this.txns.size
  }

  get isRolledBack(): boolean {
    return this.rolledBack.has(this.version)
  }

  mark(key: string): number | undefined {
    const txn = this.txns.get(key)
    return txn && Number(txn.version)
  }

  applyCommit(version: number, actions: Action[]): void {
    this.apply(actions)
    this.version = version
    this.watchForRestore(version, actions)
  }

  apply(actions: Action[]): void {
    // Removes go first: one commit may remove a file and add it again.
    for (const { remove } of actions) {
      if (!remove) continue
      this.files.delete(fromLogPath(remove.path))
      this.tombstones.set(fromLogPath(remove.path), remove)
    }
    for (const { protocol, metaData, txn, add } of actions) {
      if (protocol) this.protocol = protocol
      if (txn) this.txns.set(txn.appId, txn)
      if (metaData) {
        this.metadata = metaData
        this.schema = JSON.parse(metaData.schemaString)
      }
      if (add) {
        this.files.set(fromLogPath(add.path), add)
        this.tombstones.delete(fromLogPath(add.path))
      }
    }
  }

  /** Takes commits in order. A restore to Sluice's last commit, or to an intact later version, loses nothing. */
  watchForRestore(version: number, actions: Action[]): void {
    const lastCommit = this.mark(LAST_COMMIT_MARK)
    if (lastCommit === undefined || lastCommit === version) {
      this.rolledBack.clear()
      return
    }
    const info: CommitInfo | undefined = actions.find((action) => action.commitInfo)?.commitInfo
    // A restore to a time names no version, so it counts as harmful.
    const source = info?.operation === 'RESTORE' ? Number(info.operationParameters?.version ?? -1) : version - 1
    if (!(source >= lastCommit) || this.rolledBack.has(source)) this.rolledBack.add(version)
  }

  dropExpiredTombstones(now: number): void {
    const cutoff = now - tombstoneRetention(this.properties)
    for (const [path, { deletionTimestamp }] of this.tombstones) {
      if ((deletionTimestamp ?? 0) < cutoff) this.tombstones.delete(path)
    }
  }
}
