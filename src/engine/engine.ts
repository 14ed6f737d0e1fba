import { randomInt } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { collectGarbage } from '../core/garbage.ts'
import { MAX_HEADERS, type Slice } from '../core/slice.ts'
import type { Exports } from './exports.ts'
import { LIMITS } from './limits.ts'
import type { Converter } from './program.ts'

/** The events of a slice that are on the stage: from `first` up to `last`. A byte's address is its place plus `shift`. */
export interface Window {
  slice: Slice
  first: number
  last: number
  shift: number
}

/** Linear memory ends at 4 GiB. Past this much, rows that come later go to another engine. */
const FULL_BYTES = 1 << 30
const INITIAL_BYTES = 16 << 20
/** An engine is replaced no more often than this. */
const LEAST_LIFE = 5000

let compiled: object | undefined
let current: Engine | undefined

/**
 * An instance of the WebAssembly module, which all of a thread's datasets share. Its memory never shrinks, so one that has
 * grown is dropped when nobody has columns in it.
 */
export class Engine {
  readonly wasm: Exports
  /** Whoever else uses the stage forgets it. */
  window: Window | undefined
  /** Those of the programs that may run, by the programs' addresses. */
  readonly converters = new Map<number, Converter[]>()
  /** What wasm/host.ts declares. The row pass provides it. */
  convert: ((program: number, converter: number, column: number, at: number, end: number) => number) | undefined
  private memory = Buffer.alloc(0)
  private reported = new Float64Array(0)
  private users = 0
  private isOld = false

  private constructor() {
    compiled ??= new WebAssembly.Module(readFileSync(createRequire(import.meta.url).resolve('#engine.wasm')))
    const host = {
      decodedBytes: LIMITS.decodedBytes,
      valueDepth: LIMITS.valueDepth,
      maxHeaders: MAX_HEADERS,
      randomWord: () => randomInt(2 ** 32),
      convert: (program: number, converter: number, column: number, at: number, end: number) =>
        this.convert?.(program >>> 0, converter, column, at >>> 0, end >>> 0),
    }
    this.wasm = new WebAssembly.Instance(compiled, { host }).exports as Exports
    setTimeout(() => {
      this.isOld = true
      this.retireIfIdle()
    }, LEAST_LIFE).unref()
  }

  /** `leave` must follow. */
  static join(engine = current?.isFull ? undefined : current): Engine {
    const joined = engine ?? new Engine()
    if (!engine) current = joined
    joined.users++
    return joined
  }

  leave(): void {
    this.users--
    this.retireIfIdle()
  }

  get isFull(): boolean {
    return this.wasm.heldBytes() > FULL_BYTES
  }

  /** All of the memory. Any call may grow it, after which earlier views are empty. */
  get bytes(): Buffer {
    if (this.memory.length === 0) this.memory = Buffer.from(this.wasm.memory.buffer)
    return this.memory
  }

  /** What the last call has reported. */
  get results(): Float64Array {
    if (this.reported.length === 0)
      this.reported = new Float64Array(this.wasm.memory.buffer, this.wasm.resultsAddress(), 16)
    return this.reported
  }

  view(address: number, length: number): Uint8Array {
    return new Uint8Array(this.bytes.buffer, address >>> 0, length)
  }

  /** The bytes whose address and length have been reported from this place on. */
  reportedBytes(at: number): Uint8Array {
    const { results } = this
    return this.view(results[at], results[at + 1])
  }

  /** Copies bytes to an address, and returns that. */
  put(address: number, bytes: ArrayBufferView): number {
    const source =
      bytes instanceof Uint8Array ? bytes : new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength)
    this.bytes.set(source, address >>> 0)
    return address >>> 0
  }

  /** Returns the address of so much room on the stage. */
  stage(length: number): number {
    this.window = undefined
    return this.wasm.restartStage(length) >>> 0
  }

  /** Lends room that is not on the stage. */
  withRoom<T>(length: number, use: (address: number) => T): T {
    const address = this.wasm.allocate(length) >>> 0
    try {
      return use(address)
    } finally {
      this.wasm.free(address, length)
    }
  }

  private retireIfIdle(): void {
    if (this.users > 0 || !this.isOld || this.bytes.length <= INITIAL_BYTES) return
    if (current === this) current = undefined
    setTimeout(collectGarbage).unref()
  }
}
