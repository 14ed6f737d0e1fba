import { createHash } from 'node:crypto'
import { BoundedPool } from '../core/bounded-pool.ts'
import { NonRecoverableEventError } from '../core/errors.ts'
import type { ApicurioIdKind, SchemaAnswer, SchemaRef } from '../core/schema-lookup.ts'
import type { EventType } from './format.ts'
import { parseSchema } from './formats.ts'
import { schemaOfText } from './schema-text.ts'
import { type Known, WriterSchema } from './writer-schema.ts'

/** What the ids in events mean. */
export interface Dialect {
  flavor: 'confluent' | 'apicurio'
  prefixId?: ApicurioIdKind
  /** The Protobuf message that all values are, whatever their indexes say. */
  message?: string
  /** Whether an event's id goes before the schema that the config gives for bare events, as none of those looks like one. */
  idsGoFirst?: boolean
  /** Whether a key that is plain text is decoded as that text. */
  hasPlainKeys?: boolean
}

interface CacheOptions {
  dialect?: Dialect
  /** The schema of keys that carry no framing. */
  bareKey?: WriterSchema
  /** By registry id or GUID. They win over the registry. */
  overrides?: ReadonlyMap<string, EventType>
  /** For single-object encoding, by fingerprint. */
  fingerprints?: ReadonlyMap<string, EventType>
}

type Key = string | number

interface Entry {
  id: string | undefined
  answer: Exclude<SchemaAnswer, { kind: 'unknown' }>
  /** The length of its texts. */
  size: number
  /** Missing until it is needed, and after it has made way for others. */
  known: Known | undefined
  /** Where it is listed. */
  listings: [Map<Key, Entry>, Key][]
}

const MAX_TEXT_BYTES = 32 << 20
const LISTING_BYTES = 256
/** For parsed schemas, with the decoders that live as long as they do. */
const MAX_PARSED_BYTES = 64 << 20
const parsedBytes = ({ size }: Entry) => (4 << 10) + 20 * size

/**
 * The writer schemas that a dataset has met. Producers choose them, so their memory is bounded. Texts take far less than
 * parsed schemas and outlast them, so that a schema that has made way comes back without a request.
 */
export class SchemaCache {
  /** Whether the registry has resolved any id, which shows that it is the one these events were written against. */
  registryAnswered = false
  readonly dialect: Dialect
  readonly bareKey: WriterSchema | undefined
  private readonly local = new Map<Key, WriterSchema>()
  private readonly bySubject = new Map<string | undefined, Map<Key, Entry>>()
  /** So that topics whose id means the same schema share its decoders. */
  private readonly byDigest = new Map<Key, Entry>()
  private readonly literals = new Map<Key, Entry>()
  private readonly texts = new BoundedPool<Entry>(MAX_TEXT_BYTES, ({ listings }) => {
    for (const [entries, key] of listings) entries.delete(key)
  })
  private readonly parsed = new BoundedPool<Entry>(MAX_PARSED_BYTES, (entry) => {
    entry.known = undefined
  })

  constructor({ overrides, fingerprints, bareKey, dialect = { flavor: 'confluent' } }: CacheOptions = {}) {
    this.dialect = dialect
    this.bareKey = bareKey
    for (const [id, type] of overrides ?? [])
      this.local.set(/^\d+$/.test(id) ? Number(id) : id, new WriterSchema(type.framed(), id))
    for (const [fingerprint, type] of fingerprints ?? [])
      this.local.set(fingerprint, new WriterSchema(type, fingerprint))
  }

  /** By `keyOf` a reference and its subject, or by fingerprint. */
  get(key: Key, subject?: string): Known | undefined {
    const entry = this.bySubject.get(subject)?.get(key)
    return entry ? (entry.known ?? this.parse(entry)) : this.local.get(key)
  }

  learn(ref: SchemaRef, answer: Entry['answer']): void {
    const id = idOf(ref)
    const key = keyOf(ref)
    this.registryAnswered ||= id !== undefined
    const entries = this.bySubject.get(ref.subject) ?? new Map<Key, Entry>()
    this.bySubject.set(ref.subject, entries)
    if (entries.has(key) || this.local.has(key)) return
    const content = JSON.stringify([key, answer])
    const digest = createHash('sha256').update(content).digest('base64')
    // The size counts the key, which may be an event's header.
    const entry = this.byDigest.get(digest) ?? this.add(id, answer, content.length, this.byDigest, digest)
    this.list(entry, entries, key)
  }

  /** A schema that comes with its event. */
  literal(text: string): Known {
    const entry =
      this.literals.get(text) ??
      this.add(undefined, { kind: 'found', ...schemaOfText(text) }, text.length, this.literals, text)
    return entry.known ?? this.parse(entry)
  }

  private add(id: Entry['id'], answer: Entry['answer'], size: number, entries: Map<Key, Entry>, key: Key): Entry {
    const entry: Entry = { id, answer, size, known: undefined, listings: [] }
    this.texts.add(entry, size)
    this.list(entry, entries, key)
    return entry
  }

  private list(entry: Entry, entries: Map<Key, Entry>, key: Key): void {
    entries.set(key, entry)
    entry.listings.push([entries, key])
    this.texts.add(entry, LISTING_BYTES)
  }

  private parse(entry: Entry): Known {
    entry.known = knownOf(entry)
    this.parsed.add(entry, parsedBytes(entry))
    return entry.known
  }
}

export function keyOf(ref: SchemaRef): Key {
  if (ref.kind === 'id') return ref.id
  if (ref.kind === 'guid') return ref.guid
  return ref.kind === 'url' ? `url ${ref.url}` : `${ref.kind}:${ref.digits}`
}

/** The opposite of `idOf`. */
export function refTo(id: string, subject: string | undefined): SchemaRef {
  const [kind, digits] = id.split(':')
  if (kind === 'globalId' || kind === 'contentId') return { kind, digits, subject }
  return /^\d+$/.test(id) ? { kind: 'id', id: Number(id), subject } : { kind: 'guid', guid: id, subject }
}

export const idOf = (ref: SchemaRef) => (ref.kind === 'url' ? undefined : String(keyOf(ref)))

function knownOf({ id, answer }: Entry): Known {
  if (answer.kind === 'unusable') {
    const kind = answer.isOtherFormat ? 'other-format' : 'unusable-schema'
    return new NonRecoverableEventError('MISSING_SCHEMA', answer.reason, { kind, schemaId: id })
  }
  try {
    const type = parseSchema(answer)
    return id === undefined ? new WriterSchema(type) : new WriterSchema(type.framed(), id, true, answer)
  } catch (error) {
    if (!(error instanceof NonRecoverableEventError)) throw error
    error.schemaId = id
    return error
  }
}
