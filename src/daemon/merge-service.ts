import type { DatasetConfig } from '../config/load.ts'
import { knownTableNames } from '../config/routing.ts'
import { sleep } from '../core/clock.ts'
import { forEachLimited, within } from '../core/concurrency.ts'
import type { RetryPlan } from '../core/retry.ts'
import type { Source } from '../core/source.ts'
import { CurrentPair } from '../lake/current-pair.ts'
import { type CurrentTable, Dataset, type Lake } from '../lake/lake.ts'
import type { Hold } from '../sink/attempts.ts'
import { CurrentKeeper, type InTurn } from '../tasks/keep-current.ts'
import { OneAtATime, Period } from '../tasks/pacing.ts'
import { firstReaderOf, membershipOf } from './membership.ts'
import { type MergeHost, MergeLoop } from './merge-loop.ts'
import type { CurrentState, Observer } from './monitor/state.ts'

/** After this long, a merge of several commits lets another table's come first. */
const TIME_SLICE = 2000
/** How long a run with an end waits for another member's next merge, before it merges itself. */
const PATIENCE = 10_000
const OTHER_MEMBER_POLL = 250
const TABLES_AT_ONCE = 4

interface MergeServiceOptions {
  observer?: Observer
  /** Whether it also compacts the tables as they need it. */
  compacts: boolean
}

/**
 * A member's part in keeping current tables. Each falls to the member that reads its dataset's first partition, as its
 * compaction does, or else to the leader. That only saves work: whoever merges, each commit of the log is applied once.
 */
export class MergeService implements MergeHost {
  readonly observer: Observer | undefined
  readonly compactions: OneAtATime | undefined
  private readonly loops = new Map<string, MergeLoop>()
  private readonly leaving = new Set<MergeLoop>()
  /** The datasets that the config can name, which may have letters to replay even if no member reads for them. */
  private readonly named: Dataset[]
  /** A merge takes memory. */
  private readonly oneAtATime: OneAtATime
  /** A long history would keep the other tables waiting. */
  private readonly builds: OneAtATime
  private inLine = 0
  /** From then on no table is given up. */
  private isFinishing = false
  private isStopped = false

  /** @param retries those of the config's entries that this member lands, and that have a current table */
  constructor(
    private readonly lake: Lake,
    private readonly retries: Map<DatasetConfig, RetryPlan>,
    private readonly source: Pick<Source, 'membership'>,
    { observer, compacts }: MergeServiceOptions,
  ) {
    this.observer = observer
    this.compactions = compacts ? new OneAtATime(lake) : undefined
    this.oneAtATime = new OneAtATime(lake)
    this.builds = new OneAtATime(lake)
    this.named = [...retries.keys()].flatMap((entry) =>
      knownTableNames(entry).map((name) => new Dataset(lake, name, entry)),
    )
  }

  static async open(
    lake: Lake,
    entries: DatasetConfig[],
    source: Pick<Source, 'membership'>,
    options: MergeServiceOptions,
  ) {
    const retries = new Map<DatasetConfig, RetryPlan>()
    for (const entry of entries) if (entry.current) retries.set(entry, await lake.dataset(entry).taskRetry())
    return new MergeService(lake, retries, source, options)
  }

  get loopCount(): number {
    return this.loops.size
  }

  get states(): CurrentState[] {
    return Array.from(this.loops.values(), ({ state }) => state)
  }

  /** @param read the datasets of which this member has just been given partitions */
  assign(read: Dataset[]): void {
    const membership = membershipOf(this.source)
    const isMine = ({ dataset }: CurrentTable) =>
      membership && (firstReaderOf(membership, dataset) ?? membership.leader) === membership.self
    const mine = this.currentTables(read).filter(isMine)
    const kept = new Set(mine.map(({ dataset }) => dataset.name))
    for (const [name, loop] of this.loops) {
      if (kept.has(name) || this.isFinishing) continue
      this.loops.delete(name)
      this.leaving.add(loop)
      void loop.stop(false).then(() => this.leaving.delete(loop))
    }
    for (const target of mine) this.loopOf(target)
  }

  committed(dataset: string): void {
    this.loops.get(dataset)?.committed()
  }

  inTurn({ name }: CurrentTable): InTurn {
    const { clock } = this.lake
    const log = this.lake.log.child({ task: `${name}/merge` })
    return (merge, isFirstBuild) => {
      if (isFirstBuild) return this.builds.run(log, (onStep) => merge({ onStep }))
      this.inLine++
      return this.oneAtATime.run(log, (onStep) => {
        this.inLine--
        const slice = new Period(clock.now(), TIME_SLICE)
        return merge({ onStep, isEnough: () => this.inLine > 0 && !slice.lastsAt(clock.now()) })
      })
    }
  }

  /** Resolves once the current tables hold what their logs have now, whoever merges them. Gives those that are parked. */
  async finish(datasets: Dataset[], signal: AbortSignal): Promise<{ target: CurrentTable; hold: Hold }[]> {
    this.isFinishing = true
    const targets = this.currentTables(datasets)
    await forEachLimited(targets, TABLES_AT_ONCE, async (target) => {
      // A failed look is left to a merge of this member's, which explains it and tries again.
      const isMerged = await this.mergedElsewhere(target, signal).catch(() => false)
      if (!isMerged && !signal.aborted) await this.loopOf(target)?.caughtUp()
    })
    return targets.flatMap((target) => {
      const hold = this.loops.get(target.dataset.name)?.hold
      return hold?.retryAt === null ? { target, hold } : []
    })
  }

  /** @param grace the milliseconds in which the last commits may still be merged */
  async stop(grace: number): Promise<void> {
    this.isStopped = true
    const loops = [...this.loops.values()]
    const last = loops.filter(({ hold }) => !hold).map((loop) => loop.caughtUp())
    await within(grace, Promise.all(last), () => {}, this.lake.clock)
    await Promise.all([...loops, ...this.leaving].map((loop) => loop.stop(true)))
  }

  /** False once the table falls to this member, or nobody seems to merge it. */
  private async mergedElsewhere(target: CurrentTable, signal: AbortSignal): Promise<boolean> {
    const { clock } = this.lake
    const isOthers = () => !this.loops.has(target.dataset.name) && !signal.aborted
    if (!isOthers()) return false
    const pair = await CurrentPair.open(target)
    const goal = pair.log.version
    for (let patience = new Period(clock.now(), PATIENCE); isOthers() && patience.lastsAt(clock.now()); ) {
      const { applied, refusal } = pair
      if (refusal) return false
      if ((await pair.unmergedSince(goal)) === undefined) return true
      await sleep(clock, OTHER_MEMBER_POLL, signal)
      await pair.refresh()
      if (pair.applied !== applied) patience = new Period(clock.now(), PATIENCE)
    }
    return false
  }

  private currentTables(datasets: Dataset[]): CurrentTable[] {
    const byName = new Map([...this.named, ...datasets].map((dataset) => [dataset.name, dataset]))
    return [...byName.values()].flatMap(({ current }) => current ?? [])
  }

  private loopOf(target: CurrentTable): MergeLoop | undefined {
    const { name, config } = target.dataset
    if (!this.isStopped && !this.loops.has(name))
      this.loops.set(name, new MergeLoop(new CurrentKeeper(target, this.retries.get(config) as RetryPlan), this))
    return this.loops.get(name)
  }
}
