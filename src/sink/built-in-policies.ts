import { NeedsAttentionError, type NonRecoverableEventError } from '../core/errors.ts'
import { type Event, eventId } from '../core/event.ts'
import type { DeadLetters, FailurePolicy, PolicyContext } from '../core/policy.ts'

/** Stores each event as a dead letter. */
export class SavePolicy implements FailurePolicy {
  private readonly letters: DeadLetters

  constructor({ deadLetters }: Pick<PolicyContext, 'deadLetters'>) {
    this.letters = deadLetters
  }

  handle(event: Event, cause: NonRecoverableEventError): void {
    this.letters.add(event, cause)
  }

  sync(): Promise<void> {
    return this.letters.sync()
  }

  close(): void {}
}

/** Drops each event. The table still counts it. */
export class DiscardPolicy implements FailurePolicy {
  handle(): void {}
  sync(): void {}
  close(): void {}
}

export interface RetryOptions {
  /** How many tries in all, the first included. */
  attempts?: number
  /** Takes the event when attempts run out. Without it, the partition is parked. */
  fallback?: FailurePolicy
}

/** Throws, so that the event's partition waits and the event is tried again. */
export class RetryPolicy implements FailurePolicy {
  constructor(
    private readonly context: Pick<PolicyContext, 'attempts' | 'canRetry'>,
    private readonly options: RetryOptions = {},
  ) {}

  handle(event: Event, cause: NonRecoverableEventError): void | Promise<void> {
    const { attempts = Infinity, fallback } = this.options
    const tries = (this.context.attempts(event, cause).at(-1)?.number ?? 0) + 1
    const isLast = tries >= attempts || !this.context.canRetry(event, cause)
    if (isLast && fallback) return fallback.handle(event, cause)
    const message = `${eventId(event)} fails with ${cause.code}${cause.path ? ` at ${cause.path}` : ''}: ${cause.message}`
    throw isLast ? new NeedsAttentionError(message) : new Error(message)
  }

  sync(): void | Promise<void> {
    return this.options.fallback?.sync()
  }

  close(): void | Promise<void> {
    return this.options.fallback?.close()
  }
}
