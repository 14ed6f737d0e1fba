import { SluiceError, when } from './errors.ts'

/** Where a topic's values or keys are registered by default. */
export const subjectOf = (topic: string, part: 'value' | 'key') => `${topic}-${part}`

/** Apicurio numbers each version of an artifact, and apart from that each distinct text. */
export type ApicurioIdKind = 'globalId' | 'contentId'

/** How an event names its writer schema. An id means what it does in the registry context that has the subject. */
export type SchemaRef =
  | { kind: 'id'; id: number; subject?: string }
  /** Lower case, with hyphens. */
  | { kind: 'guid'; guid: string; subject?: string }
  /** In decimal, since it has 64 bits. */
  | { kind: ApicurioIdKind; digits: string; subject?: string }
  | { kind: 'url'; url: string; subject?: undefined }

export type FormatName = 'avro' | 'protobuf' | 'json'

export interface SchemaReference {
  /** A type's name in Avro, an import's path in Protobuf, a `$ref` in JSON Schema. */
  name: string
  text: string
}

export interface SchemaText {
  /** Avro if absent. */
  format?: FormatName
  text: string
  /** The schemas that it refers to, dependencies first, each name once. */
  references: SchemaReference[]
}

export type SchemaAnswer =
  | ({ kind: 'found' } & SchemaText)
  /** A definite "no such schema" from the registry. It may still be a replica that lags, or the wrong registry. */
  | { kind: 'unknown' }
  /** No retry will help: an unknown format, too large, a URL that is not allowed. The reason suits a dead letter. */
  | { kind: 'unusable'; reason: string; isOtherFormat?: boolean }

/** A failure that says nothing about the event: an outage, refused credentials, a reply that makes no sense. */
export class SchemaUnavailableError extends SluiceError {
  override readonly name: string = 'SchemaUnavailableError'

  constructor(reason: string) {
    super('SCHEMA_UNAVAILABLE', reason)
  }
}

/**
 * The registry said 403. One that guards each subject says so also of what does not exist, to give nothing away, so it
 * takes another request to tell this from credentials that are revoked.
 */
export class SchemaForbiddenError extends SchemaUnavailableError {
  override readonly name = 'SchemaForbiddenError'
}

/** For `catch`: gives undefined in place of a `SchemaForbiddenError`. */
export const ignoreForbidden = when(SchemaForbiddenError, () => undefined)

/** Every method may reject with a `SchemaUnavailableError`. */
export interface SchemaLookup {
  find(ref: SchemaRef): Promise<SchemaAnswer>
  /** A subject's newest schema; null if there is none. An unusable one is a `NonRecoverableEventError`. */
  latest(subject: string): Promise<SchemaText | null>
  /** Rejects unless the registry answers, and shows that the credentials may read something in it. */
  probe?(): Promise<void>
  /** Has the next request sign in afresh, as some gateways say 403 of a token that has expired. */
  discardToken?(): void
}

/** For a schema together with those that it refers to. */
export const MAX_SCHEMA_BYTES = 8 << 20
