import { NeedsAttentionError } from '../core/errors.ts'
import { addedNames } from '../engine/added-columns.ts'
import type { Remembered } from '../formats/rules/placeholders.ts'
import { keyMismatch } from '../sink/rows/key-setting.ts'
import { lagOf, stallOf } from '../sink/stall.ts'
import {
  alteredAt,
  appliedAt,
  appliedVersion,
  changesCurrent,
  expiredVersion,
  followRefusal,
  settingsRefusal,
} from '../table/applied.ts'
import { DROPPED_FIELDS_PROPERTY } from '../table/marks.ts'
import type { Table } from '../table/table.ts'
import type { CurrentTable } from './lake.ts'

/** A current table beside its log, as of one look. */
export class CurrentPair {
  private constructor(
    readonly target: CurrentTable,
    readonly current: Table,
    readonly log: Table,
  ) {}

  /** @param log saves loading it a second time, and is refreshed */
  static async open(target: CurrentTable, log?: Table): Promise<CurrentPair> {
    const current = await target.inspect()
    await log?.refresh()
    const pair = new CurrentPair(target, current, log ?? (await target.dataset.inspect()))
    if (pair.expiryRefusal) await pair.refresh()
    return pair
  }

  /** In this order, so that a merge in between cannot put the current table ahead. */
  async refresh(): Promise<void> {
    const expired = expiredVersion(this.log)
    await this.current.refresh()
    await this.log.refresh()
    // A merge and an expiry in between look like rows that it has missed.
    if (this.expiryRefusal && expiredVersion(this.log) !== expired) await this.refresh()
  }

  /** Differs once either table has changed. */
  get stamp(): string {
    return [this.current, this.log].map(({ id, version }) => `${id}@${version}`).join()
  }

  get applied(): number {
    return appliedVersion(this.current, this.log)
  }

  get appliedAt(): number | undefined {
    return appliedAt(this.current, this.log)
  }

  /** Why no merge may run, if that shows without reading rows. A log that has lost rows would pass the loss on. */
  get refusal(): NeedsAttentionError | undefined {
    const { current, log, target } = this
    const unfit = followRefusal(current, log) ?? settingsRefusal(current, target.config) ?? this.keyRefusal
    return current.writeRefusal() ?? log.writeRefusal() ?? unfit ?? this.expiryRefusal
  }

  /**
   * Since when the current table has lacked rows of the log up to a version, or has had another engine's changes: NaN
   * if that is not known, and undefined if it is right. Compaction and other upkeep of the log leave nothing to merge.
   */
  async unmergedSince(until = this.log.version): Promise<number | undefined> {
    return (await alteredAt(this.current)) ?? this.firstUnmerged(until)
  }

  private async firstUnmerged(until: number): Promise<number | undefined> {
    const { applied, log } = this
    if (applied >= until || (applied < 0 && log.files.size === 0)) return undefined
    let next = applied + 1
    for await (const commit of log.history({ since: next, until })) {
      if (commit.version !== next++) return Number.NaN
      if (changesCurrent(commit)) return commit.time ?? Number.NaN
    }
    return next > until ? undefined : Number.NaN
  }

  /** An expiry merges first, so only a table that was not kept at the time can have missed its rows. */
  private get expiryRefusal(): NeedsAttentionError | undefined {
    const { current, log, target, applied } = this
    if (applied >= expiredVersion(log) || target.config.expiredKeys === 'skip') return undefined
    return new NeedsAttentionError(
      `rows of ${log.store.url} have expired that ${current.store.url} has not taken in, so it would be wrong for their ` +
        'keys: go back to a current table that has them, or read the topic or a new snapshot into a new dataset; or ' +
        'set current.expiredKeys to "skip" to do without them',
    )
  }

  /** The log's keys may not be decoded after all. And a rule for a field of the row also drops it from a decoded key, which only the events show. */
  private get keyRefusal(): NeedsAttentionError | undefined {
    const { config, dataset } = this.target
    const mismatch = keyMismatch(this.log, dataset.config)
    if (mismatch) return new NeedsAttentionError(mismatch)
    const { key } = addedNames(dataset.config.addedPrefix)
    const dropped: Remembered[] = JSON.parse(this.log.properties[DROPPED_FIELDS_PROPERTY] ?? '[]')
    const part = !config.keyFields && dropped.find(({ within }) => within[0] === key)
    if (!part) return undefined
    const path = [...part.within, part.field.name].join('.')
    return new NeedsAttentionError(
      `fields: a rule has dropped ${path}, so different keys may look alike: set current.keyFields, or hash that field in a new dataset`,
    )
  }
}

export interface MergeLag {
  /** In milliseconds; infinite if that is not known. */
  waited: number
  isStalled: boolean
}

/** How long rows have waited since the time `oldest`, and whether that is too long without a merge. */
export function mergeLag(
  { lake, dataset }: CurrentTable,
  oldest: number | undefined,
  mergedAt: number | undefined,
): MergeLag {
  const now = lake.clock.now()
  const isStalled = !!stallOf({ oldest }, mergedAt, now, dataset.config.batch.maxAge)
  return { waited: lagOf({ oldest }, mergedAt, now), isStalled }
}
