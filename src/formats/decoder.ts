import { isDeepStrictEqual } from 'node:util'
import { NO_BYTES } from '../core/bytes.ts'
import { NonRecoverableEventError } from '../core/errors.ts'
import { KEY_LENGTH, KEY_START, type Slice, SPAN, tooManyHeaders, VALUE_LENGTH } from '../core/slice.ts'
import type { Demands } from '../engine/demands.ts'
import { LIMITS } from '../engine/limits.ts'
import type { Program } from '../engine/program.ts'
import { addRows, type Body, type Failure, forgetWriters, openWindow, windowWith } from '../engine/row-pass.ts'
import type { StructType } from '../engine/types.ts'
import {
  ALONE,
  IN_DEMANDS,
  IN_KEY,
  IN_RULES,
  IN_VALUE,
  IS_COPY,
  LACKS_NANOS,
  LEFT_OVER,
  MISMATCH,
  NO_ID,
  REFUSE_KEY,
  TOO_MANY_HEADERS,
} from '../engine/wasm/codes.ts'
import { type Retyping, SPLIT_NUMBERS, WHEN_NEEDED } from '../engine/widening.ts'
import { BY_BRANCH, type ByBranch, enterBranch } from './branches.ts'
import { leftOver } from './causes.ts'
import type { EventPart, Frame } from './format.ts'
import { Layout } from './layout.ts'
import { copyCause } from './rules/renames.ts'
import { endsInTime } from './windowed-keys.ts'
import { type Framing, type FramingStop, NOTHING, SKIPPED, WriterSchema } from './writer-schema.ts'

/** Where a decoder puts rows. */
export interface Destination {
  readonly layout: Layout
  /** A rough and high count of the memory that the layout's rows take. The decoder adds to it. */
  weight: number
  /** The weight at which the decoder stops, so that the caller can see whether a row group is full. */
  readonly weightLimit: number
  /** Marks the columns of a schema that have held only nulls so far. */
  withGuesses?(schema: StructType): StructType
}

/** The event is good, but needs these columns. Some may have other types than the destination's. */
export interface WidenStop<D> {
  reason: 'widen'
  destination: D
  layout: Layout
  writer: WriterSchema
  /** If it has failed on the types that its schema asks for: why, and how far they had to change. */
  misfit?: { cause: NonRecoverableEventError; retyping: Retyping }
}

/** Why a run stopped. But for 'end' and 'full', the event at `Decoder.at` is the reason, and has left no trace. */
export type Stop<D, S> = { reason: 'end' } | { reason: 'full'; destination: D } | WidenStop<D> | FramingStop | S

export interface DecoderOptions<D, S> {
  values: Framing
  /** Only for keys that are decoded. */
  keys?: Framing
  skipTombstones: boolean
  /** The first level of retyping to try for an event that does not fit its columns. */
  leastRetyping?: Retyping
  /** Whether to try it also for a JSON value of another kind than its column. */
  retypesConflicts?: boolean
  /** The destination for events of a schema, or a reason of the caller's own to stop. */
  route(writer: WriterSchema, topic: string): D | S | FramingStop | ByBranch
}

/** What reads an event into which columns. */
interface Binding<D> {
  destination: D
  layout: Layout
  writer: WriterSchema
  /** Whether the writer is one branch of the event's schema, of which the next event may take another. */
  isBranch: boolean
  value: Program
  keyWriter: WriterSchema
  key: Program | undefined
}

/** Wider columns on which a failed event is tried again. */
interface Trial {
  number: number
  layout: Layout
  misfit?: WidenStop<unknown>['misfit']
}

/** Each adds all of an event's new fields, but keeps only one object's conflicts. */
const MOST_TRIALS = 32

const END = { reason: 'end' } as const

/**
 * Runs the row pass over a slice, for any format. It never waits: it stops, says why, and is called again.
 *
 * Events are copied to the engine's stage a window at a time. The framing names an event's writer schema, `route` the
 * destination, and the layout the program that reads it into the columns. The engine then adds that event and all that
 * follow it and are alike. A row that fails is taken back at once. Strings are only noted as places on the stage, and
 * the columns absorb them before the window moves on.
 */
export class Decoder<D extends Destination, S extends { reason: string }> {
  /** Of the last run: the first event that it did not take, the indexes of those that it skipped, and the bytes that it took. */
  at = 0
  skipped: number[] = []
  bytes = 0
  /** How many opaque values field rules have dropped in the last run. */
  opaque = 0

  /** The layouts that have been given events since the last `absorb`. */
  private readonly touched: Layout[] = []
  /** A wider layout on which an event has failed. Bad events come in runs, so it keeps its columns for the next. */
  private tried: Layout | undefined

  constructor(private readonly options: DecoderOptions<D, S>) {}

  /** Takes events from `from` up to `to`, or until they have added up to `byteLimit`. */
  run(slice: Slice, from: number, to: number, epoch: number, byteLimit: number): Stop<D, S> {
    this.begin(from)
    let stop: Stop<D, S> | undefined
    while (!stop && this.at < to && this.bytes < byteLimit) stop = this.take(slice, to, epoch, byteLimit)
    this.absorb()
    return stop ?? END
  }

  /** Takes one event, or says why not. After any number of these, `absorb` must follow. */
  runOne(slice: Slice, at: number, epoch: number): Stop<D, S> | undefined {
    this.begin(at)
    return this.take(slice, at + 1, epoch, Infinity)
  }

  private begin(at: number): void {
    this.at = at
    this.skipped = []
    this.opaque = 0
    this.bytes = 0
  }

  release(): void {
    this.tried?.buffer.release()
    this.tried = undefined
  }

  /** Takes the next event, and those after it that are alike. */
  private take(slice: Slice, to: number, epoch: number, byteLimit: number, trial?: Trial): Stop<D, S> | undefined {
    const misfit = trial?.misfit
    const { at } = this
    const oversize = tooLarge(slice, at)
    if (oversize) return oversize
    const binding = this.bind(slice, epoch, trial?.layout)
    if (!binding) return void this.skipped.push(this.at++)
    if ('reason' in binding) return binding
    const { destination, layout, writer } = binding
    if (destination.weight >= destination.weightLimit) return { reason: 'full', destination }

    // Only a good event may change the table, so it is tried out on the wider columns first.
    const isTrial = layout !== destination.layout
    if (isTrial) this.beginTrial(layout)
    const added = this.addRows(binding, slice, isTrial ? at + 1 : to, epoch, byteLimit)
    // Nor may one that is skipped, unless each that is like it would have its columns inferred anew.
    if (isTrial && !added.failure && (this.skipped.at(-1) !== at || (trial && writer.type.forEvent))) {
      if (this.skipped.at(-1) === at) this.skipped.pop()
      this.release()
      return { reason: 'widen', destination, layout, writer, misfit }
    }
    this.at = added.next
    this.bytes += added.bytes
    destination.weight += added.weight
    if (added.failure?.defect === LACKS_NANOS) {
      const wider = layout.widenedForNanos()
      this.release()
      return wider instanceof Layout
        ? { reason: 'widen', destination, layout: wider, writer, misfit }
        : { reason: 'failed', cause: Object.assign(wider, { schemaId: writer.id }) }
    }
    if (added.hasMadeMuch) this.absorb()
    // Such an event is looked at by itself. It may not even be like the run's first.
    if (!added.failure || (writer.type.forEvent && this.at > at)) return undefined
    if (added.failure.part === IN_DEMANDS) return { reason: 'failed', cause: unmetDemand(added.failure, binding) }
    const cause = this.causeOf(added.failure, binding, slice)
    const mayFit = cause.code === 'SCHEMA_MISMATCH' && (trial?.number ?? 0) < MOST_TRIALS
    try {
      const next = mayFit && this.nextTrial(binding, added.failure, cause, trial)
      return next ? this.take(slice, to, epoch, byteLimit, next) : { reason: 'failed', cause: misfit?.cause ?? cause }
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      return { reason: 'failed', cause: Object.assign(error, { schemaId: cause.schemaId }) }
    }
  }

  private beginTrial(layout: Layout): void {
    if (layout !== this.tried) this.release()
    this.tried = layout
  }

  /** For a failed event: first the columns that its own values ask for, then the least change of types not yet tried. */
  private nextTrial(
    binding: Binding<D>,
    failure: Failure,
    cause: NonRecoverableEventError,
    last?: Trial,
  ): Trial | undefined {
    const { destination, layout } = binding
    const { values, keys, leastRetyping = WHEN_NEEDED, retypesConflicts } = this.options
    const [part, writer, framing] =
      failure.part === IN_KEY
        ? (['key', binding.keyWriter, keys] as const)
        : (['value', binding.writer, values] as const)
    const own = framing && writer.type.forEvent?.(framing.frame, failure.defect, failure.left)
    const number = (last?.number ?? 0) + 1
    const inferred = own ? layout.widenedFor(own, part) : layout
    if (inferred !== layout) {
      const { tried } = this
      const isTried = tried && tried !== layout && isDeepStrictEqual(tried.buffer.schema, inferred.buffer.schema)
      return { ...last, number, layout: isTried ? tried : inferred }
    }
    if (cause.kind !== 'type-mismatch' && !(retypesConflicts && cause.kind === 'type-conflict')) return undefined
    const withGuesses = destination.withGuesses?.bind(destination)
    for (let retyping = last?.misfit?.retyping ?? leastRetyping; retyping <= SPLIT_NUMBERS; retyping++) {
      const wider = layout.retypedFor(own ? new WriterSchema(own, writer.id) : writer, part, retyping, withGuesses)
      if (wider !== layout) return { number, layout: wider, misfit: { cause: last?.misfit?.cause ?? cause, retyping } }
    }
    return undefined
  }

  /**
   * Undefined for an event that is skipped unread.
   * @param start in place of the destination's layout
   */
  private bind(slice: Slice, epoch: number, start?: Layout): Binding<D> | S | FramingStop | undefined {
    const { values, keys, route, skipTombstones } = this.options
    let writer = values.locate(slice, this.at, epoch)
    if (writer === SKIPPED || (writer === NOTHING && skipTombstones)) return undefined
    const keyWriter = keys ? keys.locate(slice, this.at, epoch) : NOTHING
    if (!(writer instanceof WriterSchema)) return writer
    if (!(keyWriter instanceof WriterSchema)) return keyWriter
    let destination = route(writer, slice.topic)
    const isBranch = destination === BY_BRANCH
    if (isBranch) {
      writer = enterBranch(writer, values.frame)
      if (!(writer instanceof WriterSchema)) return writer
      destination = route(writer, slice.topic)
    }
    if ('reason' in destination) return destination as S | FramingStop

    let layout = start ?? destination.layout
    let value = layout.compile(writer, 'value')
    let key = keys && layout.compile(keyWriter, 'key')
    while (value instanceof Layout || key instanceof Layout) {
      layout = (value instanceof Layout ? value : key) as Layout
      value = layout.compile(writer, 'value')
      key &&= layout.compile(keyWriter, 'key')
    }
    if (value instanceof NonRecoverableEventError) return { reason: 'failed', cause: value }
    if (key instanceof NonRecoverableEventError) return { reason: 'failed', cause: key }
    return { destination, layout, writer, isBranch, value, keyWriter, key }
  }

  private addRows(binding: Binding<D>, slice: Slice, to: number, epoch: number, byteLimit: number) {
    const { destination, layout, writer, value, keyWriter, key } = binding
    const { values, keys } = this.options
    const { engine } = layout.buffer.columns
    let window = windowWith(engine, slice, this.at)
    if (!window) {
      this.absorb()
      window = openWindow(engine, slice, this.at, layout.shape.headers)
    }
    if (!this.touched.includes(layout)) {
      this.touched.push(layout)
      forgetWriters(engine)
    }
    return addRows(layout.buffer, {
      window,
      epoch,
      first: this.at,
      to,
      schemaId: writer === NOTHING ? undefined : writer.id,
      value: bodyOf(value, values.frame, writer),
      key: keys && key && bodyOf(key, keys.frame, keyWriter),
      likeness: this.likeness(binding, slice),
      headerLengths: (values.headerLengths ?? 0) | (keys?.headerLengths ?? 0),
      bytesLeft: byteLimit - this.bytes,
      weightLeft: destination.weightLimit - destination.weight,
      skipped: this.skipped,
    })
  }

  /** How the engine can tell the events that may join the run. */
  private likeness({ writer, keyWriter, isBranch }: Binding<D>, slice: Slice): number {
    const { values, keys } = this.options
    if (writer === NOTHING || isBranch) return ALONE
    // It compares only the bytes around a key's body, which must be the slice's own.
    const isKeyPlain = keyWriter !== NOTHING && keys?.frame.bytes === slice.bytes
    if (keys && (!isKeyPlain || [ALONE, NO_ID].includes(keys.likeness?.(slice) ?? ALONE))) return ALONE
    return values.likeness?.(slice) ?? ALONE
  }

  absorb(): void {
    for (const { buffer, partitioner } of this.touched) {
      this.opaque += buffer.absorb()
      partitioner.route()
    }
    for (let layout = this.touched.pop(); layout; layout = this.touched.pop()) layout.buffer.freeMade()
  }

  private causeOf(failure: Failure, { layout, writer, value, keyWriter, key }: Binding<D>, slice: Slice) {
    const { defect, part, place, thrown } = failure
    // The events of a run all have a prefix of one length.
    const { frame } = this.options.values
    const byte = part !== IN_VALUE || frame.origin < 0 || place < 0 ? undefined : frame.start - frame.origin + place
    if (thrown) return Object.assign(thrown.movedBy(byte), { schemaId: (part === IN_KEY ? keyWriter : writer).id })
    if (part === IN_VALUE) return programCause(failure, value, writer, frame, 'value', byte)
    if (part === IN_RULES) {
      const copy = defect === MISMATCH && layout.copies.find(({ leaf }) => leaf === failure.step - IS_COPY)
      if (copy) return Object.assign(copyCause(copy), { schemaId: writer.id })
      const [{ type, id }, refused] =
        failure.step === REFUSE_KEY ? ([keyWriter, 'key'] as const) : ([writer, 'value'] as const)
      const unfit = defect === MISMATCH && layout.ruling?.causeFor(type, refused)
      return unfit ? Object.assign(unfit, { schemaId: id }) : tooManyHashes(writer)
    }
    const { keys } = this.options
    if (part === IN_KEY)
      return key && keys ? programCause(failure, key, keyWriter, keys.frame, 'key') : keyNotText(slice, this.at)
    return (defect === TOO_MANY_HEADERS && tooManyHeaders(slice, this.at)) || notText("a header's name", '_headers')
  }
}

// A null has no bytes, and leaves the frame where the last event had it.
const bodyOf = (program: Program, { bytes, start, end }: Frame, writer: WriterSchema): Body =>
  writer === NOTHING ? { program, bytes: NO_BYTES, start: 0, end: 0 } : { program, bytes, start, end }

function unmetDemand({ step }: Failure, { layout, writer }: Binding<unknown>) {
  const { code, message, ...details } = (layout.buffer.demands as Demands).explain(step)
  return new NonRecoverableEventError(code, message, {
    ...details,
    schemaId: writer === NOTHING ? undefined : writer.id,
  })
}

const tooManyHashes = ({ id }: WriterSchema) =>
  new NonRecoverableEventError(
    'LIMIT_EXCEEDED',
    `the event's hashes could take more than ${LIMITS.decodedBytes >> 20} MiB`,
    { schemaId: id },
  )

const notText = (what: string, path: string) =>
  new NonRecoverableEventError('MALFORMED_BODY', `${what} is not valid UTF-8`, { path })

function keyNotText({ bytes, spans }: Slice, index: number) {
  const start = spans[index * SPAN + KEY_START]
  const isWindowed = endsInTime(bytes, start, start + spans[index * SPAN + KEY_LENGTH])
  return notText(isWindowed ? "the key, which ends in a time as ksqlDB's windowed keys do," : 'the key', '_key')
}

function programCause(
  { defect, step, left }: Failure,
  program: Program,
  { id, type }: WriterSchema,
  { bytes, end }: Frame,
  part: EventPart,
  byte?: number,
) {
  if (defect !== LEFT_OVER) {
    const { code, kind, message, path } = program.explain(
      defect,
      step,
      type.forEvent ? bytes.subarray(end - left, end) : NO_BYTES,
    )
    return new NonRecoverableEventError(code, message, { kind, schemaId: id, path, byte })
  }
  return leftOver(left, part, { schemaId: id, path: part === 'key' ? '_key' : undefined, byte })
}

function tooLarge({ spans }: Slice, index: number): FramingStop | undefined {
  const isValue = spans[index * SPAN + VALUE_LENGTH] > LIMITS.eventBytes
  if (!isValue && spans[index * SPAN + KEY_LENGTH] <= LIMITS.eventBytes) return undefined
  const message = `the ${isValue ? 'value' : 'key'} is larger than ${LIMITS.eventBytes >> 20} MiB`
  return { reason: 'failed', cause: new NonRecoverableEventError('LIMIT_EXCEEDED', message) }
}
