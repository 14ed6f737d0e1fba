import type { Config } from '../config/load.ts'
import { SluiceError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { createLogger } from './logger.ts'
import { untilStopped } from './stop-signal.ts'

/** The result says what was done, so a line for each commit would only bury it. */
export const commandLogger = ({ log }: Config) => createLogger(log.level === 'info' ? 'warn' : log.level)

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
