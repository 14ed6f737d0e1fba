import { equalsAt } from '../core/bytes.ts'
import type { ApicurioIdKind } from '../core/schema-lookup.ts'
import { type Slice, visitHeaders } from '../core/slice.ts'
import type { EventPart } from './format.ts'

// What Apicurio's serializers write where they differ from Confluent's.

/** A zero and an id of 8 bytes. */
export const LONG_PREFIX = 9

/** No registry gives out the id 0, so four more zeros can only be the upper half of a longer id. */
export const hasLongPrefix = (bytes: Buffer, start: number, length: number) =>
  length >= LONG_PREFIX && bytes[start] === 0 && bytes.readInt32BE(start + 1) === 0 && bytes.readInt32BE(start + 5) > 0

/** The ids in the order in which Apicurio's deserializers prefer them, then what else may name a schema. */
const NAMES = ['contentId', 'globalId', 'contentHash', 'artifactId', 'encoding'] as const
const ENCODING = NAMES.indexOf('encoding')
const JSON_ENCODING = Buffer.from('JSON')

interface NamingHeader {
  name: string
  /** Absent unless the header holds an id. */
  id?: { kind: ApicurioIdKind; digits: string }
  /** Whether the body is in Avro's JSON encoding. */
  isJson: boolean
}

/** Finds the header that names the schema of a bare body. */
export class ApicurioHeaders {
  readonly names: Buffer[]
  /** Where the last event had each one's value. */
  private readonly spans = new Int32Array(2 * NAMES.length)
  private readonly texts: string[]

  constructor(part: EventPart) {
    this.texts = NAMES.map((name) => `apicurio.${part}.${name}`)
    this.names = this.texts.map((text) => Buffer.from(text))
  }

  find(slice: Slice, index: number): NamingHeader | undefined {
    const { bytes } = slice
    const { names, spans } = this
    spans.fill(-1)
    visitHeaders(slice, index, (keyStart, keyLength, valueStart, valueLength) => {
      for (let at = 0; at < names.length; at++) {
        if (!equalsAt(bytes, keyStart, keyLength, names[at])) continue
        spans[at * 2] = valueStart
        spans[at * 2 + 1] = valueLength
      }
    })
    for (let at = 0; at < ENCODING; at++) {
      const length = spans[at * 2 + 1]
      if (length < 0) continue
      const kind = NAMES[at]
      const isId = (kind === 'contentId' || kind === 'globalId') && length === 8
      return {
        name: this.texts[at],
        id: isId ? { kind, digits: `${bytes.readBigInt64BE(spans[at * 2])}` } : undefined,
        isJson: equalsAt(bytes, spans[ENCODING * 2], spans[ENCODING * 2 + 1], JSON_ENCODING),
      }
    }
    return undefined
  }
}
