import { SluiceError } from './errors.ts'

/** How an event names its writer schema. */
export type SchemaRef =
  | { kind: 'id'; id: number }
  /** Lower case, with hyphens. */
  | { kind: 'guid'; guid: string }
  | { kind: 'url'; url: string }

export interface SchemaText {
  text: string
  /** The texts of the schemas that it refers to by name, dependencies first, each once. */
  references: string[]
}

export type SchemaAnswer =
  | ({ kind: 'found' } & SchemaText)
  /** A definite "no such schema" from the registry. It may still be a replica that lags, or the wrong registry. */
  | { kind: 'unknown' }
  /** No retry will help: not Avro, too large, a URL that is not allowed. The reason suits a dead letter. */
  | { kind: 'unusable'; reason: string }

/** The world is at fault, not the event: an outage, refused credentials, a reply that makes no sense. */
export class SchemaUnavailableError extends SluiceError {
  override readonly name: string = 'SchemaUnavailableError'

  constructor(reason: string) {
    super('SCHEMA_UNAVAILABLE', reason)
  }
}

/** Every method may reject with a `SchemaUnavailableError`. */
export interface SchemaLookup {
  find(ref: SchemaRef): Promise<SchemaAnswer>
  /** A subject's newest schema; null if there is none. An unusable one is a `NonRecoverableEventError`. */
  latest(subject: string): Promise<SchemaText | null>
}

/** For a schema together with those that it refers to. */
export const MAX_SCHEMA_BYTES = 8 << 20
