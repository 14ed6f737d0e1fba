import type { NonRecoverableEventError } from './errors.ts'
import type { Event } from './event.ts'
import type { Log } from './log.ts'

/** Decides what becomes of events that are themselves bad. If any method throws, the batch rolls back. */
export interface FailurePolicy {
  /** Gets each such event, in offset order within its partition. Calls never overlap. */
  handle(event: Event, cause: NonRecoverableEventError): void | Promise<void>
  /** Called before every commit, once the batch's data files are durable. */
  sync(): void | Promise<void>
  /** Called exactly once, when the dataset's writer closes: at a stop, a rebalance or a rollback. */
  close(): void | Promise<void>
}

export interface FailedAttempt {
  /** The process that tried. */
  node: string
  /** ISO times. */
  startedAt: string
  finishedAt: string
  error: string
}

export interface CountedAttempt extends FailedAttempt {
  /** 1 for the first failure. */
  number: number
  /** How far the work had come: the offset that it failed at. */
  offset?: string
}

/** The dead letters of the open batch. They become visible in the same commit as its rows. */
export interface DeadLetters {
  /** Adding an event twice stores it once. Throws for an event that the open batch has not handed to `handle`. */
  add(event: Event, cause: NonRecoverableEventError): void
  /** Makes the letters added so far durable. */
  sync(): Promise<void>
}

export interface PluginContext<Options = Record<string, unknown>> {
  options: Options
  dataset: string
  log: Log
}

export interface PolicyContext<Options = Record<string, unknown>> extends PluginContext<Options> {
  deadLetters: DeadLetters
  /** The batch that the calls are about. In `sync`, `events` counts all of its events, the failed ones included. */
  batch: { readonly events: number }
  /** The earlier failures of `handle` for this partition, cause code and schema id, oldest first; at most the last 100. */
  attempts(event: Event, cause: NonRecoverableEventError): readonly CountedAttempt[]
  /** Whether the retry settings allow another attempt if `handle` throws now. If not, a throw parks the partition. */
  canRetry(event: Event, cause: NonRecoverableEventError): boolean
}

export type FailurePolicyBuilder<Options = Record<string, unknown>> = (
  context: PolicyContext<Options>,
) => FailurePolicy | Promise<FailurePolicy>
