import { AvroFraming } from '../avro/avro-framing.ts'
import { parseSchema } from '../avro/parse-schema.ts'
import type { AvroType } from '../avro/schema.ts'
import { idOf, keyOf, type SchemaCache } from '../avro/schema-cache.ts'
import { type Clock, sleep } from '../core/clock.ts'
import { NonRecoverableEventError } from '../core/errors.ts'
import { type SchemaLookup, type SchemaRef, SchemaUnavailableError } from '../core/schema-lookup.ts'
import type { Slice } from '../core/slice.ts'

export interface ResolverOptions {
  lookup: SchemaLookup
  cache: SchemaCache
  /** Milliseconds. A replica may lag, so "not found" is believed only of older events. */
  notFoundGrace: number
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

const GRACE_POLL = 1000
/** How long "not found" is relied on before the registry is asked again. */
const MISS_LIFETIME = 30_000
const MAX_MISSES = 100_000
const MISSES_PER_SECOND = 500
/** How many other ids of a slice are tried to see whether the registry is the right one. */
const WITNESSES = 32

/** Fetches the schemas that the decoder stops for, and decides when to believe that one does not exist. */
export class SchemaResolver {
  private readonly misses = new Map<string | number, { firstSeen: number; askedAt: number }>()
  private subjectKnown = false
  private doubtedAt = -Infinity
  private second = { start: 0, misses: 0 }

  constructor(private readonly options: ResolverOptions) {}

  get cache(): SchemaCache {
    return this.options.cache
  }

  /** Has the registry asked again for every id that it did not know, as work that has waited deserves. */
  doubtMisses(): void {
    this.doubtedAt = this.options.clock.now()
  }

  /**
   * Resolves to nothing once the schema is in the cache, or to the cause with which the event fails. Rejects if the
   * world is at fault, or with `NotYetError`. `knownId` is an id that the table has met before.
   */
  async resolve(ref: SchemaRef, slice: Slice, index: number, knownId: string | undefined) {
    const { clock, notFoundGrace } = this.options
    const key = keyOf(ref)
    const timestamp = Number.isNaN(slice.timestamps[index]) ? Infinity : slice.timestamps[index]
    const credibleFrom = (firstSeen: number) => Math.min(timestamp, firstSeen) + notFoundGrace
    let miss = this.misses.get(key)
    const wasTrusted = this.isTrusted
    if (!miss || miss.askedAt < credibleFrom(miss.firstSeen) || this.isStale(miss.askedAt, timestamp)) {
      const askedAt = clock.now()
      if (await this.fetch(ref)) return undefined
      miss = { firstSeen: miss?.firstSeen ?? askedAt, askedAt }
      if (this.misses.size >= MAX_MISSES) this.misses.clear()
      this.misses.set(key, miss)
    }

    const schemaId = idOf(ref)
    const missing = `the registry has no schema with the id ${schemaId}`
    const left = credibleFrom(miss.firstSeen) - miss.askedAt
    if (left > 0)
      throw new NotYetError(`${missing} yet; asking again until notFoundGrace has passed`, Math.min(left, GRACE_POLL))
    if (await this.isRightRegistry(slice, index, knownId)) {
      // A registry that is being filled may have got the schema along with what now vouches for it.
      if (!wasTrusted && (await this.fetch(ref))) return undefined
      return new NonRecoverableEventError('MISSING_SCHEMA', missing, { schemaId, byte: 0 })
    }
    // Asked again at the next try, when the schema may have been registered.
    miss.askedAt = -Infinity
    throw new SchemaUnavailableError(
      `${missing}, nor the subject ${slice.topic}-value, nor any other id of this topic, so it may be the wrong registry: ` +
        'correct schemaRegistry.url, register the schema or that subject, or name its file in schemaOverrides',
    )
  }

  /** The newest schema of a topic's values, if the registry has one that can be used. */
  async latest(topic: string): Promise<AvroType | undefined> {
    try {
      const schema = await this.options.lookup.latest(`${topic}-value`)
      if (!schema) return undefined
      this.subjectKnown = true
      return parseSchema(schema.text, schema.references)
    } catch (error) {
      if (error instanceof NonRecoverableEventError) return undefined
      throw error
    }
  }

  private get isTrusted(): boolean {
    return this.options.cache.registryAnswered || this.subjectKnown
  }

  /** An event that was written after the answer may have a schema that was registered since. */
  private isStale(askedAt: number, timestamp: number): boolean {
    const now = this.options.clock.now()
    return askedAt <= this.doubtedAt || now - askedAt > MISS_LIFETIME || (askedAt < timestamp && timestamp <= now)
  }

  private async fetch(ref: SchemaRef): Promise<boolean> {
    const { lookup, cache, clock } = this.options
    const answer = await lookup.find(ref)
    if (answer.kind !== 'unknown') {
      cache.learn(ref, answer)
      return true
    }
    // A topic of garbage names another id in every event, and the registry serves others too.
    if (clock.now() - this.second.start >= 1000) this.second = { start: clock.now(), misses: 0 }
    if (++this.second.misses >= MISSES_PER_SECOND) await sleep(clock, this.second.start + 1000 - clock.now())
    return false
  }

  private async isRightRegistry(slice: Slice, index: number, knownId: string | undefined): Promise<boolean> {
    if (!this.isTrusted) await this.latest(slice.topic)
    if (this.isTrusted) return true
    const known: SchemaRef[] =
      knownId === undefined
        ? []
        : [/^\d+$/.test(knownId) ? { kind: 'id', id: Number(knownId) } : { kind: 'guid', guid: knownId }]
    for (const ref of [...known, ...this.laterIds(slice, index)]) if (await this.fetch(ref)) return true
    return false
  }

  /** The ids that later events name, the most frequent first, since garbage seldom repeats. */
  private laterIds(slice: Slice, index: number): SchemaRef[] {
    const framing = new AvroFraming(this.options.cache, 'value')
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
