import { messageOf, NonRecoverableEventError, SluiceError } from '../../core/errors.ts'
import { type Event, eventId, type Header } from '../../core/event.ts'
import type { ParsedEntity, PluginTools } from '../../core/parser.ts'
import { MAX_HEADERS } from '../../core/slice.ts'
import { LIMITS } from '../../engine/limits.ts'
import { type Parsed, PluginCall, type PluginSchemas } from '../../formats/plugin/plugin-call.ts'
import { keyOf } from '../../formats/schema-cache.ts'
import type { SchemaResolver } from '../../formats/schema-resolver.ts'
import { SKIPPED } from '../../formats/writer-schema.ts'
import type { Letter, StoredLetter } from '../../letters/stored-letter.ts'

/** What a transform leaves out stays as it was. An event's position cannot be changed. */
export interface MendedEvent {
  timestamp?: number | null
  key?: Uint8Array | null
  value?: Uint8Array | null
  headers?: { key: string; rawKey?: Uint8Array; value: Uint8Array | null }[]
}

/** Mends a letter's event before it is replayed. Null leaves the letter untried; a throw ends the replay. */
export type LetterTransform = (
  event: Event,
  cause: Letter['cause'],
  tools: PluginTools,
) => Transformed | null | PromiseLike<Transformed | null>

/** In place of a value's bytes it may give what a parser does. */
type Transformed = MendedEvent | (Omit<MendedEvent, 'value'> & ParsedEntity)

interface Mended {
  event: Event
  /** What stands for the event's value, if not its bytes. */
  parsed?: Parsed
}

export interface MendOptions {
  schemas: PluginSchemas
  resolver: SchemaResolver
  /** Whether the values must go through a parser plugin. */
  hasParser: boolean
}

/** Calls the transform again after each schema that its `decode` has needed. */
export async function mend(transform: LetterTransform, letter: StoredLetter, options: MendOptions) {
  const missing = new Map<string | number, NonRecoverableEventError | undefined>()
  for (;;) {
    const call = new PluginCall(options.schemas, missing)
    const mending = mendOnce(transform, letter, call, options.hasParser)
    await mending.catch(() => {})
    if (!call.wait) return mending
    const { stop, slice } = call.wait
    if (stop.reason === 'parse') await stop.done
    else missing.set(keyOf(stop.ref), await options.resolver.resolve(stop.ref, slice, 0, undefined))
  }
}

async function mendOnce(
  transform: LetterTransform,
  letter: StoredLetter,
  call: PluginCall,
  hasParser: boolean,
): Promise<Mended | null> {
  const given = letter.event()
  const { topic, partition, offset, epoch } = given
  let hasReturned = false
  try {
    const mended = await transform(given, letter.cause, call.tools)
    hasReturned = true
    if (mended === null) return null
    if (typeof mended !== 'object' || mended instanceof Uint8Array)
      throw new Error('it must return an event, as in { ...event, value }, or null to leave the letter as it is')
    if ('skip' in mended && mended.skip === true) return { event: given, parsed: { known: SKIPPED } }
    const hasSchema = 'schema' in mended || 'body' in mended
    if (hasSchema && hasParser)
      throw new Error("it must return the event's bytes as its value, with no schema: the dataset's parser reads them")
    const parsed = hasSchema ? call.read(mended as ParsedEntity) : undefined
    const { timestamp = given.timestamp, key = given.key, headers = given.headers } = mended
    const { value = given.value }: MendedEvent = parsed ? { value: parsed.body } : (mended as MendedEvent)
    if (timestamp !== null && !Number.isSafeInteger(timestamp))
      throw new Error('the timestamp must be whole milliseconds or null')
    const parts = { key: partOf(key, 'the key'), value: partOf(value, 'the value'), headers: headers.map(headerOf) }
    const moreHeaders = headers.length >= MAX_HEADERS ? given.moreHeaders : undefined
    return { event: { topic, partition, offset, epoch, timestamp, ...parts, moreHeaders }, parsed }
  } catch (error) {
    // That a value cannot be decoded, or encoded, is the letter's failure and not the transform's.
    if (error instanceof NonRecoverableEventError && (hasReturned || call.failures.includes(error)))
      return { event: given, parsed: { known: error } }
    const id = eventId({ topic, partition, offset, epoch })
    const place = hasReturned ? undefined : thrownAt(error)
    const reason = `${messageOf(error)}${place ? ` (${place})` : ''}`
    throw new SluiceError('TRANSFORM_FAILED', `the transform failed on ${id}, and no letter was changed: ${reason}`, {
      cause: error,
    })
  }
}

/** The innermost file and line of the stack that are not Node's own. */
function thrownAt(error: unknown): string | undefined {
  const frame = /^ +at (?!.*\bnode:).*[/\\]([^/\\?]+)(?:\?\w+)?:(\d+):\d+\)?$/m.exec(
    error instanceof Error && typeof error.stack === 'string' ? error.stack : '',
  )
  return frame ? `${frame[1]}:${frame[2]}` : undefined
}

function headerOf({ key, rawKey, value }: NonNullable<MendedEvent['headers']>[number]): Header {
  if (typeof key !== 'string') throw new Error("a header's key must be a string")
  return { key, rawKey: rawKey && Buffer.from(rawKey), value: bytesOf(value, "a header's value") }
}

/** A byte past the limit fails as any number would, whatever the bytes are, so they need no copy. */
const partOf = (bytes: unknown, what: string) =>
  bytes instanceof Uint8Array && bytes.length > LIMITS.eventBytes
    ? Buffer.from(bytes.buffer, bytes.byteOffset, LIMITS.eventBytes + 1)
    : bytesOf(bytes, what)

/** Copied, as the transform may use its buffer again. */
function bytesOf(bytes: unknown, what: string): Buffer | null {
  if (bytes === null) return null
  if (bytes instanceof Uint8Array) return Buffer.from(bytes)
  throw new Error(`${what} must be a Buffer or null`)
}

/** What a replay does to each event first. The last two are the decoder's own work. */
export interface Mending {
  transform?: LetterTransform
  /** Where the transform comes from, for saying that it hangs. */
  module?: string
  /** Cuts off the bytes that are left over after a value's last field. */
  trims?: boolean
  /** Reads values as JSON. */
  readsJson?: boolean
}

/** What `--transform` takes in place of a module, so that the usual remedies need no code. */
export const BUILT_IN_TRANSFORMS = {
  'builtin:trim': { trims: true },
  'builtin:json': { readsJson: true },
  'builtin:drop-key': { transform: () => ({ key: null }) },
  'builtin:drop-headers': { transform: () => ({ headers: [] }) },
} satisfies Record<string, Mending>

export type BuiltInTransform = keyof typeof BUILT_IN_TRANSFORMS
