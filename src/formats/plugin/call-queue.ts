import { setImmediate } from 'node:timers/promises'
import { within } from '../../core/concurrency.ts'

/** Milliseconds for which one call may hold up the others, unless calls are known to take longer. */
const LEAST_PATIENCE = 1000

export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'

/**
 * Runs a plugin's calls one at a time, since each may overwrite what the one before it returned. A call that hangs is
 * overtaken, and a result that another call may have touched is asked for again.
 */
export class CallQueue {
  /** Resolves when the last call in the queue gives up its turn. */
  private lastTurn: Promise<unknown> = Promise.resolve()
  /** The calls that have a turn or wait for one. */
  private queued = 0
  private running = 0
  /** Counts each call's start and end. */
  private moves = 0
  private patience = LEAST_PATIENCE

  /** Whether a call may be made at once. One that does not answer at once then goes to `run` as `begun`. */
  get isIdle(): boolean {
    return this.queued === 0 && this.running === 0
  }

  /**
   * @param copy takes from a result what is needed of it
   * @param begun the call's first try, if that was made while the queue was idle
   */
  async run<Result, Copy>(
    call: () => Result | PromiseLike<Result>,
    copy: (result: Result) => Copy,
    begun?: PromiseLike<Result>,
  ): Promise<Copy> {
    const before = this.lastTurn
    let giveUp = () => {}
    this.lastTurn = new Promise<void>((resolve) => {
      giveUp = resolve
    })
    this.queued++
    if (!begun) await before
    const attempt = this.attempt(begun ? () => begun : call, copy)
    try {
      await within(this.patience, attempt, () => {})
    } finally {
      this.queued--
      giveUp()
    }
    const outcome = await attempt
    return outcome ? outcome() : this.run(call, copy)
  }

  /** Resolves to what gives the copy or throws, or to nothing if the result cannot be trusted. */
  private async attempt<Result, Copy>(call: () => Result | PromiseLike<Result>, copy: (result: Result) => Copy) {
    const startedAt = performance.now()
    const start = ++this.moves
    let result: Result
    this.running++
    try {
      result = await call()
    } finally {
      this.running--
      this.moves++
      this.patience = Math.max(LEAST_PATIENCE, 2 * (performance.now() - startedAt))
    }
    const outcome = outcomeOf(() => copy(result))
    // An overtaken call may have woken with this one, and have yet to end.
    if (this.running > 0) await setImmediate()
    return this.moves === start + 1 ? outcome : undefined
  }
}

/** Does the work now, and returns what gives its result or throws its error later. */
export function outcomeOf<T>(work: () => T): () => T {
  try {
    const value = work()
    return () => value
  } catch (error) {
    return () => {
      throw error
    }
  }
}
