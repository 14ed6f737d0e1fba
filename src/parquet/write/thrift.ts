import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js'

export const [TRUE, FALSE, I32, I64, BINARY, LIST, STRUCT] = [1, 2, 5, 6, 8, 9, 12]

/**
 * Writes the structs that come with each page and column chunk, in Thrift's compact protocol. The library's own writer
 * goes by field names and bigints, which costs more than all else in a small file. Field numbers rise by at most 15.
 */
export class ThriftWriter extends ByteWriter {
  private lastField = 0
  private depth = 0
  private readonly outerFields: number[] = []

  /** Forgets what has been written. */
  restart(): this {
    this.index = 0
    this.depth = 0
    return this
  }

  copy(): Buffer {
    return Buffer.from(this.getBytes())
  }

  /** The head of a field, whose value must follow. */
  field(number: number, type: number): this {
    this.appendUint8(((number - this.lastField) << 4) | type)
    this.lastField = number
    return this
  }

  int(field: number, value: number): this {
    this.field(field, I32).appendZigZag(value)
    return this
  }

  /** For a safe integer that is not negative. */
  long(field: number, value: number): this {
    this.field(field, I64)
    let rest = value * 2
    for (; rest >= 2 ** 31; rest = Math.floor(rest / 128)) this.appendUint8((rest % 128) | 0x80)
    this.appendVarInt(rest)
    return this
  }

  binary(bytes: Uint8Array): this {
    this.appendVarInt(bytes.length)
    this.appendBytes(bytes)
    return this
  }

  /** The head of a list, whose items must follow. */
  list(field: number, itemType: number, size: number): this {
    this.field(field, LIST).appendUint8((Math.min(size, 15) << 4) | itemType)
    if (size >= 15) this.appendVarInt(size)
    return this
  }

  begin(): this {
    this.outerFields[this.depth++] = this.lastField
    this.lastField = 0
    return this
  }

  end(): this {
    this.appendUint8(0)
    this.lastField = this.outerFields[--this.depth]
    return this
  }
}
