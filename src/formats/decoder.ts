import { NonRecoverableEventError } from '../core/errors.ts'
import { KEY_LENGTH, type Slice, SPAN, VALUE_LENGTH, VALUE_START } from '../core/slice.ts'
import { beginEvent, charged, LIMITS } from '../engine/limits.ts'
import { stage } from '../engine/stage.ts'
import { isWindowSpent, openWindow, place, windowShift } from '../engine/window.ts'
import type { EventPart, Frame, Program } from './format.ts'
import { Layout } from './layout.ts'
import { type Framing, type FramingStop, NOTHING, WriterSchema } from './writer-schema.ts'

/** Where a decoder puts rows. */
export interface Destination {
  readonly layout: Layout
  /** A rough and high count of the memory that the layout's rows take. The decoder adds to it. */
  weight: number
  /** The weight at which the decoder stops, so that the caller can see whether a row group is full. */
  readonly weightLimit: number
}

/** Why a run stopped. But for 'end' and 'full', the event at `Decoder.at` is the reason, and has left no trace. */
export type Stop<D, S> =
  | { reason: 'end' }
  | { reason: 'full'; destination: D }
  /** The event is good, but needs these columns. */
  | { reason: 'widen'; destination: D; layout: Layout; writer: WriterSchema }
  | FramingStop
  | S

interface DecoderOptions<D, S> {
  values: Framing
  /** Only for keys that are decoded. */
  keys?: Framing
  skipTombstones: boolean
  /** The destination for events of a schema, or a reason of the caller's own to stop. */
  route(writer: WriterSchema, topic: string): D | S | FramingStop
}

const END = { reason: 'end' } as const
/** Taking a window back is costly, so after text that was not UTF-8, so many events have theirs checked one by one. */
const WARY_EVENTS = 1 << 14
/** Looking ahead for events that are alike is in vain past one that fails. */
const LONGEST_RUN = 32

/**
 * Runs the row pass over a slice, for any format. It never waits: it stops, says why, and is called again.
 *
 * Events are copied to the stage a window at a time. For each, the framing names the writer schema, `route` the
 * destination, and the layout the program that reads it into the columns. A row that fails is taken back at once.
 * Strings are only noted as places on the stage, and are checked for UTF-8 in bulk when the window closes. If that check
 * fails, all of the window's rows are taken back and read again warily, each string checked alone, to find the event.
 */
export class Decoder<D extends Destination, S extends { reason: string }> {
  /** Of the last run: the first event that it did not take, the tombstones that it skipped, and the bytes that it took. */
  at = 0
  skipped = 0
  bytes = 0

  private waryEvents = 0
  /** The layouts that may have rows from the open window. */
  private readonly touched = [] as Layout[]
  // What the events now being read are bound to. Null before the first.
  private writer: WriterSchema | null = null
  private keyWriter = NOTHING
  private destination!: D
  private layout!: Layout
  private value!: Program
  private key: Program | null = null

  constructor(private readonly options: DecoderOptions<D, S>) {}

  /** Takes events from `from` up to `to`, or until they have added up to `byteLimit`. */
  run(slice: Slice, from: number, to: number, epoch: number, byteLimit: number): Stop<D, S> {
    // An index that came as a double would make V8 store every count that derives from it as one.
    const end = to | 0
    this.at = from | 0
    this.skipped = 0
    this.bytes = 0
    while (this.at < end && this.bytes < byteLimit) {
      const { at, skipped, bytes } = this
      const oversize = tooLarge(slice, at)
      if (oversize) return oversize
      const stop = this.takeRows(slice, Math.min(end, openWindow(slice, at)), epoch, byteLimit)
      if (this.closeWindow(slice, epoch)) {
        this.waryEvents = Math.max(0, this.waryEvents - (this.at - at))
        // Bad events come in runs, and one that is read warily need not be read again for its first defect.
        if (stop?.reason === 'failed' && this.at === from) this.waryEvents ||= 1
        if (stop) return stop
      } else {
        if (this.waryEvents > 0) throw new Error('the decoder made text that is not UTF-8')
        Object.assign(this, { at, skipped, bytes })
        this.waryEvents = WARY_EVENTS
      }
    }
    return END
  }

  private takeRows(slice: Slice, to: number, epoch: number, byteLimit: number): Stop<D, S> | undefined {
    const { values, keys, skipTombstones } = this.options
    this.writer = null
    while (this.at < to && this.bytes < byteLimit && !isWindowSpent()) {
      const { at } = this
      if (skipTombstones && slice.spans[at * SPAN + VALUE_LENGTH] < 0) {
        this.skipped++
        this.at++
        continue
      }
      const writer = values.locate(slice, at, epoch)
      const keyWriter = keys ? keys.locate(slice, at, epoch) : NOTHING
      const unbound = (writer !== this.writer || keyWriter !== this.keyWriter) && this.bind(writer, keyWriter, slice)
      if (unbound) return unbound
      const { destination, layout } = this
      if (destination.weight >= destination.weightLimit) return { reason: 'full', destination }
      if (layout !== destination.layout) {
        // Only a good event may change the table, so it is tried out on the wider columns first.
        const cause = this.tryOut(slice)
        return cause
          ? { reason: 'failed', cause }
          : { reason: 'widen', destination, layout, writer: writer as WriterSchema }
      }

      stage.checksEachText = this.waryEvents > 0 || values.isForwardOnly === true
      const alike =
        keys || writer === NOTHING || !values.alikeUntil
          ? at + 1
          : values.alikeUntil(slice, at, Math.min(to, at + LONGEST_RUN))
      const cause = this.addRows(slice, alike, byteLimit)
      layout.added.noteRows(at, this.at)
      // A letter names the event's first defect, which may be in text that was passed over.
      if (cause)
        return { reason: 'failed', cause: stage.checksEachText ? cause : (this.firstCause(slice, epoch) ?? cause) }
    }
    return undefined
  }

  /** Adds the located event, and those after it that are alike, until one fails or a limit is reached. */
  private addRows(slice: Slice, to: number, byteLimit: number): NonRecoverableEventError | undefined {
    const { destination, value, key } = this
    const { buffer, added } = this.layout
    const { spans } = slice
    const { frame } = this.options.values
    const writer = this.writer as WriterSchema
    const rowWeight = value.weight + (key ? key.weight : 0)
    const prefix = frame.start - frame.origin
    const bytesLeft = byteLimit - this.bytes
    const weightLeft = destination.weightLimit - destination.weight
    let index = this.at
    let bytes = 0
    let weight = 0
    let cause: NonRecoverableEventError | undefined
    try {
      let start = placeOf(frame, writer)
      let end = start + lengthOf(frame, writer)
      for (;;) {
        const row = buffer.beginRow()
        beginEvent()
        const reached = value.run(start, end, row, 0)
        if (reached !== end)
          cause = causeOf(value, writer, 'value', reached, end, frame.origin < 0 ? undefined : start - prefix)
        else cause = (key ? this.readKey(key, row) : undefined) ?? added.addKeyAndHeaders(slice, index, row)
        if (cause) break
        buffer.endRow()
        const size = Math.max(spans[index * SPAN + VALUE_LENGTH], 0) + Math.max(spans[index * SPAN + KEY_LENGTH], 0)
        bytes += size
        weight += size + rowWeight + charged()
        if (++index === to || bytes >= bytesLeft || weight >= weightLeft) break
        start = spans[index * SPAN + VALUE_START] + windowShift() + prefix
        end = start + spans[index * SPAN + VALUE_LENGTH] - prefix
      }
    } catch (error) {
      // The rare causes, such as a full stage.
      if (!(error instanceof NonRecoverableEventError)) throw error
      error.schemaId = writer.id
      cause = error
    }
    if (cause) buffer.rewind()
    this.at = index
    this.bytes += bytes
    destination.weight += weight
    return cause
  }

  private readKey(program: Program, row: number): NonRecoverableEventError | undefined {
    const { frame } = this.options.keys as Framing
    const start = placeOf(frame, this.keyWriter)
    const end = start + lengthOf(frame, this.keyWriter)
    const reached = program.run(start, end, row, 0)
    return reached === end ? undefined : causeOf(program, this.keyWriter, 'key', reached, end, undefined)
  }

  private firstCause(slice: Slice, epoch: number): NonRecoverableEventError | undefined {
    this.options.values.locate(slice, this.at, epoch)
    return this.tryOut(slice)
  }

  /** Reads the located event with every check, and leaves no trace of it. */
  private tryOut(slice: Slice): NonRecoverableEventError | undefined {
    const { at, bytes, destination } = this
    const { weight } = destination
    stage.checksEachText = true
    const cause = this.addRows(slice, at + 1, Infinity)
    const { buffer } = this.layout
    if (!cause) buffer.truncate(buffer.rows - 1)
    this.at = at
    this.bytes = bytes
    destination.weight = weight
    return cause
  }

  /** Completes the window's rows; or, if any has text that is not UTF-8, takes them all back and returns false. */
  private closeWindow(slice: Slice, epoch: number): boolean {
    let allText = true
    for (const { buffer, added } of this.touched) if (added.rows > 0) allText = buffer.absorb() && allText
    for (let layout = this.touched.pop(); layout; layout = this.touched.pop()) {
      const { buffer, added, partitioner } = layout
      const first = buffer.rows - added.rows
      if (!allText) buffer.truncate(first)
      else if (added.rows > 0) {
        added.fillRun(slice, epoch)
        partitioner.route(buffer, first)
      }
      added.endRun()
    }
    return allText
  }

  private bind(writer: WriterSchema | FramingStop, keyWriter: WriterSchema | FramingStop, slice: Slice) {
    if (!(writer instanceof WriterSchema)) return writer
    if (!(keyWriter instanceof WriterSchema)) return keyWriter
    const destination = this.options.route(writer, slice.topic)
    if ('reason' in destination) return destination

    let layout = destination.layout
    let value = layout.compile(writer, 'value')
    let key = this.options.keys ? layout.compile(keyWriter, 'key') : null
    while (value instanceof Layout || key instanceof Layout) {
      layout = (value instanceof Layout ? value : key) as Layout
      value = layout.compile(writer, 'value')
      key &&= layout.compile(keyWriter, 'key')
    }
    if (value instanceof NonRecoverableEventError) return { reason: 'failed', cause: value } as const
    if (key instanceof NonRecoverableEventError) return { reason: 'failed', cause: key } as const

    if (!layout.added.isInRun) this.touched.push(layout)
    layout.added.noteSource(slice.topic, writer === NOTHING ? null : writer.stagedId)
    this.writer = writer
    this.keyWriter = keyWriter
    this.destination = destination
    this.layout = layout
    this.value = value
    this.key = key
    return undefined
  }
}

// A null has no bytes, and leaves the frame where the last event had it.
const lengthOf = (frame: Frame, writer: WriterSchema) => (writer === NOTHING ? 0 : frame.end - frame.start)
const placeOf = (frame: Frame, writer: WriterSchema) =>
  writer === NOTHING ? 0 : place(frame.bytes, frame.start, frame.end - frame.start)

/** Why a program did not reach `end`. `origin` is where the event's value starts on the stage, if that was read. */
function causeOf(
  program: Program,
  writer: WriterSchema,
  part: EventPart,
  reached: number,
  end: number,
  origin?: number,
) {
  if (reached < 0) return program.cause(writer.id, origin, end)
  const left = end - reached
  const byte = origin === undefined ? undefined : reached - origin
  return new NonRecoverableEventError(
    'MALFORMED_BODY',
    `${left} ${left === 1 ? 'byte is' : 'bytes are'} left over after the ${part}'s last field, so it may have been written with another schema`,
    { kind: 'bytes-left-over', schemaId: writer.id, path: part === 'key' ? '_key' : undefined, byte },
  )
}

function tooLarge({ spans }: Slice, index: number): FramingStop | undefined {
  const isValue = spans[index * SPAN + VALUE_LENGTH] > LIMITS.eventBytes
  if (!isValue && spans[index * SPAN + KEY_LENGTH] <= LIMITS.eventBytes) return undefined
  const message = `the ${isValue ? 'value' : 'key'} is larger than ${LIMITS.eventBytes >> 20} MiB`
  return { reason: 'failed', cause: new NonRecoverableEventError('LIMIT_EXCEEDED', message) }
}
