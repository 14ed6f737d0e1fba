import { isUtf8 } from 'node:buffer'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { BAD_BOOLEAN, BAD_INTEGER, BAD_UTF8, TOO_DEEP, TOO_LARGE, TRUNCATED } from '../../engine/wasm/codes.ts'
import {
  BAD_TAG,
  END_GROUP,
  I32,
  I64,
  LEN,
  START_GROUP,
  VARINT,
  WRONG_WIRE_TYPE,
} from '../../engine/wasm/protobuf-codes.ts'
import { explain } from '../causes.ts'
import { INTEGERS, type IntegerKind, type MessageType, type ProtoField, pathTo, wireTypeOf } from './schema.ts'
import { siteOf, unknownSite } from './sites.ts'
import { Tree, type Value } from './tree.ts'

/** Roughly what a value and a message take as objects. */
const [VALUE_WEIGHT, TREE_WEIGHT] = [100, 300]
/** The path of a failure deep in a recursive value ends here. */
const MOST_NAMED_LEVELS = 32

/** Thrown for a value outside any message, of which only the caller knows the place. */
export class ValueDefect {
  constructor(readonly defect: number) {}
}

/** Reads values into trees, within the event's allowance. A failure's `byte` counts from the start of `bytes`. */
export class Reader {
  at = 0
  /** The messages that are open, and the field that each is at. */
  private readonly trail: { type: MessageType; field?: ProtoField; at: number }[] = []

  /** @param path of the field whose value the bytes start with, if they are not a whole message */
  constructor(
    private readonly bytes: Buffer,
    private readonly path = '',
  ) {}

  /** Adds to the tree as it goes, so that it holds what came before a failure. */
  message(tree: Tree, end: number, closing = 0): Tree {
    const level: (typeof this.trail)[number] = { type: tree.type, field: undefined, at: this.at }
    if (this.trail.push(level) > LIMITS.valueDepth) this.fail(TOO_DEEP)
    while (this.at < end || closing) {
      level.field = undefined
      level.at = this.at
      const tag = this.tag(end)
      if (tag === closing) break
      level.field = tree.type.byNumber.get(tag >>> 3)
      if ((tag & 7) === END_GROUP) this.fail(BAD_TAG)
      if (level.field) this.field(tree, level.field, tag & 7, level.at, end)
      else {
        this.skip(tag, end, this.trail.length)
        this.charge(VALUE_WEIGHT)
        tree.unknown.push({ bytes: this.bytes.subarray(level.at, this.at), at: level.at })
      }
    }
    this.trail.pop()
    return tree
  }

  /** A message is merged into `known`. */
  value(field: ProtoField, end: number, known?: Tree): Value {
    const { type } = field
    const { bytes } = this
    switch (type.kind) {
      case 'message': {
        const tree = known ?? new Tree(type)
        return field.isGroup
          ? this.message(tree, end, field.number * 8 + END_GROUP)
          : this.message(tree, this.endOfSized(end))
      }
      case 'string':
      case 'bytes': {
        const next = this.endOfSized(end)
        const span = bytes.subarray(this.at, next)
        this.at = next
        return type.kind === 'bytes' ? span : isUtf8(span) ? span.toString() : this.fail(BAD_UTF8)
      }
      case 'float':
        return bytes.readFloatLE(this.take(4, end))
      case 'double':
        return bytes.readDoubleLE(this.take(8, end))
      case 'bool': {
        const bits = this.varint(end)
        return bits > 1n ? this.fail(BAD_BOOLEAN) : bits === 1n
      }
      default:
        return this.integer(type.kind === 'enum' ? 'int32' : type.kind, end)
    }
  }

  private field(tree: Tree, field: ProtoField, wireType: number, at: number, end: number): void {
    const own = wireTypeOf(field)
    if (wireType !== own) {
      if (field.presence !== 'repeated' || wireType !== LEN || own === START_GROUP) this.fail(WRONG_WIRE_TYPE)
      const last = this.endOfSized(end)
      while (this.at < last) this.field(tree, field, own, this.at, last)
      return
    }
    if (field.oneof !== undefined) tree.choose(field)
    const isKnown = field.presence !== 'repeated' && tree.fields.has(field)
    if (!isKnown) this.charge(field.type.kind === 'message' ? TREE_WEIGHT : VALUE_WEIGHT)
    if (field.type.kind !== 'message') tree.add(field, this.value(field, end), at)
    else {
      const inner = isKnown ? (tree.get(field.number) as Tree) : new Tree(field.type)
      tree.add(field, inner, at)
      this.value(field, end, inner)
    }
  }

  private integer(kind: IntegerKind, end: number): bigint {
    const { wireType, bits, isZigzag, least } = INTEGERS[kind]
    const written =
      wireType === VARINT
        ? this.varint(end)
        : wireType === I32
          ? BigInt(this.bytes.readUInt32LE(this.take(4, end)))
          : this.bytes.readBigUInt64LE(this.take(8, end))
    const value = isZigzag ? (written >> 1n) ^ -(written & 1n) : least ? BigInt.asIntN(bits, written) : written
    // A negative int32 has ten bytes, or five from some writers. Other bits beyond the type's would be lost.
    const isExtended = kind === 'int32' && BigInt.asIntN(64, written) === value
    return written >> BigInt(bits) === 0n || isExtended ? value : this.fail(BAD_INTEGER)
  }

  private varint(end: number, defect = BAD_INTEGER): bigint {
    let bits = 0n
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.take(1, end)]
      if (shift === 63n && byte > 1) this.fail(defect)
      bits |= BigInt(byte & 0x7f) << shift
      if (byte < 0x80) return bits
    }
  }

  /** Rounded past 2^53, where it is too large for any use. */
  private count(end: number, defect?: number): number {
    return this.at < end && this.bytes[this.at] < 0x80 ? this.bytes[this.at++] : Number(this.varint(end, defect))
  }

  private tag(end: number): number {
    const start = this.at
    const tag = this.count(end, BAD_TAG)
    return this.at - start > 5 || tag < 8 || tag >= 2 ** 32 || (tag & 7) > I32 ? this.fail(BAD_TAG) : tag
  }

  private endOfSized(end: number): number {
    const length = this.count(end)
    return length > end - this.at ? this.fail(TRUNCATED) : this.at + length
  }

  /** Returns where they start. */
  private take(size: number, end: number): number {
    if (size > end - this.at) this.fail(TRUNCATED)
    this.at += size
    return this.at - size
  }

  private skip(tag: number, end: number, depth: number): void {
    const wireType = tag & 7
    if (wireType === VARINT) this.count(end)
    else if (wireType === LEN) this.at = this.endOfSized(end)
    else if (wireType === END_GROUP) this.fail(BAD_TAG)
    else if (wireType !== START_GROUP) this.take(wireType === I64 ? 8 : 4, end)
    else if (depth >= LIMITS.valueDepth) this.fail(TOO_DEEP)
    else for (let inner = this.tag(end); inner !== tag + 1; inner = this.tag(end)) this.skip(inner, end, depth + 1)
  }

  private charge(bytes: number): void {
    if (!charge(bytes)) this.fail(TOO_LARGE)
  }

  private fail(defect: number): never {
    const last = this.trail.at(-1)
    if (!last) throw new ValueDefect(defect)
    const path = this.trail
      .slice(0, MOST_NAMED_LEVELS)
      .reduce((path, { type, field }) => (field ? pathTo(path, type, field) : path), this.path)
    const site = last.field ? siteOf(path, last.field) : unknownSite(path, last.type)
    const { code, message, ...details } = explain(defect, site)
    throw new NonRecoverableEventError(code, message, { ...details, byte: last.at })
  }
}
