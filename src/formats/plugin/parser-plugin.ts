import { setImmediate } from 'node:timers/promises'
import { messageOf, NonRecoverableEventError, SluiceError } from '../../core/errors.ts'
import type { Event } from '../../core/event.ts'
import type { EntityParser, ParsedEntity, SchemaJson } from '../../core/parser.ts'
import { eventAt, type Slice, sliceOf } from '../../core/slice.ts'
import { isFileTopic } from '../../core/source.ts'
import { readFileHeaders } from '../container.ts'
import type { SchemaCache } from '../schema-cache.ts'
import { type Known, WriterSchema } from '../writer-schema.ts'
import { CallQueue, isThenable, outcomeOf } from './call-queue.ts'

/** What a parser has made of an event, in bytes that it can no longer change. */
export interface Parsed {
  known: Known
  body?: Uint8Array
}

/** All tables and partitions of a dataset share its parser. */
const shared = new WeakMap<EntityParser, { queue: CallQueue; watch: ReuseWatch }>()

/** The one way to call a user's parser. */
export class ParserPlugin {
  private readonly queue: CallQueue
  private readonly watch: ReuseWatch
  private readonly texts = new WeakMap<object, { text: string; json: unknown }>()

  /** @param name for messages, as in "the parser plugin ./parser.mjs" */
  constructor(
    private readonly parser: EntityParser,
    private readonly name = 'the parser plugin',
  ) {
    const state = shared.get(parser) ?? { queue: new CallQueue(), watch: new ReuseWatch() }
    shared.set(parser, state)
    this.queue = state.queue
    this.watch = state.watch
  }

  /** Never throws. Rejects only with `SCHEMA_UNAVAILABLE`, and keeps no hold on the slice meanwhile. */
  parse(slice: Slice, index: number, epoch: number, cache: SchemaCache): Parsed | Promise<Parsed> {
    const mayOverlap = this.parser.isConcurrent ?? this.watch.isFresh
    try {
      if (!mayOverlap && !this.queue.isIdle) return this.inTurn(eventAt(slice, index, epoch), cache).catch(this.refuse)
      const entity = this.call(eventAt(slice, index, epoch))
      if (!isThenable(entity)) return this.read(entity, cache)
      // The parser may have changed the event that it was given.
      const event = eventAt(slice, index, epoch)
      return (mayOverlap ? this.overlapping(event, cache, entity) : this.inTurn(event, cache, entity)).catch(
        this.refuse,
      )
    } catch (error) {
      return this.refuse(error)
    }
  }

  private async overlapping(event: Event, cache: SchemaCache, begun: PromiseLike<ParsedEntity>): Promise<Parsed> {
    const { parser, watch } = this
    let entity: ParsedEntity
    watch.running++
    try {
      entity = await begun
    } finally {
      watch.running--
    }
    if (parser.isConcurrent) return this.read(entity, cache)
    watch.note(entity)
    const outcome = outcomeOf(() => this.read(entity, cache))
    // A call that woke with this one may have overwritten its result, and shows that only when it ends.
    if (watch.running > 0) await setImmediate()
    return watch.isFresh ? outcome() : this.inTurn(event, cache)
  }

  private inTurn(event: Event, cache: SchemaCache, begun?: PromiseLike<ParsedEntity>): Promise<Parsed> {
    const call = () => this.call(eventAt(sliceOf(event.topic, event.partition, [event], 0), 0, event.epoch))
    const copy = (entity: ParsedEntity) => {
      const parsed = this.read(entity, cache)
      this.watch.test(entity, parsed, () => this.read(entity, cache))
      return parsed
    }
    return this.queue.run(call, copy, begun)
  }

  private call(event: Event): ParsedEntity | PromiseLike<ParsedEntity> {
    const { parser } = this
    const schema = isFileTopic(event.topic) && readFileHeaders(event.headers)
    if (!schema) return parser.parse(event)
    if (schema instanceof NonRecoverableEventError) throw schema
    if (parser.parseFileRecord) return parser.parseFileRecord(event, new TextDecoder().decode(schema))
    const message = 'the record is from an ingested file, and the parser plugin has no parseFileRecord()'
    throw new NonRecoverableEventError('MISSING_SCHEMA', message, { kind: 'parser-takes-no-files' })
  }

  private readonly refuse = (error: unknown): Parsed | Promise<never> =>
    error instanceof NonRecoverableEventError
      ? { known: error }
      : Promise.reject(
          new SluiceError('SCHEMA_UNAVAILABLE', `${this.name} failed: ${messageOf(error)}`, { cause: error }),
        )

  private read(entity: ParsedEntity, cache: SchemaCache): Parsed {
    const isObject = typeof entity === 'object' && entity?.schema
    if (!isObject || ('body' in entity ? !(entity.body instanceof Uint8Array) : !('value' in entity)))
      throw new TypeError('the parser must return { schema, body } with the body as bytes, or { schema, value }')
    const known = cache.literal(this.textOf(entity.schema))
    if (!(known instanceof WriterSchema)) return { known }
    return { known, body: 'body' in entity ? Buffer.from(entity.body) : known.type.encode(entity.value) }
  }

  private textOf(schema: SchemaJson): string {
    // A primitive's bare name is a schema too.
    if (typeof schema === 'string') return /^[a-z]+$/.test(schema) ? `"${schema}"` : schema
    const known = this.texts.get(schema)
    // Only now, as a parser that makes its schema anew for each event would never gain from it.
    if (known) known.json ??= JSON.parse(known.text)
    // The object may have been changed since. One that renders itself, as a library's types do, is taken to be fixed.
    if (known && ('toJSON' in schema || isSameJson(schema, known.json))) return known.text
    const text = JSON.stringify(schema)
    this.texts.set(schema, { text, json: undefined })
    return text
  }
}

/** Several times quicker than rendering the value, or than Node's own comparison. */
function isSameJson(value: unknown, json: unknown): boolean {
  if (typeof value !== 'object' || typeof json !== 'object' || !value || !json) return value === json
  if (Array.isArray(json))
    return Array.isArray(value) && value.length === json.length && json.every((each, at) => isSameJson(value[at], each))
  let extra = 0
  for (const name in value) {
    const member = (value as Record<string, unknown>)[name]
    if (!isSameJson(member, (json as Record<string, unknown>)[name])) return false
    if (member !== undefined) extra++
  }
  for (const _ in json) extra--
  return extra === 0
}

/** How many results must each have outlived the next call. */
const PROOFS = 100

/** Finds out whether a parser's results share memory, in which case its calls must not overlap. */
class ReuseWatch {
  /** The overlapping calls whose results it has yet to see. */
  running = 0
  private proofs = 0
  private reuses = false
  private readonly objects = new WeakSet<object>()
  /** Where bodies have started. Buffers from Node's pool share their memory, but never a start. */
  private readonly starts = new WeakMap<ArrayBufferLike, Set<number>>()
  private last: { copy: Parsed; readAgain(): Parsed } | undefined

  get isFresh(): boolean {
    return !this.reuses && this.proofs >= PROOFS
  }

  /** Notices a result, a value or a body that has been returned before. */
  note(entity: ParsedEntity): void {
    if (this.reuses || typeof entity !== 'object' || entity === null) return
    const { body, value } = entity as { body?: unknown; value?: unknown }
    for (const each of [entity, value]) {
      if (typeof each !== 'object' || each === null) continue
      this.reuses ||= this.objects.has(each)
      this.objects.add(each)
    }
    if (!(body instanceof Uint8Array) || body.length === 0) return
    const starts = this.starts.get(body.buffer) ?? new Set()
    this.reuses ||= starts.has(body.byteOffset)
    this.starts.set(body.buffer, starts.add(body.byteOffset))
  }

  /** For a call that ran alone. Also notices that it has changed any part of the result before it. */
  test(entity: ParsedEntity, copy: Parsed, readAgain: () => Parsed): void {
    this.note(entity)
    const { last } = this
    if (last && !this.reuses) {
      if (!isUnchanged(last)) this.reuses = true
      // Writing the same values again would change nothing.
      else if (!isSame(last.copy, copy)) this.proofs++
    }
    this.last = this.reuses || this.isFresh ? undefined : { copy, readAgain }
  }
}

function isUnchanged({ copy, readAgain }: { copy: Parsed; readAgain(): Parsed }): boolean {
  try {
    return isSame(copy, readAgain())
  } catch {
    return false
  }
}

const isSame = (a: Parsed, b: Parsed) =>
  a.known === b.known && (!a.body || !b.body || Buffer.compare(a.body, b.body) === 0)
