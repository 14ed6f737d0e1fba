import { KafkaError } from '../failures.ts'

// Kafka's two encodings. The "flexible" one of newer versions has varint lengths, and tagged fields at the end of each
// structure. The older one has lengths of fixed width, and no tags.

export class WireWriter {
  private bytes = Buffer.allocUnsafe(512)
  private at = 0

  constructor(private readonly isFlexible = true) {}

  int8(value: number): this {
    this.reserve(1).writeInt8(value, this.at - 1)
    return this
  }

  int16(value: number): this {
    this.reserve(2).writeInt16BE(value, this.at - 2)
    return this
  }

  int32(value: number): this {
    this.reserve(4).writeInt32BE(value, this.at - 4)
    return this
  }

  int64(value: number): this {
    this.reserve(8).writeBigInt64BE(BigInt(value), this.at - 8)
    return this
  }

  uuid(id: string): this {
    return this.raw(Buffer.from(id, 'base64url'))
  }

  string(text: string): this {
    const bytes = Buffer.from(text)
    return (this.isFlexible ? this.varint(bytes.length + 1) : this.int16(bytes.length)).raw(bytes)
  }

  /** Writes an array of structures. */
  structs<T>(items: readonly T[] | null, write: (item: T) => void): this {
    const count = items?.length ?? -1
    if (this.isFlexible) this.varint(count + 1)
    else this.int32(count)
    for (const item of items ?? []) {
      write(item)
      this.noTags()
    }
    return this
  }

  noTags(): this {
    return this.isFlexible ? this.varint(0) : this
  }

  finish(): Buffer {
    return this.bytes.subarray(0, this.at)
  }

  private varint(value: number): this {
    this.reserve(1)[this.at - 1] = value < 0x80 ? value : value | 0x80
    return value < 0x80 ? this : this.varint(value >>> 7)
  }

  private raw(bytes: Buffer): this {
    this.reserve(bytes.length).set(bytes, this.at - bytes.length)
    return this
  }

  private reserve(length: number): Buffer {
    this.at += length
    if (this.at > this.bytes.length) this.bytes = Buffer.concat([this.bytes], this.at * 2)
    return this.bytes
  }
}

export class WireReader {
  /** Set once `bytesOrRest` has met the end. Arrays end there too. */
  ranOut = false
  private at = 0

  constructor(
    private readonly source: Buffer,
    private readonly isFlexible = true,
  ) {}

  /** Starts after a reply's header: the correlation id and tags. */
  static ofReply(frame: Buffer, isFlexible = true): WireReader {
    const reader = new WireReader(frame, isFlexible)
    reader.skip(4)
    reader.tags()
    return reader
  }

  int8(): number {
    return this.source.readInt8(this.skip(1))
  }

  int16(): number {
    return this.source.readInt16BE(this.skip(2))
  }

  int32(): number {
    return this.source.readInt32BE(this.skip(4))
  }

  int64(): number {
    return Number(this.bigInt64())
  }

  bigInt64(): bigint {
    return this.source.readBigInt64BE(this.skip(8))
  }

  /** In the form that Kafka's own tools print. */
  uuid(): string {
    return this.source.toString('base64url', this.skip(16), this.at)
  }

  /** Null reads as empty, here and in `string`, `structs` and `skipInt32s`. */
  bytes(): Buffer {
    return this.source.subarray(this.skip(this.length()), this.at)
  }

  /** For a reply of which only the start may have been kept. */
  bytesOrRest(): Buffer {
    const [length, left] = [this.length(), this.source.length - this.at]
    this.ranOut = length > left
    return this.source.subarray(this.skip(Math.min(length, left)), this.at)
  }

  string(): string {
    const length = this.isFlexible ? this.length() : Math.max(this.int16(), 0)
    return this.source.toString('utf8', this.skip(length), this.at)
  }

  /** Reads an array of structures. `tagged` may add a tagged field to its item. */
  structs<T>(read: () => T, tagged?: (item: T, tag: number, field: WireReader) => void): T[] {
    const items: T[] = []
    for (let left = this.length(); left > 0 && !this.ranOut; left--) {
      const item = read()
      this.tags((tag, field) => tagged?.(item, tag, field))
      items.push(item)
    }
    return items
  }

  /** Returns how many there were. */
  skipInt32s(): number {
    const count = this.length()
    this.skip(count * 4)
    return count
  }

  /** Returns where the skipped bytes start. */
  skip(length: number): number {
    if (length > this.source.length - this.at) throw new KafkaError('the reply is cut short')
    this.at += length
    return this.at - length
  }

  private tags(visit?: (tag: number, field: WireReader) => void): void {
    if (!this.isFlexible || this.ranOut) return
    for (let left = this.varint(); left > 0; left--) {
      const tag = this.varint()
      const field = this.source.subarray(this.skip(this.varint()), this.at)
      visit?.(tag, new WireReader(field))
    }
  }

  private length(): number {
    return Math.max(this.isFlexible ? this.varint() - 1 : this.int32(), 0)
  }

  private varint(): number {
    for (let value = 0, scale = 1; scale < 2 ** 35; scale *= 128) {
      const byte = this.source[this.skip(1)]
      value += (byte & 0x7f) * scale
      if (byte < 0x80) return value
    }
    throw new KafkaError('the reply holds an overlong varint')
  }
}

/** The versions that Sluice speaks of the requests that it encodes itself. The oldest are those of Kafka 1.0. */
export const APIS = {
  Fetch: { oldest: 6, newest: 13, flexibleFrom: 12 },
  Metadata: { oldest: 5, newest: 12, flexibleFrom: 9 },
  ListOffsets: { oldest: 2, newest: 6, flexibleFrom: 6 },
  // Before version 3 it is for brokers only, and needs their rights.
  OffsetForLeaderEpoch: { oldest: 3, newest: 4, flexibleFrom: 4 },
}

export type ApiName = keyof typeof APIS

export interface Versions {
  oldest: number
  newest: number
}

export interface Request<Reply> {
  api: ApiName
  /** Set if later versions will not do. */
  newest?: number
  write(writer: WireWriter, version: number): void
  read(reader: WireReader, version: number): Reply
}

/** What follows the client id in the request's header. */
export function encodeRequest({ api, write }: Request<unknown>, version: number): Buffer {
  const writer = new WireWriter(version >= APIS[api].flexibleFrom).noTags()
  write(writer, version)
  return writer.noTags().finish()
}

export function decodeReply<Reply>({ api, read }: Request<Reply>, version: number, frame: Buffer): Reply {
  return read(WireReader.ofReply(frame, version >= APIS[api].flexibleFrom), version)
}
