import type { MemoryBudget } from '../core/capacity/memory.ts'
import type { Clock } from '../core/clock.ts'

/** How long a lane may keep a slice while others wait for memory. */
const PATIENCE = 1000

/**
 * A slice is on loan from memory that all datasets share. A lane that is slow with it, as when a plugin hangs, must
 * let go of it, and read the rest again later.
 */
export class Loan {
  /** Once the loan is recalled: what the lane was waiting for, without which reading again is of no use. */
  unfinished: Promise<unknown> | undefined
  private recall: (() => void) | undefined
  private cancel: () => void

  constructor(
    private readonly clock: Clock,
    private readonly memory: MemoryBudget,
  ) {
    this.cancel = clock.after(PATIENCE, this.review)
  }

  /** The work's result; or nothing, with `unfinished` set, if the loan is recalled first. */
  during<T>(work: Promise<T>): Promise<T | undefined> {
    return new Promise<T | undefined>((resolve, reject) => {
      this.recall = () => {
        this.unfinished = work
        resolve(undefined)
      }
      work.then(resolve, reject)
    })
  }

  end(): void {
    this.cancel()
    this.recall = undefined
  }

  private readonly review = (): void => {
    if (this.memory.isReadingBlocked) this.recall?.()
    this.cancel = this.clock.after(PATIENCE, this.review)
  }
}
