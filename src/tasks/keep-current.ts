import { type Problem, problemOf } from '../core/errors.ts'
import type { RetryPlan } from '../core/retry.ts'
import { CurrentPair, type MergeLag, mergeLag } from '../lake/current-pair.ts'
import type { CurrentTable, Dataset } from '../lake/lake.ts'
import { AttemptLog, OUTAGE } from '../sink/attempts.ts'
import { MERGE_ATTEMPTS_PATH } from '../table/side-paths.ts'
import type { Table } from '../table/table.ts'

/** Of the thread's budget, for one step. The writers of rows make room for it by flushing sooner. */
const MEMORY_SHARE = 1 / 4

export interface MergeOptions {
  signal?: AbortSignal
  /** Shows that the merge gets further. */
  onStep?(): void
  /** Asked between the commits of a long merge. True ends it there, and the next goes on. */
  isEnough?(): boolean
  /** Works every row out anew from the log. */
  rescan?: boolean
}

/** Runs a merge when its turn has come. A first build reads the whole log, and cannot leave off early. */
export type InTurn = (merge: (more?: MergeOptions) => Promise<Merged>, isFirstBuild: boolean) => Promise<Merged>

interface Merged {
  table: Table
  /** The version of the log that the current table held before, and holds now; -1 for nothing. */
  from: number
  to: number
  /** How many rows of the log it has taken up. */
  changes: number
  /** False if it has left off early. */
  isWhole: boolean
  ms: number
}

/**
 * Runs the merges of one current table, in any process, and stores their failures for `status`. A merge is no task: its
 * mark already makes it land once, and it comes too often for a ticket and a heartbeat each time.
 */
export class CurrentKeeper {
  readonly attempts: AttemptLog
  /** When the oldest commit that waits was made, as of the last look. */
  waitsSince: number | undefined
  private pair: CurrentPair | undefined
  private hasFailed = false
  /** The two tables as they were when nothing was left to do. */
  private settled: string | undefined

  constructor(
    readonly target: CurrentTable,
    retry: RetryPlan,
  ) {
    const { node, clock, log } = target.lake
    this.attempts = new AttemptLog({ node, clock, log, store: target.dataset.state }, MERGE_ATTEMPTS_PATH, retry)
  }

  get lag(): MergeLag {
    return mergeLag(this.target, this.waitsSince, this.pair?.appliedAt)
  }

  /** One attempt, whatever holds the work. Undefined if there was nothing to merge. */
  async update(options: MergeOptions, inTurn: InTurn = (merge) => merge()): Promise<Merged | undefined> {
    const { attempts, target } = this
    const startedAt = target.lake.clock.now()
    try {
      const pair = await this.look()
      const hasChanged = pair.stamp !== this.settled
      if (hasChanged) this.waitsSince = await pair.unmergedSince()
      const { refusal, applied, log } = pair
      if (refusal) throw refusal
      // Commits without rows are applied too, or they would hold up the log's clean-up.
      const isDue = options.rescan || (hasChanged && (this.waitsSince !== undefined || applied < log.version))
      const merged = isDue ? await inTurn((more) => this.merge(pair, { ...options, ...more }), applied < 0) : undefined
      if (merged?.isWhole ?? true) [this.settled, this.waitsSince] = [pair.stamp, undefined]
      this.hasFailed = false
      await attempts.release()
      return merged
    } catch (error) {
      options.signal?.throwIfAborted()
      this.hasFailed = true
      // Tables that cannot be looked at must not pass for up to date.
      this.waitsSince ??= startedAt
      await attempts.fail({ series: OUTAGE, code: problemOf(error).code, error, startedAt })
      throw error
    }
  }

  private async look(): Promise<CurrentPair> {
    const { attempts, target } = this
    if (!this.pair && !attempts.hold) await attempts.load()
    // What has mended a failure may be a new table in the old one's place.
    if (this.pair && !this.hasFailed) await this.pair.refresh()
    else this.pair = await CurrentPair.open(target)
    return this.pair
  }

  private async merge(pair: CurrentPair, { signal, onStep, isEnough, rescan }: MergeOptions): Promise<Merged> {
    const { mergeCurrent } = await import('./current/merge.ts')
    const { config, dataset, lake } = this.target
    const { current, log, applied: from } = pair
    const { turns, memory } = await lake.capacity()
    const startedAt = lake.clock.now()
    // Another process may have stored a failure, which this merge ends.
    if (!this.attempts.hold) await this.attempts.load()
    const account = memory.rows.open()
    const { changes } = await mergeCurrent({
      config: { ...config, compression: dataset.config.compression },
      log,
      current,
      logger: lake.log.child({ dataset: dataset.name }),
      dataset: dataset.name,
      signal,
      turn: () => turns.takeLowest().then(onStep),
      memory: memory.limit * MEMORY_SHARE,
      onHeld: account.set,
      isEnough,
      rescan,
    }).finally(account.close)
    this.waitsSince = await pair.unmergedSince()
    return {
      table: current,
      from,
      to: pair.applied,
      changes,
      isWhole: this.waitsSince === undefined,
      ms: lake.clock.now() - startedAt,
    }
  }
}

/** Brings a dataset's current table, if it has one, up to its log. */
export async function updateCurrent(dataset: Dataset, options: MergeOptions = {}): Promise<Merged | undefined> {
  return dataset.current && new CurrentKeeper(dataset.current, await dataset.taskRetry()).update(options)
}

/** Why a current table lacks what a command has landed in its log. */
export interface Unmerged extends Problem {
  table: string
}

/** The same for a command whose own work has landed, and whose result must not be lost to a failed merge. */
export async function finishMerges(datasets: Dataset[], signal?: AbortSignal): Promise<{ unmerged?: Unmerged[] }> {
  const unmerged: Unmerged[] = []
  for (const dataset of datasets) {
    await updateCurrent(dataset, { signal }).catch((error) => {
      const problem = signal?.aborted ? { code: 'STOPPED' as const, reason: 'the merge was stopped' } : problemOf(error)
      unmerged.push({ table: (dataset.current as CurrentTable).name, ...problem })
    })
  }
  return unmerged.length > 0 ? { unmerged } : {}
}
