import { SluiceError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'

/** Runs work that SIGTERM and SIGINT ask to stop, and gives up on it after `timeout`. Giving up loses nothing. */
export function untilStopped<T>(timeout: number, log: Log, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = new AbortController()
    // Further signals change nothing: npm and process groups often deliver the same one twice.
    const onSignal = (signal: string) => {
      if (stop.signal.aborted) return
      log.info({ signal }, 'stopping')
      const late = new SluiceError(
        'TIMED_OUT',
        'the stop took longer than shutdownTimeout; what was not committed is read again at the next start',
      )
      setTimeout(reject, Math.min(timeout, 2 ** 31 - 1), late).unref()
      stop.abort()
    }
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal)
    work(stop.signal).then(resolve, reject)
  })
}
