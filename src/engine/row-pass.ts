import { NonRecoverableEventError } from '../core/errors.ts'
import * as slices from '../core/slice.ts'
import type { Columns } from './columns.ts'
import type { Engine, Window } from './engine.ts'
import { allowanceLeft, beginEvent } from './limits.ts'
import type { Converter, Program } from './program.ts'
import type { RowBuffer } from './row-buffer.ts'
import { MOST_MADE, THROWN } from './wasm/codes.ts'

const { SPAN, KEY_START, KEY_LENGTH, VALUE_START, VALUE_LENGTH, HEADERS_START } = slices

/** Small enough to be still in the processor's cache when columns absorb its strings. */
const WINDOW_BYTES = 128 << 10
const LONGEST_VARINT = 5

/** The window that has this event, if it is on the stage. After a bad event, the decoder comes back for the rest. */
export function windowWith({ window }: Engine, slice: slices.Slice, index: number): Window | undefined {
  return window?.slice === slice && index >= window.first && index < window.last ? window : undefined
}

/**
 * Brings some events from `first` on to the stage, in one copy. No column may still have noted strings there. The first
 * event must be within the limit on size.
 */
export function openWindow(engine: Engine, slice: slices.Slice, first: number, withHeaders: boolean): Window {
  const { bytes, spans, count } = slice
  const from = spans[first * SPAN + (spans[first * SPAN + KEY_LENGTH] < 0 ? VALUE_START : KEY_START)]
  let last = first + 1
  for (let beyond = count; last < beyond; ) {
    const middle = (last + beyond) >> 1
    if (valueEnd(spans, middle) - from <= WINDOW_BYTES) last = middle + 1
    else beyond = middle
  }
  const to = withHeaders ? headersEnd(slice, last - 1) : valueEnd(spans, last - 1)
  const start = engine.wasm.openWindow(first, last - first, from, to - from) >>> 0
  let at = start
  const tables = [slice.offsets, slice.timestamps].map((table) => table.subarray(first, last))
  for (const part of [...tables, spans.subarray(first * SPAN, last * SPAN), bytes.subarray(from, to)])
    at = engine.put(at, part) + part.byteLength
  if (slice.offsets[last - 1] > Number.MAX_SAFE_INTEGER) throw new RangeError('an offset is above 2^53')
  engine.window = { slice, first, last, shift: at - to }
  return engine.window
}

const valueEnd = (spans: Int32Array, index: number) =>
  spans[index * SPAN + VALUE_START] + Math.max(0, spans[index * SPAN + VALUE_LENGTH])

/** Of too many headers, only their count is read. */
function headersEnd(slice: slices.Slice, index: number): number {
  const start = slice.spans[index * SPAN + HEADERS_START]
  if (start < 0) return valueEnd(slice.spans, index)
  const cursor = new slices.HeaderCursor(slice.bytes, start)
  if (cursor.left > slices.MAX_HEADERS) return start + LONGEST_VARINT
  while (cursor.next());
  return cursor.at
}

/** An encoded value or key, and the program that reads it. */
export interface Body {
  program: Program
  bytes: Uint8Array
  start: number
  end: number
}

/** An event in the open window, and the limits for the events after it that are alike. */
export interface Run {
  window: Window
  epoch: number
  first: number
  to: number
  /** Undefined for a tombstone. */
  schemaId: string | undefined
  value: Body
  /** Only if keys are decoded. */
  key: Body | undefined
  /** `ALONE`, `ANY_VALUE` or `KNOWN_ID`. */
  likeness: number
  /** Bit n is set if a header whose name has n bytes may name a schema. */
  headerLengths: number
  bytesLeft: number
  weightLeft: number
  /** Gets the index of each event that a rule skips. */
  skipped: number[]
}

export interface Failure {
  defect: number
  /** `IN_VALUE`, `IN_KEY`, `IN_HEADERS`, `IN_RULES` or `IN_DEMANDS`. */
  part: number
  step: number
  /** Where in the value's body it is, or -1; and how many bytes of its part follow. */
  place: number
  left: number
  thrown: NonRecoverableEventError | undefined
}

/** What a converter has thrown. */
let thrown: NonRecoverableEventError | undefined

/** Runs go on through the events of writers that earlier runs began with. Call this when those may no longer hold. */
export function forgetWriters(engine: Engine): void {
  engine.wasm.forgetWriters()
  engine.converters.clear()
}

function placeProgram(columns: Columns, program: Pick<Program, 'code' | 'converters'>): number {
  const address = columns.place(program.code)
  if (program.converters.length > 0) columns.engine.converters.set(address, program.converters)
  return address
}

/** Adds rows up to `next`. With a `failure`, that event has failed and left no trace. */
export function addRows(buffer: RowBuffer, run: Run) {
  const { window, first, value, key, schemaId } = run
  const { columns, rules, demands } = buffer
  const { engine } = columns
  const { wasm } = engine
  const addressOf = ({ bytes, start, end }: Body) =>
    bytes === window.slice.bytes ? start + window.shift : engine.put(wasm.make(end - start), bytes.subarray(start, end))
  engine.convert ??= converterOf(engine)
  const { topic, partition } = window.slice
  const rowWeight = value.program.weight + (key ? key.program.weight : 0) + (rules?.weight ?? 0)
  wasm.setSource(columns.address, columns.place(topic), partition, run.epoch, run.headerLengths)
  wasm.setWriter(schemaId === undefined ? 0 : columns.place(schemaId), placeProgram(columns, value.program), rowWeight)
  wasm.setChecks(rules?.checks ? columns.place(rules.checks) : 0, demands ? placeProgram(columns, demands) : 0)
  if (key) wasm.setKey(placeProgram(columns, key.program), addressOf(key), key.end - key.start)
  const to = Math.min(run.to, window.last)
  const [start, length] = [addressOf(value), value.end - value.start]
  const next = wasm.addRows(first, to, start, length, run.likeness, run.bytesLeft, run.weightLeft)

  const { results } = engine
  for (let at = 0; at < results[9]; at++) run.skipped.push(engine.bytes.readUInt32LE(results[8] + at * 4))
  buffer.rows += next - first - results[9]
  const defect = results[3]
  const failure: Failure | undefined = defect
    ? { defect, part: results[4], step: results[5], place: results[6], left: results[7], thrown }
    : undefined
  thrown = undefined
  return { next, bytes: results[0], weight: results[1], hasMadeMuch: results[2] > MOST_MADE, failure }
}

function converterOf(engine: Engine): Engine['convert'] {
  const { wasm } = engine
  let column = 0
  function add(value: string | Uint8Array): void {
    const length = Buffer.byteLength(value)
    const start = wasm.make(length) >>> 0
    if (typeof value === 'string') engine.bytes.write(value, start, length)
    else engine.put(start, value)
    wasm.addMade(column, start, length)
  }
  return (program, converter, target, at, end) => {
    const converters = engine.converters.get(program) as Converter[]
    column = target
    beginEvent(wasm.allowance())
    try {
      return converters[converter](engine.bytes.subarray(at, end), add)
    } catch (error) {
      // An exception would pass the engine by, which has rows to complete.
      if (!(error instanceof NonRecoverableEventError)) throw error
      thrown = error
      return THROWN
    } finally {
      wasm.setAllowance(allowanceLeft())
    }
  }
}
