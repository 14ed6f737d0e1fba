import { messageOf, SluiceError, type SluiceErrorOptions, when } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { exponentialBackoff } from '../../core/retry.ts'

/** Kafka is out of reach, or refused what was asked. Trying again may help. */
export class KafkaError extends SluiceError {
  override readonly name: string = 'KafkaError'

  constructor(reason: string, options?: SluiceErrorOptions) {
    super('SOURCE_FAILED', reason, options)
  }
}

/** A broker's answer to one of the group's requests was an error code. */
export class RefusalError extends KafkaError {
  override readonly name = 'RefusalError'

  constructor(
    reason: string,
    /** The code's name. */
    readonly type: string | undefined,
    /** The id that the coordinator wants this member to join with. */
    readonly memberId?: string,
  ) {
    super(reason)
  }
}

/** For a `catch` that outlasts an outage. Anything unforeseen is a bug, and is thrown on. */
export const foreseen = when(SluiceError, (error) => error)

const REMINDER = 60_000
const backoff = exponentialBackoff({ initial: 50, max: 2000 })

export const retryDelay = (failures: number) => backoff.delay(failures) as number

/** Logs a lasting failure when it begins, once a minute while it lasts, and when it ends. */
export class Troubles {
  private readonly lastLogged = new Map<string, number>()

  constructor(
    private readonly log: Log,
    private readonly stopped: AbortSignal,
  ) {}

  /** `activity` completes "cannot …". */
  report(activity: string, error: unknown): void {
    const now = Date.now()
    if (this.stopped.aborted || now - (this.lastLogged.get(activity) ?? 0) < REMINDER) return
    this.lastLogged.set(activity, now)
    this.log.warn({ error: messageOf(error), waiting: true }, `cannot ${activity}; retrying`)
  }

  clear(activity: string): void {
    if (this.lastLogged.delete(activity)) this.log.info({ waiting: false }, `able to ${activity} again`)
  }
}
