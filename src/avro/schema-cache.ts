import { NonRecoverableEventError } from '../core/errors.ts'
import type { SchemaAnswer, SchemaRef } from '../core/schema-lookup.ts'
import { parseSchema } from './parse-schema.ts'
import type { AvroType } from './schema.ts'
import { WriterSchema } from './writer-schema.ts'

/** A schema, or why the events that name it fail. */
export type Known = WriterSchema | NonRecoverableEventError

export interface LocalSchemas {
  /** By registry id or GUID. They win over the registry. */
  overrides?: ReadonlyMap<string, AvroType>
  /** For single-object encoding, by fingerprint. */
  fingerprints?: ReadonlyMap<string, AvroType>
}

const MAX_SCHEMAS = 1000
const MAX_TEXT = 32 << 20

/** The writer schemas that a dataset has met. Producers choose them, so the oldest make way for new ones. */
export class SchemaCache {
  /** Whether the registry has resolved any id, which shows that it is the one these events were written against. */
  registryAnswered = false
  private readonly local = new Map<string | number, WriterSchema>()
  private readonly met = new Map<string | number, { known: Known; size: number }>()
  private textSize = 0

  constructor({ overrides = new Map(), fingerprints = new Map() }: LocalSchemas = {}) {
    for (const [id, type] of overrides)
      this.local.set(/^\d+$/.test(id) ? Number(id) : id, new WriterSchema(asFramed(type), id))
    for (const [fingerprint, type] of fingerprints) this.local.set(fingerprint, new WriterSchema(type, fingerprint))
  }

  /** By `keyOf` a reference, or by fingerprint. */
  get(key: string | number): Known | undefined {
    return this.met.get(key)?.known ?? this.local.get(key)
  }

  learn(ref: SchemaRef, answer: Exclude<SchemaAnswer, { kind: 'unknown' }>): void {
    const id = idOf(ref)
    this.registryAnswered ||= id !== undefined
    if (answer.kind === 'unusable') {
      this.keep(keyOf(ref), new NonRecoverableEventError('MISSING_SCHEMA', answer.reason, { schemaId: id }), 0)
    } else
      this.keep(
        keyOf(ref),
        parsed(answer.text, answer.references, id),
        answer.text.length + answer.references.join().length,
      )
  }

  /** A schema that comes with its event. */
  literal(text: string): Known {
    const key = `text ${text}`
    return this.met.get(key)?.known ?? this.keep(key, parsed(text, [], undefined), 0)
  }

  private keep(key: string | number, known: Known, answerSize: number): Known {
    // A key may be an event's header: a URL, or a whole schema.
    const size = String(key).length + answerSize
    for (const [oldest, entry] of this.met) {
      if (this.met.size < MAX_SCHEMAS && this.textSize + size <= MAX_TEXT) break
      this.met.delete(oldest)
      this.textSize -= entry.size
    }
    if (!this.met.has(key)) {
      this.met.set(key, { known, size })
      this.textSize += size
    }
    return known
  }
}

export const keyOf = (ref: SchemaRef) =>
  ref.kind === 'id' ? ref.id : ref.kind === 'guid' ? ref.guid : `url ${ref.url}`

export const idOf = (ref: SchemaRef) => (ref.kind === 'url' ? undefined : String(keyOf(ref)))

const asFramed = (type: AvroType): AvroType => (type.kind === 'bytes' ? { ...type, unsized: true } : type)

function parsed(text: string, references: string[], id: string | undefined): Known {
  try {
    const type = parseSchema(text, references)
    return id === undefined ? new WriterSchema(type) : new WriterSchema(asFramed(type), id, true)
  } catch (error) {
    if (!(error instanceof NonRecoverableEventError)) throw error
    error.schemaId = id
    return error
  }
}
