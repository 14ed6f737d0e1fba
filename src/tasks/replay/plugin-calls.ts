import type { Clock } from '../../core/clock.ts'
import type { Log } from '../../core/log.ts'

const FIRST_NOTICE_SECONDS = 10
const LATER_NOTICE_SECONDS = 60

/**
 * Waits for a parser or a transform, one call at a time. A call that hangs is named in the log, and is left behind
 * when the signal aborts. One timer serves all calls, as there is a call for every letter.
 */
export class PluginCalls {
  private open: { name: string; seconds: number; reject(reason: unknown): void } | undefined

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Watches the calls that the work makes. */
  async during<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    const { clock, log, signal } = this
    const tick = () => {
      const { open } = this
      if (open && ++open.seconds % LATER_NOTICE_SECONDS === FIRST_NOTICE_SECONDS)
        log.warn({ seconds: open.seconds, waiting: true }, `the replay waits for ${open.name}`)
      cancel = clock.after(1000, tick)
    }
    let cancel = clock.after(1000, tick)
    const giveUp = () => this.open?.reject(signal?.reason)
    signal?.addEventListener('abort', giveUp)
    try {
      return await work()
    } finally {
      cancel()
      signal?.removeEventListener('abort', giveUp)
    }
  }

  async waitFor<Result>(name: string, call: () => Promise<Result>): Promise<Result> {
    this.signal?.throwIfAborted()
    try {
      return await new Promise((resolve, reject) => {
        this.open = { name, seconds: 0, reject }
        call().then(resolve, reject)
      })
    } finally {
      this.open = undefined
    }
  }
}
