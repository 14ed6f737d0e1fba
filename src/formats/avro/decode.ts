import { isUtf8 } from 'node:buffer'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { beginEvent, charge, LIMITS } from '../../engine/limits.ts'
import * as defects from '../../engine/wasm/codes.ts'
import { explain, leftOver } from '../causes.ts'
import type { Frame } from '../format.ts'
import { type AvroType, branchName, type CollectionType, describeAvro, type UnionType } from './schema.ts'
import { itemCost, lastLong, lastNumber, readBlock, readInt, readLong, readSpan, result, sizeOf } from './wire.ts'

/** What a value costs in JavaScript, beyond its bytes. */
const VALUE_WEIGHT = 32

/** The value that `encodeValue` would turn back into these bytes. */
export function decodeValue(type: AvroType, { bytes, start, end, origin }: Frame): unknown {
  const reader = new Reader(Buffer.from(bytes.buffer, bytes.byteOffset, end), start, origin)
  beginEvent()
  const value = reader.value(type, '', 0)
  if (reader.at < end) throw leftOver(end - reader.at, 'value', { byte: reader.byte })
  return value
}

class Reader {
  constructor(
    private readonly bytes: Buffer,
    public at: number,
    private readonly origin: number,
  ) {}

  get byte(): number | undefined {
    return this.origin < 0 ? undefined : this.at - this.origin
  }

  value(type: AvroType, path: string, depth: number): unknown {
    const { bytes, at } = this
    if (!charge(VALUE_WEIGHT)) this.fail(defects.TOO_LARGE, type, path)
    switch (type.kind) {
      case 'null':
        return null
      case 'boolean':
        return this.span(1, type, path)[0] > 1 ? this.fail(defects.BAD_BOOLEAN, type, path) : bytes[at] === 1
      case 'int':
        this.advance(readInt(bytes, at, bytes.length), type, path)
        return result[0]
      case 'long':
        this.advance(readLong(bytes, at, bytes.length), type, path)
        return Number.isSafeInteger(lastNumber()) ? lastNumber() : lastLong()
      case 'float':
        return this.span(4, type, path).readFloatLE()
      case 'double':
        return this.span(8, type, path).readDoubleLE()
      case 'string':
        return this.text(type, path)
      case 'enum':
        return this.pick(type.symbols, type, path)
      case 'union':
        return this.union(type, path, depth)
      case 'bytes':
      case 'fixed':
        return Buffer.from(this.span(sizeOf(type), type, path))
    }
    if (depth >= LIMITS.valueDepth) this.fail(defects.TOO_DEEP, type, path)
    if (type.kind !== 'record') return this.collection(type as CollectionType, path, depth + 1)
    return Object.fromEntries(
      type.fields.map(({ name, type }) => [name, this.value(type, path ? `${path}.${name}` : name, depth + 1)]),
    )
  }

  /** Bare, unless that could be taken for another branch. */
  private union(type: UnionType, path: string, depth: number): unknown {
    const branch = this.pick(type.branches, type, path)
    const value = this.value(branch, path, depth)
    if (value === null) return null
    const isOnly = type.branches.every((other) => other === branch || other.kind === 'null')
    const keys = branch.kind === 'record' || branch.kind === 'map' ? Object.keys(value as object) : []
    const looksWrapped = keys.length === 1 && type.branches.some((other) => branchName(other) === keys[0])
    return isOnly && !looksWrapped ? value : { [branchName(branch)]: value }
  }

  private collection(type: CollectionType, path: string, depth: number): unknown {
    const { bytes } = this
    const { weight, leastBytes } = itemCost(type, 1)
    const isMap = type.kind === 'map'
    const itemPath = path + (isMap ? '{}' : '[]')
    const items: unknown[] = []
    for (;;) {
      this.advance(readBlock(bytes, this.at, bytes.length, weight, leastBytes), type, path)
      if (result[0] === 0) break
      for (let left = result[0]; left > 0; left--) {
        const key = isMap && this.text(type, path)
        const item = this.value(type.items, itemPath, depth)
        items.push(isMap ? [key, item] : item)
      }
    }
    if (!isMap) return items
    const map = Object.fromEntries(items as [string, unknown][])
    return Object.keys(map).length < items.length ? this.fail(defects.DUPLICATE_KEY, type, path) : map
  }

  private text(type: AvroType, path: string): string {
    const span = this.span(defects.SIZED, type, path)
    return isUtf8(span) ? span.toString() : this.fail(defects.BAD_UTF8, type, path)
  }

  private pick<T>(choices: T[], type: AvroType, path: string): T {
    this.advance(readInt(this.bytes, this.at, this.bytes.length), type, path)
    return choices[result[0]] ?? this.fail(defects.BAD_INDEX, type, path)
  }

  private span(size: number, type: AvroType, path: string): Buffer {
    const start = readSpan(this.bytes, this.at, this.bytes.length, size)
    this.advance(start < 0 ? start : start + result[0], type, path)
    return this.bytes.subarray(start, this.at)
  }

  private advance(next: number, type: AvroType, path: string): void {
    this.at = next < 0 ? this.fail(next, type, path) : next
  }

  private fail(defect: number, type: AvroType, at: string): never {
    const { code, message, kind, path } = explain(defect, { path: at, what: describeAvro(type), detail: '' })
    throw new NonRecoverableEventError(code, message, { kind, path, byte: this.byte })
  }
}
