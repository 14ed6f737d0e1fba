import { MemorySource } from '../../../src/sources/memory.ts'
import { framed } from '../lake.ts'
import type { World } from './world.ts'
import { WRITERS } from './writers.ts'

const UNKNOWN_ID = 99
const KEYS = 5

export const DISCARDED = 'drop me'

export interface Produced {
  /** No two events have the same. */
  timestamp: number
  partition: number
  offset: number
  key: string
  value: Buffer | null
  /** Its row's. */
  fields?: object
  /** A table's name, 'letter', 'discarded' or 'skipped'. */
  fate: string
  /** It is a letter until a replay finds its schema. */
  isEarly?: boolean
  /** Kafka has lost it, so it may not have been read. */
  isCut?: boolean
  /** Someone has asked for it to be removed, or given it up. */
  mayBeGone?: boolean
  /** Its table was dropped after it was produced. */
  wasDropped?: boolean
  /** A command has said that it is erased. */
  isErased?: boolean
}

/** The topic and its registry, with a record of what belongs where. */
export class Topic {
  readonly partitions
  readonly events: Produced[] = []
  /** Rises when the log loses its end, and when that is accepted. An offset may then stand for another event. */
  cuts = 0
  /** How many commands that accept a cut are under way, or were killed. */
  accepting = 0
  /** What the commands under way, or killed, remove. */
  readonly removals = new Set<(event: Produced) => boolean>()
  knowsEarlySchema = false
  private readonly ends: number[]
  private readonly writers

  constructor(private readonly world: World) {
    this.partitions = new MemorySource().createTopic('events', 1 + world.below(3), 'topic-id')
    this.ends = this.partitions.map(() => 0)
    for (const partition of this.partitions) partition.sliceSize = 1 + world.below(8)
    this.writers = WRITERS[world.format]
  }

  produce(): void {
    const { world } = this
    const partition = world.below(this.partitions.length)
    const offset = this.ends[partition] + world.pick([0, 0, 0, 0, 2])
    const timestamp = world.clock.tick()
    const event = {
      timestamp,
      partition,
      offset,
      key: this.someKey(partition),
      ...this.content(`${this.events.length}`),
    }
    this.partitions[partition].append([{ offset, timestamp, value: event.value, key: Buffer.from(event.key) }])
    this.ends[partition] = offset + 1
    world.log.info({ partition, offset, key: event.key, fate: event.fate }, 'produced')
    this.events.push({ ...event, mayBeGone: [...this.removals].some((removes) => removes(event)) })
  }

  someKey = (partition = this.world.below(this.partitions.length)) => `key ${partition}.${this.world.below(KEYS)}`

  /** As when a replica that lags is elected. */
  cut(): void {
    const partition = this.world.below(this.partitions.length)
    const kept = this.events.filter((event) => event.partition === partition && !event.isCut)
    const lost = kept.splice(-1 - this.world.below(4))
    if (lost.length === 0) return
    for (const event of lost) event.isCut = true
    this.ends[partition] = (kept.at(-1)?.offset ?? -1) + 1
    this.partitions[partition].keep(0, this.ends[partition])
    this.cuts++
    this.world.log.warn({ partition, end: this.ends[partition] }, 'the log is cut')
  }

  readonly lookup = {
    find: async ({ id }) => {
      this.world.mayFail('the registry', 'SCHEMA_UNAVAILABLE')
      const writer = Object.values(this.writers).find((each) => each.id === id)
      const isKnown = writer && (writer !== this.writers.early || this.knowsEarlySchema)
      return isKnown ? { kind: 'found', ...writer.schema } : { kind: 'unknown' }
    },
    latest: async () => {
      this.world.mayFail('the registry', 'SCHEMA_UNAVAILABLE')
      return this.writers.first.schema
    },
  }

  private content(id: string): Pick<Produced, 'value' | 'fields' | 'fate' | 'isEarly'> {
    const { world, writers } = this
    const row = (writer) => ({ ...writer.write(id), fate: writer.record })
    // JSON's records have no names to tell them apart in one table.
    const refundsFate = world.isRouted ? 'Refund' : world.format === 'json' ? 'Order' : 'letter'
    return world.pick([
      () => row(writers.first),
      () => row(writers.first),
      () => row(writers.second),
      () => row(world.has('widening') && world.below(2) ? writers.widening : writers.second),
      () => ({ ...row(writers.refund), fate: refundsFate }),
      () => ({ ...row(writers.early), isEarly: true }),
      () => ({ value: writers.second.write(id).value.subarray(0, -1), fate: 'letter' }),
      () => ({ value: framed(UNKNOWN_ID, Buffer.from(id)), fate: 'letter' }),
      () => ({ value: Buffer.from(DISCARDED), fate: 'discarded' }),
      () => ({ value: null, fields: {}, fate: world.has('current') ? 'Order' : 'skipped' }),
    ])()
  }
}
