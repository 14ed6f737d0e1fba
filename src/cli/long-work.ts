import { getHeapStatistics, setFlagsFromString } from 'node:v8'
import type { Config } from '../config/load.ts'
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

/** Ctrl-C lets the work remove the files of its open step. */
export function interruptible<T>(config: Config, log: Log, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return untilStopped(config.shutdownTimeout, log, (signal) =>
    work(signal).catch((error) => {
      throw error === signal.reason
        ? new SluiceError('STOPPED', 'stopped; what was committed stays, and the same command does the rest')
        : error
    }),
  )
}

/** Pages on their way to the store count as growth. With less room than this, each row group costs a full collection. */
const LEAST_ROOM = 56 << 20
const LEAST_PERCENT = 40
const LOOK_EVERY = 250

/** Left alone, V8 lets garbage grow to four times what is in use, which would pass `bufferMemory` by far. */
export function limitHeapGrowth(): void {
  let current = 0
  const adjust = () => {
    const percent = Math.max(LEAST_PERCENT, Math.round((100 * LEAST_ROOM) / getHeapStatistics().used_heap_size))
    if (percent !== current) setFlagsFromString(`--heap-growing-percent=${percent}`)
    current = percent
  }
  adjust()
  setInterval(adjust, LOOK_EVERY).unref()
}
