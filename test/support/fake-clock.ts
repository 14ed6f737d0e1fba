import { setImmediate } from 'node:timers/promises'

/** A clock that moves only when told to. */
export class FakeClock {
  private time = Date.UTC(2026, 0, 1)
  private readonly timers = new Set<{ due: number; callback(): void }>()

  /** Requests to a real server. Each turn waits for those under way. */
  private readonly awaited = new Set<Promise<unknown>>()

  now = () => this.time

  /** Gives a time that no call has given before. */
  tick = () => ++this.time

  awaiting<Result>(request: Promise<Result>): Promise<Result> {
    const awaited = request.finally(() => this.awaited.delete(awaited))
    this.awaited.add(awaited)
    return awaited
  }

  after = (ms: number, callback: () => void) => {
    const timer = { due: this.time + ms, callback }
    this.timers.add(timer)
    return () => void this.timers.delete(timer)
  }

  /** Jumps ahead, fires the timers that are then due, and gives what they start some turns of the event loop. */
  async advance(ms: number, turns = 10): Promise<void> {
    this.time += ms
    const due = [...this.timers].filter(({ due }) => due <= this.time).sort((a, b) => a.due - b.due)
    for (const timer of due) if (this.timers.delete(timer)) timer.callback()
    for (let turn = 0; turn < turns; turn++) {
      if (this.awaited.size > 0) await Promise.allSettled(this.awaited)
      await setImmediate()
    }
  }
}
