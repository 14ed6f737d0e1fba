import type { Clock } from '../core/clock.ts'

/** An event older than this comes from a backlog, and was not just held up on its way. */
const LONGEST_WAY = 250

/** Ends a batch so that its first event is visible, and not only on its way to the store, at about `maxAge`. */
export class AgeLimit {
  /** What the next commit may take. The first also runs cold code, and may create the table. */
  private commitTime = 250
  private cancel: (() => void) | undefined
  private dueAt = 0

  constructor(
    private readonly clock: Clock,
    private readonly maxAge: number,
    private readonly due: () => void,
  ) {}

  /** One quick commit does not make up for a slow one, as it is the slow ones that make events late. */
  noteCommit(ms: number): void {
    this.commitTime = Math.max(Math.min(ms, this.maxAge), this.commitTime * 0.8)
  }

  /** Does nothing if it already runs. */
  start(timestamp = Number.NaN): void {
    if (this.cancel) return
    const { clock, maxAge } = this
    const way = Math.min(Math.max(clock.now() - timestamp, 0), LONGEST_WAY) || 0
    // A store that is slow must not also get ever smaller batches.
    this.dueIn(maxAge - Math.min(way + this.commitTime, maxAge / 2))
  }

  /**
   * Leaves a batch time to fill after it could take no events. Otherwise a commit that is slower than `maxAge` would
   * end each batch at its first bad event, and the dataset would never catch up.
   */
  async excuse(wait: Promise<void>): Promise<void> {
    const { clock } = this
    const since = clock.now()
    const dueAt = this.cancel ? this.dueAt : undefined
    this.stop()
    await wait
    const now = clock.now()
    if (dueAt === undefined) return
    // More than `maxAge` is left only if the clock has jumped back.
    this.dueIn(Math.max(Math.min(dueAt - now, this.maxAge), Math.min(now - since, this.maxAge / 2)))
  }

  stop(): void {
    this.cancel?.()
    this.cancel = undefined
  }

  private dueIn(ms: number): void {
    this.dueAt = this.clock.now() + ms
    this.cancel = this.clock.after(ms, this.due)
  }
}
