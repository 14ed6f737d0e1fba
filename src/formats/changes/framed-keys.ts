import { equalsAt } from '../../core/bytes.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { KEY_LENGTH, KEY_START, type Slice, SPAN } from '../../core/slice.ts'
import { BuiltInFraming } from '../framing.ts'
import type { RowShape } from '../layout.ts'
import type { SchemaResolver } from '../schema-resolver.ts'
import { WriterSchema } from '../writer-schema.ts'
import { takesBareKeys } from './change-shape.ts'

const CONNECT_ENVELOPE = Buffer.from('{"schema":{')
const SHORTEST_PREFIX = 5
const LONG_BYTES = 8
/** How many slices pass before keys that only looked framed are looked at again. */
const SLICES_BETWEEN = 1000

/** Whether a current table tells keys apart, or finds a tombstone's row, by a key's bytes. */
export const goesByKeyBytes = ({ current, key }: RowShape) =>
  !!current && (!current.keyFields || takesBareKeys(current)) && key !== 'decoded'

export const framedKeysError = (topic: string) =>
  new NeedsAttentionError(
    `the keys of ${topic} name their schema, so the current table would take one key for two, as the schema's id is no part of its value. ` +
      'Set the dataset\'s key to "decoded"; if its table already has keys as bytes, give the dataset a new name too',
  )

/** Refuses keys that hold a schema, or its id, where they are not decoded. A producer frames all its keys or none. */
export class FramedKeys {
  private readonly framing: BuiltInFraming
  /** By topic, how many more slices may pass. */
  private readonly passes = new Map<string, number>()

  constructor(private readonly resolver: SchemaResolver) {
    this.framing = new BuiltInFraming(resolver.cache, 'key')
  }

  /** What must be asked before the slice's events from `index` on may land. It rejects if they may not. */
  doubt(slice: Slice, index: number): (() => Promise<undefined>) | undefined {
    const { topic, bytes, spans } = slice
    const [start, length] = [spans[index * SPAN + KEY_START], spans[index * SPAN + KEY_LENGTH]]
    const isEnvelope =
      length > CONNECT_ENVELOPE.length && equalsAt(bytes, start, CONNECT_ENVELOPE.length, CONNECT_ENVELOPE)
    if (!isEnvelope && (length < SHORTEST_PREFIX || bytes[start] > 1)) return undefined
    const left = this.passes.get(topic) ?? 0
    if (left > 0) return void this.passes.set(topic, left - 1)
    return async () => {
      if (isEnvelope || (await this.hasId(slice, index))) throw framedKeysError(topic)
      this.passes.set(topic, SLICES_BETWEEN)
    }
  }

  /** A number's bytes may well start like a prefix. So the id must exist, and the rest be a value of its schema. */
  private async hasId(slice: Slice, index: number): Promise<boolean> {
    const { framing, resolver } = this
    const mayBeLong = slice.spans[index * SPAN + KEY_LENGTH] === LONG_BYTES
    if (mayBeLong && !(await resolver.hasKeySubject(slice.topic))) return false
    const named = framing.locate(slice, index)
    if ('ref' in named) await resolver.seek(named.ref)
    const found = framing.locate(slice, index)
    const { bytes, start, end } = framing.frame
    return found instanceof WriterSchema && found.type.spans(bytes, start, end)
  }
}
