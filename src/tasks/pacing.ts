import { setImmediate } from 'node:timers/promises'
import { every } from '../core/clock.ts'
import { Mutex } from '../core/concurrency.ts'
import type { Log } from '../core/log.ts'
import type { TaskNode } from '../core/node.ts'

const LOOK_INTERVAL = 1000
/** Both are counted in looks, so that setting the clock does not change them. */
const PATIENCE = 5
const WARN_AFTER = 60

/**
 * Runs tasks one at a time, which bounds their memory. One that has come to a standstill loses its place and goes on
 * beside the next. Each stalled task adds to the time that the next one gets, so a slow store starts only a few.
 */
export class OneAtATime {
  private readonly mutex = new Mutex()
  private stalled = 0

  constructor(private readonly self: Pick<TaskNode, 'clock'>) {}

  /** The work calls `onStep` whenever it has got further. */
  run<T>(log: Log, work: (onStep: () => void) => Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      void this.mutex.run(() => new Promise<void>((leave) => resolve(this.watch(log, work, leave))))
    })
  }

  private async watch<T>(log: Log, work: (onStep: () => void) => Promise<T>, leave: () => void): Promise<T> {
    let quietLooks = 0
    let hasStalled = false
    const stopLooking = every(this.self.clock, LOOK_INTERVAL, () => {
      if (++quietLooks === WARN_AFTER) log.warn({}, 'the task has made no progress for a minute')
      if (!hasStalled && quietLooks >= PATIENCE * (this.stalled + 1)) {
        hasStalled = true
        this.stalled++
        leave()
      }
    })
    try {
      return await work(() => {
        quietLooks = 0
      })
    } finally {
      stopLooking()
      if (hasStalled) this.stalled--
      leave()
    }
  }
}

/** A wait by the wall clock. It is also over when the clock is set back, which would otherwise draw it out. */
export class Period {
  readonly until: number

  constructor(
    private readonly from: number,
    length: number,
  ) {
    this.until = from + length
  }

  lastsAt(now: number): boolean {
    return this.from <= now && now < this.until
  }
}

export const OVER = new Period(0, 0)

const UNIT_BYTES = 4 << 20

/** The function is given the size of each piece of work, and takes a turn after each unit of it. Rejects once stopped. */
export function pacer({ turn, signal }: { turn?(): void | Promise<void>; signal?: AbortSignal }, unit = UNIT_BYTES) {
  let done = 0
  return async (bytes: number): Promise<void> => {
    done += bytes
    if (done >= Math.min(unit, UNIT_BYTES)) {
      // Heartbeats and fetches share this thread.
      await setImmediate()
      await turn?.()
      done = 0
    }
    signal?.throwIfAborted()
  }
}
