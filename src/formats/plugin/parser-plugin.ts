import { setImmediate } from 'node:timers/promises'
import { messageOf, NonRecoverableEventError, SluiceError } from '../../core/errors.ts'
import type { Event } from '../../core/event.ts'
import type { EntityParser, ParsedEntity } from '../../core/parser.ts'
import { eventAt, type Slice, sliceOf } from '../../core/slice.ts'
import { isFileTopic } from '../../core/source.ts'
import { readFileHeaders } from '../container.ts'
import type { FramingStop } from '../writer-schema.ts'
import { CallQueue, isThenable, outcomeOf } from './call-queue.ts'
import { type Parsed, PluginCall, type PluginSchemas } from './plugin-call.ts'

/** A stop is for something that the parser's `decode` needs first. */
export type Outcome = Parsed | FramingStop

/** All tables and partitions of a dataset share its parser. */
const shared = new WeakMap<EntityParser, { queue: CallQueue; watch: ReuseWatch }>()

/** The one way to call a user's parser. */
export class ParserPlugin {
  private readonly queue: CallQueue
  private readonly watch: ReuseWatch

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
  parse(slice: Slice, index: number, epoch: number, schemas: PluginSchemas): Outcome | Promise<Outcome> {
    const call = new PluginCall(schemas)
    try {
      const parsed = this.begin(slice, index, epoch, call)
      return parsed instanceof Promise ? this.settled(parsed, call) : (call.wait?.stop ?? parsed)
    } catch (error) {
      return call.wait?.stop ?? this.refuse(error)
    }
  }

  private begin(slice: Slice, index: number, epoch: number, call: PluginCall): Parsed | Promise<Parsed> {
    const mayOverlap = this.parser.isConcurrent ?? this.watch.isFresh
    if (!mayOverlap && !this.queue.isIdle) return this.inTurn(eventAt(slice, index, epoch), call)
    const entity = this.invoke(eventAt(slice, index, epoch), call)
    if (!isThenable(entity)) return call.read(entity)
    // The parser may have changed the event that it was given.
    const event = eventAt(slice, index, epoch)
    return mayOverlap ? this.overlapping(event, call, entity) : this.inTurn(event, call, entity)
  }

  private settled(parsing: Promise<Parsed>, call: PluginCall): Promise<Outcome> {
    return parsing.then(
      (parsed) => call.wait?.stop ?? parsed,
      (error) => call.wait?.stop ?? this.refuse(error),
    )
  }

  private async overlapping(event: Event, call: PluginCall, begun: PromiseLike<ParsedEntity>): Promise<Parsed> {
    const { parser, watch } = this
    let entity: ParsedEntity
    watch.running++
    try {
      entity = await begun
    } finally {
      watch.running--
    }
    if (parser.isConcurrent) return call.read(entity)
    watch.note(entity)
    const outcome = outcomeOf(() => call.read(entity))
    // A call that woke with this one may have overwritten its result, and shows that only when it ends.
    if (watch.running > 0) await setImmediate()
    return watch.isFresh ? outcome() : this.inTurn(event, call)
  }

  private inTurn(event: Event, call: PluginCall, begun?: PromiseLike<ParsedEntity>): Promise<Parsed> {
    const invoke = () => this.invoke(eventAt(sliceOf(event.topic, event.partition, [event], 0), 0, event.epoch), call)
    const copy = (entity: ParsedEntity) => {
      const parsed = call.read(entity)
      this.watch.test(entity, parsed, () => call.read(entity))
      return parsed
    }
    return this.queue.run(invoke, copy, begun)
  }

  private invoke(event: Event, { tools }: PluginCall): ParsedEntity | PromiseLike<ParsedEntity> {
    const { parser } = this
    const schema = isFileTopic(event.topic) && readFileHeaders(event.headers)
    if (!schema) return parser.parse(event, tools)
    if (schema instanceof NonRecoverableEventError) throw schema
    if (parser.parseFileRecord) return parser.parseFileRecord(event, new TextDecoder().decode(schema), tools)
    const message = 'the record is from an ingested file, and the parser plugin has no parseFileRecord()'
    throw new NonRecoverableEventError('MISSING_SCHEMA', message, { kind: 'parser-takes-no-files' })
  }

  private readonly refuse = (error: unknown): Parsed | Promise<never> =>
    error instanceof NonRecoverableEventError
      ? { known: error }
      : Promise.reject(
          new SluiceError('SCHEMA_UNAVAILABLE', `${this.name} failed: ${messageOf(error)}`, { cause: error }),
        )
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
