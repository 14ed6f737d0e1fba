import type { Txn } from './delta/actions.ts'

/** Files stamped at or below this mark can no longer be committed. */
export const HORIZON_MARK = 'sluice/horizon'
/** The version of Sluice's newest commit. */
export const LAST_COMMIT_MARK = 'sluice/last-commit'
/** How many marks Sluice has in the table. It never takes one away, so fewer means that another engine has. */
export const COUNT_MARK = 'sluice/mark-count'
/** Followed by the id of a home table: the version at which that table's dataset became the owner. */
export const OWNER_MARK = 'sluice/owner/'

export const isOwnMark = (key: string) => key.startsWith('sluice/')

/** Only a home table has these. */
export const isHomeMark = (key: string) => key.startsWith('sluice/source/') || key.startsWith('sluice/outbox/')

const APPLIED_MARK = /^sluice\/applied\/([^/]+)\//

/** Stands for the id of the table itself. */
export const ITSELF = Symbol('itself')

/** A table's `txn` actions, and what follows from Sluice's among them. */
export class Marks {
  readonly txns = new Map<string, Txn>()
  ownCount = 0
  /** For each home table that has fed this table, when it last did. */
  readonly fedAt = new Map<string | typeof ITSELF, number>()
  private claim: Txn | undefined

  /** The home table that has claimed this one; without a claim, the last that fed it. */
  get owner(): string | typeof ITSELF | undefined {
    return this.claim?.appId.slice(OWNER_MARK.length) ?? [...this.fedAt].sort((a, b) => b[1] - a[1])[0]?.[0]
  }

  get(key: string): number | undefined {
    const txn = this.txns.get(key)
    return txn && Number(txn.version)
  }

  set(txn: Txn): void {
    const { appId, version, lastUpdated } = txn
    if (isOwnMark(appId) && !this.txns.has(appId)) this.ownCount++
    this.txns.set(appId, txn)
    if (appId.startsWith(OWNER_MARK) && version > (this.claim?.version ?? -1)) this.claim = txn
    const home = isHomeMark(appId) ? ITSELF : APPLIED_MARK.exec(appId)?.[1]
    if (home) this.fedAt.set(home, Math.max(lastUpdated ?? 0, this.fedAt.get(home) ?? 0))
  }
}
