import { isUtf8 } from 'node:buffer'
import { charge, LIMITS } from '../../engine/limits.ts'
import { BAD_BOOLEAN, BAD_INDEX, BAD_UTF8, DUPLICATE_KEY, SIZED, TOO_DEEP, TOO_LARGE } from '../../engine/wasm/codes.ts'
import { type AvroType, branchName, type CollectionType, type RecordType } from './schema.ts'
import { itemCost, lastLong, readBlock, readInt, readLong, readSpan, result, sizeOf } from './wire.ts'

/** What a piece of text costs beyond its characters while the whole is being built. */
const PIECE_WEIGHT = 32

/** Writes one value in Avro's JSON encoding. After a defect, `text` is still JSON: what was read up to there. */
export class JsonRenderer {
  text = ''
  /** The position reached, or the defect. */
  at: number
  private readonly bytes: Buffer

  constructor(
    bytes: Uint8Array,
    start: number,
    private readonly end: number,
  ) {
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
    this.at = start
  }

  render(type: AvroType, depth = 0): this {
    if (type.kind === 'union') this.union(type.branches, depth)
    else if (type.kind !== 'record' && type.kind !== 'array' && type.kind !== 'map')
      this.write(this.scalar(type) ?? 'null')
    else if (depth >= LIMITS.valueDepth) this.fail(TOO_DEEP).write('null')
    else if (type.kind === 'record') this.record(type, depth + 1)
    else this.collection(type, depth + 1)
    return this
  }

  private scalar(type: AvroType): string | undefined {
    const { bytes, at, end } = this
    if (at < 0) return undefined
    switch (type.kind) {
      case 'null':
        return 'null'
      case 'int':
        return this.advance(readInt(bytes, at, end)) ? String(result[0]) : undefined
      case 'long':
        return this.advance(readLong(bytes, at, end)) ? String(lastLong()) : undefined
      case 'enum':
        return JSON.stringify(this.pick(type.symbols))
      case 'boolean':
        if (!this.span(1)) return undefined
        return bytes[at] > 1 ? void this.fail(BAD_BOOLEAN) : String(bytes[at] === 1)
      case 'float':
        return this.span(4) && realText(bytes.readFloatLE(at))
      case 'double':
        return this.span(8) && realText(bytes.readDoubleLE(at))
      case 'string':
        return this.string()
      default:
        return JSON.stringify(this.span(sizeOf(type))?.toString('latin1'))
    }
  }

  private string(): string | undefined {
    const span = this.span(SIZED)
    return span && !isUtf8(span) ? void this.fail(BAD_UTF8) : JSON.stringify(span?.toString())
  }

  private union(branches: AvroType[], depth: number): void {
    const branch = this.pick(branches)
    if (!branch || branch.kind === 'null') this.write('null')
    else
      this.write(`{${JSON.stringify(branchName(branch))}:`)
        .render(branch, depth)
        .write('}')
  }

  private record({ fields }: RecordType, depth: number): void {
    this.write('{')
    for (let index = 0; index < fields.length && this.at >= 0; index++) {
      this.write(`${index === 0 ? '' : ','}${JSON.stringify(fields[index].name)}:`).render(fields[index].type, depth)
    }
    this.write('}')
  }

  private collection(type: CollectionType, depth: number): void {
    const { weight, leastBytes } = itemCost(type, 1)
    const isMap = type.kind === 'map'
    const keys = isMap ? new Set<string | undefined>() : undefined
    let comma = ''
    let items = 0
    this.write(isMap ? '{' : '[')
    while (
      this.at >= 0 &&
      this.advance(readBlock(this.bytes, this.at, this.end, weight, leastBytes)) &&
      result[0] > 0
    ) {
      for (let left = result[0]; left > 0 && this.at >= 0; left--) {
        const key = isMap ? this.string() : ''
        if (key !== undefined) this.write(isMap ? `${comma}${key}:` : comma).render(type.items, depth)
        comma = ','
        keys?.add(key)
        items++
      }
    }
    if (keys && keys.size < items) this.fail(DUPLICATE_KEY)
    this.write(isMap ? '}' : ']')
  }

  private pick<T>(choices: T[]): T | undefined {
    if (this.at < 0 || !this.advance(readInt(this.bytes, this.at, this.end))) return undefined
    return choices[result[0]] ?? void this.fail(BAD_INDEX)
  }

  private span(size: number): Buffer | undefined {
    const start = readSpan(this.bytes, this.at, this.end, size)
    return this.advance(start < 0 ? start : start + result[0]) ? this.bytes.subarray(start, this.at) : undefined
  }

  private advance(next: number): boolean {
    this.at = next
    return next >= 0
  }

  private fail(defect: number): this {
    if (this.at >= 0) this.at = defect
    return this
  }

  private write(piece: string): this {
    this.text += piece
    return charge(piece.length + PIECE_WEIGHT) ? this : this.fail(TOO_LARGE)
  }
}

/** JSON has no NaN or infinities, so they are strings, as Java writes them. */
function realText(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`
  return Object.is(value, -0) ? '-0.0' : String(value)
}
