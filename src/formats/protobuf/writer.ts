import { END_GROUP, I32, VARINT } from '../../engine/wasm/protobuf-codes.ts'
import { INTEGERS, type ProtoField, wireTypeOf } from './schema.ts'
import { type Tree, type Value, valuesOf } from './tree.ts'

/** With each field that is not repeated once, and each key of a map once. */
export function encodeTree(tree: Tree): Buffer {
  const writer = new Writer()
  writer.message(tree)
  return writer.bytes.subarray(writer.at)
}

/** Writes from the last byte to the first, so that a message's length is known when it is due. */
class Writer {
  bytes = Buffer.allocUnsafe(256)
  at = this.bytes.length

  message(tree: Tree): void {
    for (const { bytes } of tree.unknown.toReversed()) this.put(bytes)
    for (const [field, placed] of [...tree.fields].reverse()) {
      for (const value of valuesOf(field, placed).reverse()) {
        this.value(field, value)
        this.varint(field.number * 8 + wireTypeOf(field))
      }
    }
  }

  private value({ type: { kind }, isGroup, number }: ProtoField, value: Value): void {
    const written = this.bytes.length - this.at
    if (kind === 'float') this.fixed(4, (at) => this.bytes.writeFloatLE(value as number, at))
    else if (kind === 'double') this.fixed(8, (at) => this.bytes.writeDoubleLE(value as number, at))
    else if (kind === 'bool') this.varint(Number(value))
    else if (kind === 'message' || kind === 'string' || kind === 'bytes') {
      if (isGroup) this.varint(number * 8 + END_GROUP)
      if (kind === 'message') this.message(value as Tree)
      else this.put(typeof value === 'string' ? Buffer.from(value) : (value as Uint8Array))
      if (!isGroup) this.varint(this.bytes.length - this.at - written)
    } else {
      const { wireType, isZigzag } = INTEGERS[kind === 'enum' ? 'int32' : kind]
      const integer = value as bigint
      const bits = BigInt.asUintN(64, isZigzag ? (integer << 1n) ^ (integer >> 63n) : integer)
      if (wireType === VARINT) this.varint(bits)
      else if (wireType === I32) this.fixed(4, (at) => this.bytes.writeUInt32LE(Number(bits & 0xffffffffn), at))
      else this.fixed(8, (at) => this.bytes.writeBigUInt64LE(bits, at))
    }
  }

  private varint(value: number | bigint): void {
    const bytes: number[] = []
    let rest = value
    for (; rest >= 0x80; rest = BigInt(rest) >> 7n) bytes.push(Number(BigInt(rest) & 0x7fn) | 0x80)
    bytes.push(Number(rest))
    this.put(bytes)
  }

  private put(bytes: ArrayLike<number>): void {
    this.fixed(bytes.length, (at) => this.bytes.set(bytes, at))
  }

  private fixed(size: number, write: (at: number) => void): void {
    if (size > this.at) {
      const room = size + this.bytes.length
      this.bytes = Buffer.concat([Buffer.allocUnsafe(room), this.bytes.subarray(this.at)])
      this.at = room
    }
    this.at -= size
    write(this.at)
  }
}
