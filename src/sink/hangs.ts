import type { Clock } from '../core/clock.ts'
import type { ErrorCode } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { AttemptLog } from './attempts.ts'

const FIRST_NOTICE = 10_000
const LATER_NOTICES = 60_000

/** Whom a call waits for, as in "the store", and the code that its failure would have. */
export interface Awaited {
  code: ErrorCode
  name: string
  /** Whether it is work that is known to take long. */
  isBusy?: boolean
}

export const THE_STORE: Awaited = { code: 'STORE_FAILED', name: 'the store' }

/** What hangs never fails, and would otherwise leave no trace. This names it in the log, and in the store for `status`. */
export class HangWatch {
  /** @param subject is what waits, as in "the partition" */
  constructor(
    private readonly subject: string,
    private readonly attempts: AttemptLog,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /**
   * @param awaited is asked anew at each notice
   * @param abandoned aborts if nobody waits for the work any more
   */
  async during<T>(work: T | PromiseLike<T>, awaited: () => Awaited, abandoned?: AbortSignal): Promise<T> {
    const { subject, attempts, clock, log } = this
    let waited = 0
    const noticeIn = (ms: number): (() => void) =>
      clock.after(ms, () => {
        waited += ms
        const { code, name, isBusy } = awaited()
        const seconds = waited / 1000
        log.warn({ code, seconds, waiting: true }, `${subject} waits for ${name}`)
        void attempts.noteHang({ code, reason: `${name} has ${isBusy ? 'gone on' : 'not answered'} for ${seconds} s` })
        cancel = noticeIn(LATER_NOTICES)
      })
    let cancel = noticeIn(FIRST_NOTICE)
    const end = () => {
      cancel()
      abandoned?.removeEventListener('abort', end)
      return waited > 0 ? attempts.noteHang(undefined) : undefined
    }
    abandoned?.addEventListener('abort', end)
    try {
      return await work
    } finally {
      await end()
    }
  }
}
