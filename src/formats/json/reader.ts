import { isUtf8 } from 'node:buffer'
import { jsonOf } from '../../core/json.ts'
import { LIMITS } from '../../engine/limits.ts'

export type JsonKind = 'object' | 'array' | 'string' | 'number' | 'boolean' | 'null'

const byte = (character: string) => character.charCodeAt(0)
const [QUOTE, BACKSLASH, COMMA, COLON, CLOSE_OBJECT, CLOSE_ARRAY] = [...'"\\,:}]'].map(byte)
const byFirstByte = <Value>(entries: [characters: string, value: Value][]) =>
  new Map(entries.flatMap(([characters, value]) => [...characters].map((each) => [byte(each), value] as const)))

const KINDS = byFirstByte<JsonKind>([
  ['{', 'object'],
  ['[', 'array'],
  ['"', 'string'],
  ['-0123456789', 'number'],
  ['tf', 'boolean'],
  ['n', 'null'],
])
const ENDS_LITERAL = byFirstByte([[' \t\r\n,]}', true]])
const LITERAL = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$/

export const isSpace = (byte: number) => byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09

/** Where the text starts, after any byte order mark. */
export const afterMark = (bytes: Uint8Array, at: number) =>
  bytes[at] === 0xef && bytes[at + 1] === 0xbb && bytes[at + 2] === 0xbf ? at + 3 : at

/** Thrown to end a walk. */
const STOP = Symbol('stop')

/**
 * Walks one event's JSON without making its values, for what is done too seldom to be in the engine: inferring columns,
 * showing a letter, finding an envelope's parts. It stops at a defect, which the engine then explains.
 */
export class JsonReader {
  at: number
  private readonly bytes: Buffer
  private depth = 0

  constructor(bytes: Uint8Array, start: number, end: number) {
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, end)
    this.at = afterMark(this.bytes, start)
  }

  /** Returns whether the walk came to its end. */
  attempt(walk: () => void): boolean {
    try {
      walk()
      return true
    } catch (error) {
      if (error === STOP) return false
      throw error
    }
  }

  stop(): never {
    throw STOP
  }

  get isAtEnd(): boolean {
    return this.peek() === undefined
  }

  get isAtComma(): boolean {
    return this.peek() === COMMA
  }

  /** Moves to the next value. */
  kind(): JsonKind {
    return KINDS.get(this.peek()) ?? this.stop()
  }

  /** `visit` must read the member's value. */
  members(visit: (key: string) => void): void {
    this.list(CLOSE_OBJECT, () => {
      const key = this.string()
      this.pass(COLON)
      visit(key)
    })
  }

  items(visit: () => void): void {
    this.list(CLOSE_ARRAY, visit)
  }

  string(): string {
    if (this.peek() !== QUOTE) this.stop()
    const start = this.at
    this.passString()
    const written = this.bytes.subarray(start, this.at)
    const text = isUtf8(written) && (jsonOf(written) as string | undefined)
    return typeof text === 'string' && text.isWellFormed() ? text : this.stop()
  }

  /** A number, a boolean or null, as it is written. */
  literal(): string {
    const start = this.at
    this.passLiteral()
    const text = this.bytes.toString('latin1', start, this.at)
    return LITERAL.test(text) ? text : this.stop()
  }

  /** Checks only the punctuation. */
  skip(): void {
    const kind = this.kind()
    if (kind === 'string') this.passString()
    else if (kind === 'array') this.items(this.skipItem)
    else if (kind === 'object') this.list(CLOSE_OBJECT, this.skipMember)
    else this.passLiteral()
  }

  private readonly skipItem = () => this.skip()

  private readonly skipMember = () => {
    this.skip()
    this.pass(COLON)
    this.skip()
  }

  private list(close: number, visit: () => void): void {
    if (++this.depth > LIMITS.valueDepth) this.stop()
    this.at++
    for (let isFirst = true; this.peek() !== close; isFirst = false) {
      if (!isFirst) this.pass(COMMA)
      visit()
    }
    this.at++
    this.depth--
  }

  private peek(): number {
    while (isSpace(this.bytes[this.at])) this.at++
    return this.bytes[this.at]
  }

  private pass(wanted: number): void {
    if (this.peek() !== wanted) this.stop()
    this.at++
  }

  private passString(): void {
    const { bytes } = this
    let at = this.at + 1
    while (at < bytes.length && bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1
    if (at >= bytes.length) this.stop()
    this.at = at + 1
  }

  private passLiteral(): void {
    while (this.at < this.bytes.length && !ENDS_LITERAL.has(this.bytes[this.at])) this.at++
  }
}

/** Of the value at the start of these bytes. */
export const kindAt = (bytes: Uint8Array) => KINDS.get(bytes[0])
