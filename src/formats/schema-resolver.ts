import { type Clock, sleep } from '../core/clock.ts'
import { NonRecoverableEventError } from '../core/errors.ts'
import {
  ignoreForbidden,
  SchemaForbiddenError,
  type SchemaLookup,
  type SchemaRef,
  SchemaUnavailableError,
  subjectOf,
} from '../core/schema-lookup.ts'
import type { Slice } from '../core/slice.ts'
import type { EventType } from './format.ts'
import { parseSchema } from './formats.ts'
import { BuiltInFraming } from './framing.ts'
import { messageCalled } from './messages.ts'
import { otherFraming } from './other-framings.ts'
import { idOf, keyOf, refTo, type SchemaCache } from './schema-cache.ts'
import { type Framing, type Known, WriterSchema } from './writer-schema.ts'

interface ResolverOptions {
  lookup: SchemaLookup
  cache: SchemaCache
  /** Milliseconds. A replica may lag, so "not found" is believed only of older events. */
  notFoundGrace: number
  /** Whether the table takes only one topic, so that an id which it has met is one of that topic's. */
  hasOneTopic?: boolean
  /** Whether the config says how to read events without ids, so that the registry need not know the topic. */
  expectsNoIds?: boolean
  hasRegistry?: boolean
  clock: Clock
}

/** The event cannot be judged yet. This is no failure, and uses up no attempt. */
export class NotYetError extends SchemaUnavailableError {
  constructor(
    message: string,
    readonly wait: number,
  ) {
    super(message)
  }
}

/** Where to look for ids that vouch for the registry, or for the credentials. */
interface Witnesses {
  /** Its events after `index`. */
  slice: Slice | undefined
  index: number
  /** An id that the table has met before. */
  knownId: string | undefined
}

/** `found` also of a schema that cannot be used. */
type Outcome = 'found' | 'unknown' | 'forbidden'

const GRACE_POLL = 1000
/** How long "not found" is relied on before the registry is asked again. */
const MISS_LIFETIME = 30_000
const MAX_MISSES = 100_000
const MISSES_PER_SECOND = 500
/** How many other ids of a slice are tried as witnesses. */
const WITNESSES = 32

/**
 * Fetches the schemas that the decoder stops for, and decides when to believe that one does not exist. An outage or a
 * wrong setting must never make a letter of a good event, so "not found" fails an event only if both of these hold:
 *
 * - The answer came `notFoundGrace` after the event was written, or after the id was first missed, if that is earlier.
 * - The registry is shown to be the right one: it has the topic's subject, or some other id, called a witness.
 *
 * A 403 counts as "not found" only while the credentials are shown to read the same subject or its other ids.
 */
export class SchemaResolver {
  private readonly misses = new Map<string, { firstSeen: number; askedAt: number; outcome: Outcome }>()
  private readonly knownSubjects = new Set<string>()
  /** For each subject, the id that the registry gave last. */
  private readonly lastFound = new Map<string | undefined, SchemaRef>()
  private doubtedAt = -Infinity
  private second = { start: 0, misses: 0 }

  constructor(private readonly options: ResolverOptions) {}

  get cache(): SchemaCache {
    return this.options.cache
  }

  /** Has the registry asked again for every id that it did not know, since it may have been registered while the caller waited. */
  doubtMisses(): void {
    this.doubtedAt = this.options.clock.now()
  }

  /**
   * Resolves to nothing once the schema is in the cache, or to the cause with which the event fails. Rejects if the
   * registry cannot tell, or with `NotYetError`. `knownId` is an id that the table has met before.
   */
  async resolve(ref: SchemaRef, slice: Slice, index: number, knownId: string | undefined) {
    const { clock, notFoundGrace } = this.options
    const key = `${ref.subject} ${keyOf(ref)}`
    const witnesses = { slice, index, knownId }
    const timestamp = Number.isNaN(slice.timestamps[index]) ? Infinity : slice.timestamps[index]
    const credibleFrom = (firstSeen: number) => Math.min(timestamp, firstSeen) + notFoundGrace
    let miss = this.misses.get(key)
    const wasTrusted = this.isTrusted
    if (!miss || miss.askedAt < credibleFrom(miss.firstSeen) || this.isStale(miss.askedAt, timestamp)) {
      const askedAt = clock.now()
      const outcome = await this.ask(ref, witnesses)
      if (outcome === 'found') return undefined
      miss = { firstSeen: miss?.firstSeen ?? askedAt, askedAt, outcome }
      if (this.misses.size >= MAX_MISSES) this.misses.clear()
      this.misses.set(key, miss)
    }

    const schemaId = idOf(ref)
    const missing = `the registry has no schema with the id ${schemaId}${miss.outcome === 'forbidden' ? ' that Sluice may read' : ''}`
    const left = credibleFrom(miss.firstSeen) - miss.askedAt
    if (left > 0)
      throw new NotYetError(`${missing} yet; asking again until notFoundGrace has passed`, Math.min(left, GRACE_POLL))
    const part = ref.subject && isOfKeys(ref.subject) ? 'key' : 'value'
    // The bytes that passed for an id may be something else. Glue's framing starts like no id.
    const other = otherFraming(slice, index, part, this.cache.dialect)
    const unread = other?.kind === 'apicurio-framing' && `the ${part} ${other.why}`
    if (await this.isRightRegistry(slice.topic, witnesses)) {
      // A registry that is being filled may have got the schema along with what now vouches for it.
      if (!wasTrusted && (await this.ask(ref, witnesses)) === 'found') return undefined
      const place = part === 'key' ? { path: '_key' } : { byte: 0 }
      if (unread) return new NonRecoverableEventError('MISSING_SCHEMA', unread, { kind: 'apicurio-framing', ...place })
      return new NonRecoverableEventError('MISSING_SCHEMA', missing, { kind: 'unknown-schema-id', schemaId, ...place })
    }
    // Asked again at the next try, when the schema may have been registered.
    miss.askedAt = -Infinity
    if (unread) throw new SchemaUnavailableError(`${missing}, and ${unread}: set that, or correct schemaRegistry.url`)
    throw new SchemaUnavailableError(
      `${missing}, nor the subject ${subjectOf(slice.topic, 'value')}, nor any other id of this topic, so it may be the wrong registry: ` +
        'correct schemaRegistry.url, register the schema or that subject, or name its file in schemaOverrides',
    )
  }

  /** Locates the slice's first event, and waits for whatever that needs. Rejects as `resolve` does. */
  async locate(framing: Framing, slice: Slice, epoch: number): Promise<Known> {
    for (;;) {
      const found = framing.locate(slice, 0, epoch)
      if (found instanceof WriterSchema) return found
      if (found.reason === 'failed') return found.cause
      const cause = await (found.reason === 'parse' ? found.done : this.resolve(found.ref, slice, 0, undefined))
      if (cause) return cause
    }
  }

  /**
   * The newest schema of a topic's values, if the registry has one that can be read and used.
   * @param name the type that is wanted, where the schema holds several
   */
  async latest(topic: string, name?: string): Promise<EventType | undefined> {
    const subject = subjectOf(topic, 'value')
    try {
      const schema = await this.options.lookup.latest(subject)
      if (!schema) return undefined
      this.knownSubjects.add(subject)
      return messageCalled(parseSchema(schema), this.cache.dialect.message ?? name)
    } catch (error) {
      return error instanceof NonRecoverableEventError ? undefined : ignoreForbidden(error)
    }
  }

  /** Puts the schema in the cache if there is a registry that has it, for bytes that may well name none. */
  async seek(ref: SchemaRef): Promise<void> {
    if (this.options.hasRegistry) await this.findsAny([ref])
  }

  async hasKeySubject(topic: string): Promise<boolean> {
    return !!(await this.options.lookup.latest(subjectOf(topic, 'key')).catch(ignoreForbidden))
  }

  /**
   * Whether the credentials can read, just now, any id of the events that this subject stands for; undefined if there is
   * none to try. Rights are given by subject, so another topic's ids show nothing, nor do the values' for the keys.
   */
  async readsIdsOf(subject: string, { slice, index, knownId }: Witnesses): Promise<boolean | undefined> {
    const last = this.lastFound.get(subject)
    if (last && (await this.findsAny([last]))) return true
    const isOwn = this.options.hasOneTopic && !isOfKeys(subject)
    const others = [...refsTo(isOwn ? knownId : undefined, subject), ...this.laterIds(subject, slice, index)]
    return last || others.length > 0 ? this.findsAny(others) : undefined
  }

  private get isTrusted(): boolean {
    return this.options.cache.registryAnswered || this.knownSubjects.size > 0
  }

  /** An event that was written after the answer may have a schema that was registered since. */
  private isStale(askedAt: number, timestamp: number): boolean {
    const now = this.options.clock.now()
    return askedAt <= this.doubtedAt || now - askedAt > MISS_LIFETIME || (askedAt < timestamp && timestamp <= now)
  }

  /** A refusal counts against the event only if it comes both before and after proof that the credentials work. */
  private async ask(ref: SchemaRef, witnesses: Witnesses): Promise<Outcome> {
    try {
      return await this.fetch(ref)
    } catch (error) {
      if (!(error instanceof SchemaForbiddenError)) throw error
      const { subject } = ref
      // An id that has landed exists, so the right to it was taken away.
      const mayNotExist = subject && (isOfKeys(subject) || idOf(ref) !== witnesses.knownId)
      if (mayNotExist && (await this.mayRead(subject, witnesses)))
        return (await this.fetch(ref).catch(ignoreForbidden)) ?? 'forbidden'
      this.options.lookup.discardToken?.()
      throw error
    }
  }

  private async mayRead(subject: string, witnesses: Witnesses): Promise<boolean | undefined> {
    try {
      if (!(await this.options.lookup.latest(subject))) return this.readsIdsOf(subject, witnesses)
    } catch (error) {
      // Once the subject is taken away, its old ids may still be readable, through other subjects that share them.
      if (error instanceof SchemaForbiddenError)
        return !this.knownSubjects.has(subject) && this.readsIdsOf(subject, witnesses)
      if (!(error instanceof NonRecoverableEventError)) throw error
    }
    this.knownSubjects.add(subject)
    return true
  }

  private async fetch(ref: SchemaRef): Promise<Outcome> {
    const { lookup, cache } = this.options
    const answer = await lookup.find(ref).catch((error) => this.paceMisses().then(() => Promise.reject(error)))
    if (answer.kind === 'unknown') {
      await this.paceMisses()
      return 'unknown'
    }
    cache.learn(ref, answer)
    if (ref.subject) this.lastFound.set(ref.subject, ref)
    return 'found'
  }

  /** A topic of garbage names another id in every event, and the registry serves others too. */
  private async paceMisses(): Promise<void> {
    const { clock } = this.options
    if (clock.now() - this.second.start >= 1000) this.second = { start: clock.now(), misses: 0 }
    if (++this.second.misses >= MISSES_PER_SECOND) await sleep(clock, this.second.start + 1000 - clock.now())
  }

  private async findsAny(refs: SchemaRef[]): Promise<boolean> {
    for (const ref of refs) if ((await this.fetch(ref).catch(ignoreForbidden)) === 'found') return true
    return false
  }

  private async isRightRegistry(topic: string, { slice, index, knownId }: Witnesses): Promise<boolean> {
    if (!this.isTrusted) await this.latest(topic)
    if (this.isTrusted || this.options.expectsNoIds) return true
    const subject = subjectOf(topic, 'value')
    // Without a subject, since it may be another topic's id, which must not pass for one of this topic's.
    const known = refsTo(knownId, this.options.hasOneTopic ? subject : undefined)
    return this.findsAny([...known, ...this.laterIds(subject, slice, index)])
  }

  /** The ids that later events name, the most frequent first, since garbage seldom repeats. */
  private laterIds(subject: string, slice: Slice | undefined, index: number): SchemaRef[] {
    if (!slice) return []
    const framing = new BuiltInFraming(this.options.cache, isOfKeys(subject) ? 'key' : 'value')
    const counts = new Map<string | number, { ref: SchemaRef; count: number }>()
    for (let later = slice.count - 1; later > index; later--) {
      const found = framing.locate(slice, later)
      if (!('ref' in found) || found.ref.kind === 'url') continue
      counts.set(keyOf(found.ref), { ref: found.ref, count: (counts.get(keyOf(found.ref))?.count ?? 0) + 1 })
    }
    return [...counts.values()]
      .sort((a, b) => b.count - a.count)
      .slice(0, WITNESSES)
      .map(({ ref }) => ref)
  }
}

const isOfKeys = (subject: string) => subject.endsWith('-key')

const refsTo = (id: string | undefined, subject: string | undefined) => (id === undefined ? [] : [refTo(id, subject)])
