import { pino } from 'pino'
import type { Config } from '../config/load.ts'
import type { Log } from '../core/log.ts'

/** JSON lines on standard error, written at once so that a crash loses none. Repeated waits drop to `debug`. */
export function createLogger(level: Config['log']['level']): Log {
  const repeats = new Repeats((cause, lines) => log.warn({ cause, lines }, 'more waits for this cause'))
  const log = pino(
    {
      level,
      hooks: {
        logMethod(args, write, severity) {
          const [fields, message = ''] = args as [{ waiting?: unknown } | undefined, string?]
          const waiting = severity > this.levels.values.debug ? fields?.waiting : undefined
          const isNews =
            typeof waiting !== 'boolean' || repeats.admits({ ...this.bindings(), ...fields, waiting, message })
          return (isNews ? write : this.debug).apply(this, args)
        },
      },
    },
    pino.destination({ fd: 2, sync: true }),
  )
  return log
}

/** The result says what was done, so a line for each commit would only bury it. */
export const commandLogger = ({ log }: Config) => createLogger(log.level === 'info' ? 'warn' : log.level)

const WINDOW = 60_000
const LINES_FOR_A_CAUSE = 10

/** A line that says that something waits, or with `waiting: false` that it goes on. */
interface WaitLine {
  waiting: boolean
  message: string
  dataset?: unknown
  topic?: unknown
  partition?: unknown
  code?: unknown
  error?: unknown
}

/** Keeps an outage from flooding the log: in a minute, one line for each thing that waits, and ten for each cause. */
export class Repeats {
  private readonly subjects = new Set<string>()
  private readonly causes = new Map<unknown, { told: number; omitted: number }>()

  /** @param summarize is told at the end of each minute how many lines of a cause were past the ten */
  constructor(private readonly summarize: (cause: unknown, omitted: number) => void) {}

  admits({ waiting, message, dataset, topic, partition, code, error }: WaitLine): boolean {
    const subject = JSON.stringify([message, dataset, topic, partition, code])
    // Once something has gone on, a wait is news again.
    if (!waiting) this.subjects.clear()
    else if (this.subjects.has(subject)) return false
    else this.subjects.add(subject)

    // No command stays alive to sum up its log.
    if (this.causes.size === 0) setTimeout(() => this.reset(), WINDOW).unref()
    const key = waiting ? (code ?? error ?? message) : undefined
    const cause = this.causes.get(key) ?? { told: 0, omitted: 0 }
    this.causes.set(key, cause)
    const isTold = cause.told < LINES_FOR_A_CAUSE
    cause[isTold ? 'told' : 'omitted']++
    return isTold
  }

  private reset(): void {
    for (const [key, { omitted }] of this.causes) if (key !== undefined && omitted > 0) this.summarize(key, omitted)
    this.causes.clear()
    this.subjects.clear()
  }
}
