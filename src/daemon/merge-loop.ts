import { sleep } from '../core/clock.ts'
import type { CurrentTable } from '../lake/lake.ts'
import type { Hold } from '../sink/attempts.ts'
import { logHold } from '../sink/holds.ts'
import { stallLimit } from '../sink/stall.ts'
import type { CurrentKeeper, InTurn } from '../tasks/keep-current.ts'
import { type OneAtATime, OVER, Period } from '../tasks/pacing.ts'
import { CurrentCompactor } from './current-compactor.ts'
import type { CurrentState, Observer } from './monitor/state.ts'

/** How often the log is looked at for other processes' commits: while those keep coming, and otherwise. */
const BUSY_POLL = 1000
const IDLE_POLL = 3000
/** With hundreds of tables on a thread the interval grows, so that their looks together come no oftener than this. */
const POLL_SPACING = 125

/** What the loops of one member share. */
export interface MergeHost {
  readonly loopCount: number
  inTurn(target: CurrentTable): InTurn
  /** Absent in a run with an end. */
  compactions?: OneAtATime
  observer?: Observer
}

/** Merges one current table soon after each commit of its log, for as long as that falls to this member. */
export class MergeLoop {
  /** Never rejects. */
  readonly done: Promise<void>
  private readonly stopping = new AbortController()
  private readonly compactor: CurrentCompactor | undefined
  private nudge = new AbortController()
  private isLeaving = false
  private busy = OVER
  private readonly waiters: (() => void)[] = []

  constructor(
    private readonly keeper: CurrentKeeper,
    private readonly host: MergeHost,
  ) {
    this.compactor = host.compactions && new CurrentCompactor(keeper.target, host.compactions, this.stopping.signal)
    this.done = this.run().then(() => {
      this.stopping.abort()
      return this.compactor?.running
    })
  }

  get hold(): Hold | undefined {
    return this.keeper.attempts.hold
  }

  get state(): CurrentState {
    const { hold, keeper } = this
    const { waited, isStalled } = keeper.lag
    return {
      dataset: keeper.target.dataset.name,
      lagSeconds: waited === Infinity ? undefined : waited / 1000,
      isStalled,
      hold: hold && { code: hold.code, isParked: hold.retryAt === null },
    }
  }

  /** This member has committed to the log. That counts as lag even if the next look hangs. */
  committed(): void {
    this.keeper.waitsSince ??= this.keeper.target.lake.clock.now()
    this.nudge.abort()
  }

  /** Resolves once the table holds all that the log has now, its merges are parked, or the loop has ended. */
  caughtUp(): Promise<void> {
    this.nudge.abort()
    if (this.keeper.attempts.state.kind === 'parked') return Promise.resolve()
    return Promise.race([new Promise<void>((resolve) => this.waiters.push(resolve)), this.done])
  }

  /** @param atOnce also gives up the merge that is under way */
  stop(atOnce: boolean): Promise<void> {
    this.isLeaving = true
    if (atOnce || this.hold) this.stopping.abort()
    this.nudge.abort()
    return this.done
  }

  private async run(): Promise<void> {
    const { attempts, target } = this.keeper
    while (!this.isLeaving) {
      this.nudge = new AbortController()
      const waiting = this.waiters.length
      const isWhole = await this.round()
      const { kind } = attempts.state
      for (const resolve of this.waiters.splice(0, kind === 'parked' ? Infinity : isWhole ? waiting : 0)) resolve()
      if (this.isLeaving) return
      if (kind !== 'running') await attempts.waitOut(this.stopping.signal)
      // A backoff of none must not keep the thread from its other work.
      else await sleep(target.lake.clock, isWhole ? this.pollInterval : 0, this.nudge.signal)
    }
  }

  /** Says whether the table has reached the log. */
  private async round(): Promise<boolean> {
    const { keeper, host } = this
    const { attempts, target } = keeper
    const { name: dataset, config } = target.dataset
    const log = target.lake.log.child({ dataset, table: target.name })
    const { signal } = this.stopping
    const wasHeld = !!attempts.hold
    try {
      const merged = await keeper.update({ signal }, host.inTurn(target))
      if (wasHeld) log.info({ waiting: false }, 'the merge goes on')
      if (!merged) return true
      this.busy = new Period(target.lake.clock.now(), stallLimit(config.batch.maxAge))
      if (merged.changes > 0 || merged.to > merged.from) {
        log.info({ changes: merged.changes, logVersion: merged.to, ms: merged.ms }, 'merged')
        host.observer?.merged(dataset, merged.ms)
      }
      this.compactor?.startIfNeeded(merged.table)
      return merged.isWhole
    } catch (error) {
      if (!signal.aborted) logHold(log, 'merge', attempts, dataset, error)
      return false
    }
  }

  private get pollInterval(): number {
    const { lake, dataset } = this.keeper.target
    const own = this.busy.lastsAt(lake.clock.now()) ? BUSY_POLL : IDLE_POLL
    return Math.min(Math.max(own, this.host.loopCount * POLL_SPACING), stallLimit(dataset.config.batch.maxAge) / 3)
  }
}
