import type { Clock } from '../../core/clock.ts'
import type { Store } from '../../store/store.ts'

/** How often held work looks whether it has been resumed. */
export const RESUME_POLL = 1000

/** Lists a folder at most once in each `RESUME_POLL`, however many ask. */
export class SharedListing {
  /** How many listings have begun. */
  count = 0
  private latest: { at: number; result: Promise<{ number: number; paths: Set<string> }> } | undefined

  constructor(
    private readonly store: Store,
    private readonly folder: string,
    private readonly clock: Clock,
  ) {}

  recent(): Promise<{ number: number; paths: Set<string> }> {
    const at = this.clock.now()
    if (!this.latest || Math.abs(at - this.latest.at) >= RESUME_POLL) {
      const number = ++this.count
      const listed = this.store.list(this.folder)
      this.latest = { at, result: listed.then((files) => ({ number, paths: new Set(files.map(({ path }) => path)) })) }
    }
    return this.latest.result
  }
}
