export const CAUSE_CODES = ['MALFORMED_BODY', 'SCHEMA_MISMATCH', 'MISSING_SCHEMA', 'LIMIT_EXCEEDED'] as const
export type CauseCode = (typeof CAUSE_CODES)[number]

/** Tells apart the causes of one code that different things mend. Letters store these names. */
export type CauseKind =
  | 'unknown-schema-id'
  | 'unknown-fingerprint'
  /** The schema was found, and is of a format that the release which saw it did not read. */
  | 'other-format'
  /** The schema is not valid, or may not be fetched. */
  | 'unusable-schema'
  /** The event does not say which of a Protobuf schema's messages it is. */
  | 'unknown-message'
  | 'json-text'
  /** A replay could not read JSON text by the schema. */
  | 'unfit-json'
  | 'invalid-json'
  /** A JSON value of a kind that its column can never take. */
  | 'type-conflict'
  | 'unknown-framing'
  /** Apicurio's, while `schemaRegistry.flavor` is another. */
  | 'apicurio-framing'
  | 'glue-framing'
  /** A value that is a container file, which only `ingest` can land. */
  | 'container-file'
  | 'unknown-codec'
  /** There are no bytes, only a part of a schema prefix, or a container file with no record. */
  | 'no-body'
  | 'bytes-left-over'
  /** The bytes break the rules of their schema. */
  | 'invalid-encoding'
  | 'invalid-protobuf'
  /** A whole block of an ingested file. */
  | 'unreadable-block'
  | 'other-record'
  | 'unknown-field'
  /** A Protobuf field that the event's own schema lacks. */
  | 'unknown-number'
  | 'missing-field'
  | 'unknown-symbol'
  | 'type-mismatch'
  /** The event would land after `sluice widen`. */
  | 'narrow-column'
  /** A path of `fields` or `skip` matches no field, or one that its rule cannot take. */
  | 'unfit-rule'
  /** The same, where the columns follow the values, and a later event may bring the field. */
  | 'missing-ruled-field'
  /** The event's schema changes a field that has a rule, or may have renamed it. */
  | 'ruled-field'
  /** Its schema gives a ruled name to a field whose column has no rule. */
  | 'ruled-name'
  /** A current table could apply the event only by a guess. */
  | 'no-key'
  | 'no-order'
  | 'no-row'
  | 'no-envelope'
  | 'unknown-op'
  | 'too-many-headers'
  /** A record of an ingested file, in a dataset whose parser plugin takes none. */
  | 'parser-takes-no-files'

export interface CauseDetails {
  /** Absent where the code says all that is known. */
  kind?: CauseKind
  schemaId?: string
  /** The field that failed, as in `customer.name` or `items[].qty`. */
  path?: string
  /** The offset in the event's value at which decoding failed. */
  byte?: number
}

// A registered symbol, so that a plugin with its own copy of this package throws errors that Sluice recognises.
const NON_RECOVERABLE = Symbol.for('kafka-sluice.NonRecoverableEventError')

/** The cause lies in the event itself, so it goes to the failure policy. The message never quotes the event's values. */
export class NonRecoverableEventError implements Error {
  readonly name = 'NonRecoverableEventError'
  message: string
  declare stack?: string
  readonly code: CauseCode
  readonly kind: CauseKind | undefined
  schemaId: string | undefined
  readonly path: string | undefined
  readonly byte: number | undefined

  constructor(code: CauseCode, message: string, details: CauseDetails = {}) {
    this.message = message
    this.code = code
    this.kind = details.kind
    this.schemaId = details.schemaId
    this.path = details.path
    this.byte = details.byte
  }

  /** The same, for a `byte` that counts from a place in the event's value; or from none in it. */
  movedBy(place: number | undefined): NonRecoverableEventError {
    const byte = place === undefined || this.byte === undefined ? undefined : place + this.byte
    return new NonRecoverableEventError(this.code, this.message, { ...this, byte })
  }

  get [NON_RECOVERABLE]() {
    return true
  }

  static [Symbol.hasInstance](value: unknown): value is NonRecoverableEventError {
    return typeof value === 'object' && value !== null && NON_RECOVERABLE in value
  }
}
// It is an `Error` without that constructor, whose look at the stack costs more than decoding an event.
Object.setPrototypeOf(NonRecoverableEventError.prototype, Error.prototype)

/** What kind of trouble an error is. Retry rules, metrics and programs rely on these names. */
export type ErrorCode =
  | 'INVALID_CONFIG'
  | 'NEEDS_ATTENTION'
  | 'POSITION_LOST'
  | 'SCHEMA_UNAVAILABLE'
  | 'SOURCE_FAILED'
  | 'STORE_FAILED'
  | 'POLICY_FAILED'
  | 'TRANSFORM_FAILED'
  | 'FENCED'
  | 'TASK_FAILED'
  | 'STALLED'
  | 'STALE_KEYS'
  | 'WIDENING'
  | 'TOPIC_MISSING'
  | 'TIMED_OUT'
  | 'STOPPED'
  | 'CHECK_FAILED'
  | 'INTERNAL'

/** An error as plain data, for logs, reports and other threads. */
export interface Problem {
  code: ErrorCode
  reason: string
  /** A command to paste, which mends the cause or accepts it. */
  remedy?: string
  /** Only of a bug, in Sluice or in a plugin. */
  stack?: string
}

/** The report of work that goes on past trouble. */
export interface WithProblems {
  /** Why a part of the work was left undone, while the rest was done. */
  problems?: Problem[]
}

export interface SluiceErrorOptions extends ErrorOptions {
  remedy?: string
}

/** A failure that Sluice has foreseen. Its message is the reason, and is for people only. */
export class SluiceError extends Error {
  override readonly name: string = 'SluiceError'
  readonly remedy: string | undefined

  constructor(
    readonly code: ErrorCode,
    reason: string,
    options: SluiceErrorOptions = {},
  ) {
    super(reason, options)
    this.remedy = options.remedy
  }

  get reason(): string {
    return this.message
  }
}

/** Wrong usage or configuration: exit status 2. The message names the key or argument. */
export class ConfigError extends SluiceError {
  override readonly name = 'ConfigError'

  constructor(reason = '', options?: SluiceErrorOptions) {
    super('INVALID_CONFIG', reason, options)
  }
}

/** Retrying cannot help and a person must decide: the work is parked, and a command exits with status 3. */
export class NeedsAttentionError extends SluiceError {
  override readonly name: string = 'NeedsAttentionError'

  constructor(reason = '', options: SluiceErrorOptions & { code?: ErrorCode } = {}) {
    super(options.code ?? 'NEEDS_ATTENTION', reason, options)
  }
}

/** The store could not do what was asked of it. */
export class StoreError extends SluiceError {
  override readonly name: string = 'StoreError'

  constructor(reason: string, options?: SluiceErrorOptions) {
    super('STORE_FAILED', reason, options)
  }
}

/** For `catch`: handles errors of one class, and throws any other on. */
export function when<Caught, Result>(kind: new (...parts: never[]) => Caught, handle: (error: Caught) => Result) {
  return (error: unknown): Result => {
    if (error instanceof kind) return handle(error)
    throw error
  }
}

/** Never throws, whatever a plugin has thrown. */
export function messageOf(error: unknown): string {
  try {
    return String(error instanceof Error ? error.message : error)
  } catch {
    return 'a value that has no text was thrown'
  }
}

const BUGS = [TypeError, ReferenceError, RangeError, SyntaxError]
/** Under other codes, such a cause is only Node's way to refuse its input. */
const PLUGIN_FAILURES: ErrorCode[] = ['POLICY_FAILED', 'SCHEMA_UNAVAILABLE', 'TRANSFORM_FAILED']

/** What nobody foresaw is `INTERNAL`, and keeps its stack. */
export function problemOf(error: unknown): Problem {
  if (error instanceof SluiceError) {
    const { code, reason, remedy, cause } = error
    const isBug = code === 'INTERNAL' || (PLUGIN_FAILURES.includes(code) && BUGS.some((kind) => cause instanceof kind))
    return { code, reason, remedy, stack: isBug ? problemOf(cause).stack : undefined }
  }
  return { code: 'INTERNAL', reason: messageOf(error), stack: error instanceof Error ? error.stack : undefined }
}

/** A reason and its remedy as one line for a person. */
export function explain({ code, reason, remedy }: { code: string; reason: string; remedy?: string | null }): string {
  return remedy ? `${reason}; ${remedyLead(code)}: ${remedy}` : reason
}

/** The words that lead up to a remedy. */
export const remedyLead = (code: string) =>
  code === 'POSITION_LOST' ? 'to accept that and go on' : 'once the cause is mended or accepted'
