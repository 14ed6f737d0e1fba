import { NO_BYTES } from '../core/bytes.ts'
import { NonRecoverableEventError } from '../core/errors.ts'
import { type Slice, SPAN, VALUE_LENGTH } from '../core/slice.ts'
import { LIMITS } from '../engine/limits.ts'
import type { StructType } from '../engine/types.ts'
import { KEEP_TYPES } from '../engine/widening.ts'
import { Decoder, type DecoderOptions, type Destination, type Stop, type WidenStop } from './decoder.ts'
import { Frame } from './format.ts'
import type { Layout } from './layout.ts'
import { type FramingStop, located, NOTHING, type Records } from './writer-schema.ts'

/** The weight at which a rehearsal's rows are thrown away. */
const MOST_REHEARSED = 4 << 20

/** Takes the rows that are meant for a destination, and is never full. */
class StandIn<D extends Destination> implements Destination {
  hasRows = false
  weight = 0
  readonly weightLimit = Infinity
  /** Of the stops that have widened its layout, the one that went furthest. */
  widening: WidenStop<StandIn<D>> | undefined

  constructor(
    readonly real: D,
    public layout: Layout,
  ) {}

  withGuesses(schema: StructType): StructType {
    return this.real.withGuesses?.(schema) ?? schema
  }
}

const retypingOf = (stop: WidenStop<unknown> | undefined) => stop?.misfit?.retyping ?? KEEP_TYPES

interface Piece {
  bytes: Uint8Array
  start: number
  end: number
}

/**
 * Decodes an event whose value holds any number of records into a row for each, or into none.
 *
 * The engine can take back only its last row. So the records are first rehearsed in columns of their own, which finds a
 * bad one, the columns that they need, and how many a rule skips. Only then are they decoded for good. Each row gets its
 * number and the event's count of rows, by which an audit tells them from doubles, and misses any one of them.
 */
export class RecordDecoder<D extends Destination, S extends { reason: string }> {
  /** Of the last run, as in `Decoder`. An event that makes no row counts as skipped. */
  at = 0
  skipped: number[] = []
  bytes = 0
  opaque = 0

  private readonly decoder: Decoder<StandIn<D>, S>
  private readonly frame = new Frame()
  private readonly standIns = new Map<D, StandIn<D>>()
  private writer = NOTHING
  private piece: Piece | undefined
  /** How many rows the event makes, and which of them is next. The count is undefined in a rehearsal. */
  private count: number | undefined
  private index = 0
  /** The records that the rehearsal has made rows of. */
  private kept: Piece[] = []
  /** Where the last record went, and what that weighed before. */
  private routed: StandIn<D> | undefined
  private weightBefore = 0

  constructor(options: Omit<DecoderOptions<D, S>, 'values'>) {
    const { frame } = this
    this.decoder = new Decoder<StandIn<D>, S>({
      ...options,
      values: {
        frame,
        locate: () => {
          const { bytes, start, end } = this.piece as Piece
          frame.point(bytes, start, end, -1)
          return this.writer
        },
      },
      route: (writer, topic) => {
        const destination = options.route(writer, topic)
        return 'reason' in destination ? (destination as S) : this.standInFor(destination as D)
      },
    })
  }

  /** Takes the event at `at`, or says why not. */
  run(slice: Slice, at: number, epoch: number, records: Records): Stop<D, S> {
    Object.assign(this, { at, skipped: [], bytes: 0, opaque: 0, writer: records.writer })
    const pieces = split(records)
    if (!Array.isArray(pieces)) return pieces
    try {
      const stop = this.rehearse(slice, epoch, pieces)
      if (stop) return stop
      if (this.kept.length === 0) this.skipped = [at]
      const full = this.land(slice, epoch)
      this.at++
      return full ? { reason: 'full', destination: full } : { reason: 'end' }
    } finally {
      this.standIns.clear()
      this.kept = []
      this.piece = this.routed = undefined
      this.frame.point(NO_BYTES, 0, 0, -1)
    }
  }

  private rehearse(slice: Slice, epoch: number, pieces: Piece[]): Stop<D, S> | undefined {
    this.count = undefined
    let [weight, held] = [0, 0]
    try {
      for (let index = 0; index < pieces.length; ) {
        const { stop, gained } = this.take(slice, epoch, pieces[index])
        if (stop?.reason === 'widen' && 'destination' in stop) {
          this.dropRehearsed()
          stop.destination.layout = stop.layout
          if (retypingOf(stop) >= retypingOf(stop.destination.widening)) stop.destination.widening = stop
          continue
        }
        if (stop) return 'cause' in stop ? inRecord(stop.cause, index, pieces.length) : (stop as Stop<D, S>)
        if (this.decoder.skipped.length === 0) this.kept.push(pieces[index])
        index++
        weight += gained
        held += gained
        if (weight > LIMITS.decodedBytes) return tooHeavy()
        if (held < MOST_REHEARSED) continue
        this.dropRehearsed()
        held = 0
      }
    } finally {
      this.dropRehearsed()
      this.decoder.release()
    }
    return this.neededWidening()
  }

  private neededWidening(): Stop<D, S> | undefined {
    for (const { real: destination, layout: rehearsed, widening, hasRows } of this.standIns.values()) {
      if (!hasRows) continue
      const layout = rehearsed.withRowNumbers()
      if (layout instanceof NonRecoverableEventError) return located(layout) as FramingStop
      if (layout !== destination.layout.twin)
        return { writer: this.writer, ...widening, reason: 'widen', destination, layout }
    }
    return undefined
  }

  /** Returns a destination that is now full, if there is one. */
  private land(slice: Slice, epoch: number): D | undefined {
    this.standIns.clear()
    this.count = this.kept.length
    for (const [index, piece] of this.kept.entries()) {
      this.index = index
      const { stop } = this.take(slice, epoch, piece)
      if (stop) throw new Error(`a record has met "${stop.reason}", which it did not in its rehearsal`)
      this.opaque += this.decoder.opaque
      this.bytes += piece.end - piece.start
    }
    this.decoder.opaque = 0
    this.decoder.absorb()
    this.opaque += this.decoder.opaque
    for (const { real, weight } of this.standIns.values()) real.weight += weight
    return [...this.standIns.keys()].find(({ weight, weightLimit }) => weight >= weightLimit)
  }

  private take(slice: Slice, epoch: number, piece: Piece) {
    const { decoder, at } = this
    this.piece = piece
    const stop = decoder.runOne(slice, at, epoch)
    if (stop) return { stop, gained: 0 }
    const standIn = this.routed as StandIn<D>
    // The engine weighs a row by its event's value, of which a record is only a part.
    standIn.weight += piece.end - piece.start - slice.spans[at * SPAN + VALUE_LENGTH]
    standIn.hasRows ||= decoder.skipped.length === 0
    return { stop, gained: standIn.weight - this.weightBefore }
  }

  /** Is called once for each record, just before its row is made. */
  private standInFor(real: D): StandIn<D> {
    const { count } = this
    const standIn = this.standIns.get(real) ?? new StandIn(real, count === undefined ? real.layout.twin : real.layout)
    this.standIns.set(real, standIn)
    this.routed = standIn
    this.weightBefore = standIn.weight
    if (count !== undefined) real.layout.buffer.numberNextRow(this.index, count)
    return standIn
  }

  private dropRehearsed(): void {
    this.decoder.absorb()
    for (const { layout } of this.standIns.values()) {
      layout.buffer.release()
      layout.partitioner.release()
    }
  }
}

/** Unless a block's records fill it exactly, no boundary in it can be trusted. */
function split({ writer: { type, id }, blocks }: Records): Piece[] | FramingStop {
  const pieces: Piece[] = []
  for (const { bytes, count } of blocks) {
    const ends = type.findEnds?.(bytes, count)
    if (!ends) {
      const message = `the value is a container file with a block whose bytes are not the ${count} records that it declares`
      const details = { kind: 'invalid-encoding', schemaId: id } as const
      return { reason: 'failed', cause: new NonRecoverableEventError('MALFORMED_BODY', message, details) }
    }
    for (const [index, end] of ends.entries()) pieces.push({ bytes, start: index > 0 ? ends[index - 1] : 0, end })
  }
  return pieces
}

function inRecord(cause: NonRecoverableEventError, index: number, count: number): FramingStop {
  const message = `${cause.message}, in record ${index + 1} of ${count}`
  return { reason: 'failed', cause: new NonRecoverableEventError(cause.code, message, cause) }
}

function tooHeavy(): FramingStop {
  const message = `the value's records would take more than ${LIMITS.decodedBytes >> 20} MiB once decoded`
  return { reason: 'failed', cause: new NonRecoverableEventError('LIMIT_EXCEEDED', message) }
}
