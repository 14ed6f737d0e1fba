import { NonRecoverableEventError } from '../core/errors.ts'
import type { Slice } from '../core/slice.ts'
import { retype, WHEN_NEEDED } from '../engine/widening.ts'
import { Decoder, type DecoderOptions, type Destination, type WidenStop } from './decoder.ts'
import type { Layout } from './layout.ts'

const MOST_EVENTS = 5000
const MOST_WEIGHT = 4 << 20
/** A column that becomes a struct brings fields, which need a vote of their own. */
const MOST_VOTES = 3
const OTHER_WRITER = { reason: 'other-writer' } as const

export type Framings = Pick<DecoderOptions<Destination, never>, 'values' | 'keys' | 'skipTombstones'>

/**
 * For an event that has brought its own columns: those that the next good events will ask for too. They are tried out, and
 * their rows dropped. Else each key that is first null, or first a whole number, would cost a rewrite of the table, and
 * one stray value would decide its column's kind.
 */
export function lookAhead(stop: WidenStop<Destination>, framings: Framings, slice: Slice, from: number, epoch: number) {
  const { writer, layout: first, destination } = stop
  // A misfit's change may be refused, again and again. A parser plugin would be called for each event twice.
  if (!writer.type.forEvent || stop.misfit || !framings.values.likeness) return first
  const scratch = { layout: first, weight: 0, weightLimit: MOST_WEIGHT }
  const decoder = new Decoder<Destination, typeof OTHER_WRITER>({
    ...framings,
    route: (each) => (each === writer ? scratch : OTHER_WRITER),
  })
  const retypesOf = (layout: Layout) => retype(destination.layout.schema, layout.schema).retypes.length
  /** For each event that has failed, whether on a conflict. */
  const failed = new Map<number, boolean>()
  let end = Math.min(slice.count, from + MOST_EVENTS)
  let hasChangedKind = false

  function adopt(layout: Layout): void {
    decoder.release()
    scratch.layout.buffer.release()
    scratch.layout.partitioner.release()
    scratch.layout = layout
    scratch.weight = 0
  }

  /** The table's own columns are retyped early only in a rewrite that is due anyway, and only if they are guesses. */
  const isFree = ({ layout, misfit }: WidenStop<Destination>) =>
    (misfit?.retyping ?? 0) <= WHEN_NEEDED &&
    (retypesOf(layout) === retypesOf(scratch.layout) || (!misfit && retypesOf(first) > 0))

  function tryEvents(): void {
    failed.clear()
    for (let at = from; at < end; at = decoder.at + Number(failed.has(decoder.at))) {
      const next = decoder.run(slice, at, end, epoch, Infinity)
      if (next.reason === 'failed') failed.set(decoder.at, next.cause.kind === 'type-conflict')
      else if (next.reason === 'widen' && isFree(next)) {
        hasChangedKind ||= !!next.misfit
        adopt(next.layout)
      } else end = decoder.at
    }
  }

  /** Undefined if no new column has the kind of a minority. */
  function byMajority(): Layout | undefined {
    const { layout } = scratch
    if (!layout.shape.json?.keepsConflicts && ![...failed.values()].includes(true)) return undefined
    const events: Uint8Array[] = []
    for (let at = from; at < end; at++) {
      if (failed.get(at) === false || framings.values.locate(slice, at, epoch) !== writer) continue
      const { frame } = framings.values
      events.push(frame.bytes.subarray(frame.start, frame.end))
    }
    const type = writer.type.forMajority?.(events, destination.layout.buffer.schema)
    try {
      const voted = type && layout.widenedFor(type, 'value')
      return voted === layout ? undefined : voted
    } catch (error) {
      if (error instanceof NonRecoverableEventError) return undefined
      throw error
    }
  }

  tryEvents()
  for (let votes = 0; votes < MOST_VOTES; votes++) {
    const voted = byMajority()
    if (!voted) break
    adopt(voted)
    tryEvents()
  }
  // A double does not hold every long that came before it.
  for (let at = from; hasChangedKind && at < end; at = decoder.at + 1) {
    adopt(scratch.layout)
    const { reason } = decoder.run(slice, at, end, epoch, Infinity)
    if (reason === 'end' || failed.has(decoder.at)) continue
    if (reason === 'full') decoder.at--
    else {
      adopt(first)
      break
    }
  }
  adopt(scratch.layout)
  return scratch.layout
}
