import { within } from '../../core/concurrency.ts'
import type { NonRecoverableEventError } from '../../core/errors.ts'
import { type Slice, SPAN, VALUE_LENGTH } from '../../core/slice.ts'
import type { SourcePartition } from '../../core/source.ts'
import { Decoder, type Destination } from '../../formats/decoder.ts'
import { BuiltInFraming, valueFraming } from '../../formats/framing.ts'
import type { Layout } from '../../formats/layout.ts'
import type { WriterSchema } from '../../formats/writer-schema.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'

// A look at a topic's newest events, for what no schema tells.

const TIMEOUT = 5000
const SAMPLED_PARTITIONS = 3
const SAMPLED_EVENTS = 100

export class SilenceError extends Error {}

/** Rejects if a service takes too long. */
export const inTime = <T>(work: T | Promise<T>, ms = TIMEOUT) =>
  within(ms, work, () => Promise.reject(new SilenceError(`no answer within ${ms / 1000} s`)))

/** Of a few partitions. */
export async function* newestEvents(partitions: SourcePartition[] = [], topic: string): AsyncGenerator<Slice> {
  let sampled = 0
  for (const partition of partitions.filter((each) => each.topic === topic)) {
    if (sampled === SAMPLED_PARTITIONS) break
    const { start, end } = await partition.range()
    if (start >= end) continue
    sampled++
    const reader = partition.read(Math.max(start, end - SAMPLED_EVENTS))
    try {
      const slice = await reader.next()
      if (slice) yield slice
    } finally {
      reader.close()
    }
  }
}

export interface Rehearsal {
  /** With the columns that the events would add. */
  layout: Layout
  events: number
  /** How many of the events that are no tombstones would land. */
  landed: number
  /** Why each of the others would fail. */
  causes: NonRecoverableEventError[]
  /** Whether any is JSON that names no schema of the registry. */
  hasJsonText: boolean
}

/** Decodes events as a sink would, and drops their rows. */
export async function rehearse(rows: RowSettings, layout: Layout, slices: AsyncIterable<Slice>): Promise<Rehearsal> {
  const { resolver, takesJson, skipTombstones } = rows
  const scratch = { layout, weight: 0, weightLimit: Infinity }
  const keys =
    layout.shape.key === 'decoded' ? new BuiltInFraming(resolver.cache, 'key', undefined, takesJson) : undefined
  const tally = { events: 0, landed: 0, causes: [] as NonRecoverableEventError[], hasJsonText: false }
  const route = ({ type, fromRegistry }: WriterSchema) => {
    tally.hasJsonText ||= !!type.isJson && !fromRegistry
    return scratch
  }
  const decoder = new Decoder<Destination, never>({ values: valueFraming(rows), keys, skipTombstones, route })
  const dropRows = () => {
    decoder.release()
    scratch.layout.buffer.release()
    scratch.layout.partitioner.release()
  }

  async function causeAt(slice: Slice, at: number) {
    for (;;) {
      const stop = decoder.run(slice, at, at + 1, 0, Infinity)
      dropRows()
      if (stop.reason === 'widen') scratch.layout = stop.layout
      else if (stop.reason === 'parse') await stop.done
      else if (stop.reason === 'schema') {
        const cause = await resolver.resolve(stop.ref, slice, at, undefined)
        if (cause) return cause
      } else return stop.reason === 'failed' && !stop.records ? stop.cause : undefined
    }
  }

  for await (const slice of slices) {
    for (let at = 0; at < Math.min(slice.count, SAMPLED_EVENTS); at++) {
      const cause = await causeAt(slice, at)
      tally.events++
      if (cause) tally.causes.push(cause)
      else if (slice.spans[at * SPAN + VALUE_LENGTH] >= 0) tally.landed++
    }
  }
  return { layout: scratch.layout, ...tally }
}
