import { NonRecoverableEventError } from '../core/errors.ts'
import type { Header } from '../core/event.ts'

// What a format provides so that its files can be ingested.

/** A file that is read from front to back. */
export interface ByteWindow {
  /** Where in the file `bytes` starts. */
  readonly position: number
  /** What has been read but not passed. Its memory is reused by the next `fill`. */
  readonly bytes: Buffer
  /** The bytes of the file from `position` on. */
  readonly left: number
  /** Makes `bytes` at least this long, or all that is left. */
  fill(length: number): Promise<void>
  /** Looks ahead without reading what lies between. */
  peek(at: number, length: number): Promise<Buffer>
  /** Passes bytes that are held, and returns them. */
  take(length: number): Buffer
}

/** Moves the window past the file's header. Throws an error that says why the file cannot be read. */
export type OpenContainer = (window: ByteWindow) => Promise<{ blocks: AsyncIterable<Block>; splitter: Splitter }>

export interface Splitter {
  split(block: Block): Promise<Records | Damage>
  /** The headers of the file's records, or of the one event that stands for a damaged block. */
  headers(damage?: Damage): Header[]
}

/** A stretch of a file. Its bytes are valid until the next one is read. */
export interface Block {
  /** Where in the file it starts. */
  position: number
  /** All of it: count, size, data and sync marker. */
  raw: Buffer
  /** The records that it declares, and their bytes before decompression. */
  count: number
  data: Buffer
  /** Why it is no block at all. */
  damage?: Damage
  /** If the file ends with no sign that its one record does: whether that looks whole. A longer file may go on with it. */
  end?: 'open' | 'cut'
}

/** A block's records: the nth lies from `bounds[n]` up to `bounds[n + 1]`. Valid until the next block is split. */
export interface Records {
  bytes: Buffer
  bounds: Int32Array
  /** Where each ends, if something lies between them. */
  ends?: Int32Array
}

// The headers of an ingested file's events. They are stored in its letters, which must make sense without the file.
export const SCHEMA_HEADER = 'flume.avro.schema.literal'
/** Its value for the lines of a JSON Lines file. */
export const JSON_LINES_SCHEMA = '{"type":"object"}'
const DAMAGE_HEADER = 'sluice.damagedBlock'

export interface Damage {
  code: 'MALFORMED_BODY' | 'LIMIT_EXCEEDED'
  message: string
}

export function damageAt(position: number, why: string, code: Damage['code'] = 'MALFORMED_BODY'): Damage {
  const state = code === 'MALFORMED_BODY' ? 'is damaged' : 'is too large'
  return { code, message: `the block at byte ${position} of the file ${state}: ${why}` }
}

export function damageHeader({ code, message }: Damage): Header {
  return { key: DAMAGE_HEADER, value: Buffer.from(`${code}: ${message}`) }
}

/** A record's writer schema as text, or the cause of a damaged block, whose bytes must never pass for a record. */
export function readFileHeaders(headers: readonly Header[]): Buffer | NonRecoverableEventError | undefined {
  const find = (name: string) => headers.findLast(({ key }) => key === name)?.value ?? undefined
  const damage = find(DAMAGE_HEADER)?.toString()
  if (damage === undefined) return find(SCHEMA_HEADER)
  const code = damage.startsWith('LIMIT_EXCEEDED') ? 'LIMIT_EXCEEDED' : 'MALFORMED_BODY'
  return new NonRecoverableEventError(code, damage.replace(`${code}: `, ''), { kind: 'unreadable-block' })
}
