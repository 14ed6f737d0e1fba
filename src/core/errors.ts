export const CAUSE_CODES = ['MALFORMED_BODY', 'SCHEMA_MISMATCH', 'MISSING_SCHEMA', 'LIMIT_EXCEEDED'] as const
export type CauseCode = (typeof CAUSE_CODES)[number]

export interface CauseDetails {
  schemaId?: string
  /** The field at fault, as in `customer.name` or `items[].qty`. */
  path?: string
  /** Where in the event's value the fault lies. */
  byte?: number
}

// A registered symbol, so that a plugin with its own copy of this package throws errors that Sluice recognises.
const NON_RECOVERABLE = Symbol.for('kafka-sluice.NonRecoverableEventError')

/** Makes instances of `Error` without its constructor, whose look at the stack costs more than decoding an event. */
function StacklessError() {}
StacklessError.prototype = Error.prototype

/** The event itself is at fault, so it goes to the failure policy. The message never quotes the event's values. */
export class NonRecoverableEventError extends (StacklessError as unknown as new () => Error) {
  override readonly name = 'NonRecoverableEventError'
  readonly code: CauseCode
  schemaId: string | undefined
  readonly path: string | undefined
  readonly byte: number | undefined

  constructor(code: CauseCode, message: string, details: CauseDetails = {}) {
    super()
    this.message = message
    this.code = code
    this.schemaId = details.schemaId
    this.path = details.path
    this.byte = details.byte
  }

  get [NON_RECOVERABLE]() {
    return true
  }

  static override [Symbol.hasInstance](value: unknown): value is NonRecoverableEventError {
    return typeof value === 'object' && value !== null && NON_RECOVERABLE in value
  }
}

/** Wrong usage or configuration: exit status 2. The message names the key or argument. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError'
}

/** Retrying cannot help and a person must decide: the work is parked, and a command exits with status 3. */
export class NeedsAttentionError extends Error {
  override readonly name: string = 'NeedsAttentionError'
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}
