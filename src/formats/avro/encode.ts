import { DAY } from '../../core/clock.ts'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { isObject } from '../../core/json.ts'
import { varint } from '../../core/slice.ts'
import { LIMITS } from '../../engine/limits.ts'
import { isTimeName, TIME_TYPES } from '../../engine/meanings.ts'
import { type AvroType, branchName, describeAvro, type UnionType } from './schema.ts'

/**
 * Encodes a value from a parser plugin. Longs are numbers or bigints; bytes are Uint8Arrays, or
 * strings as in a default; timestamps may be Dates; a union's value is bare, or wrapped as `{ [branch name]: value }`.
 */
export function encodeValue(type: AvroType, value: unknown): Buffer {
  const encoder = new Encoder()
  return bytesOf(encoder, encoder.encode(type, value, '', 0))
}

export function encodeDefault(type: AvroType, json: unknown): Buffer {
  const encoder = new Encoder()
  return bytesOf(encoder, encoder.default(type, json, '', 0))
}

function bytesOf(encoder: Encoder, misfit: Misfit): Buffer {
  if (!misfit) return Buffer.concat(encoder.parts)
  throw new NonRecoverableEventError('SCHEMA_MISMATCH', `the value is not a valid ${describeAvro(misfit.type)}`, {
    path: misfit.path.replace(/^\./, '') || undefined,
  })
}

type Misfit = { type: AvroType; path: string } | null

const MAP_KEY = { kind: 'string' } as const
const END_OF_BLOCKS = Buffer.of(0)
/** Bounds the work on defaults that refer to each other, and on unions whose branches look alike. */
const MAX_STEPS = 1 << 22

class Encoder {
  readonly parts: Uint8Array[] = []
  private steps = 0
  /** Whether the value is read as the specification reads a default: a union's is of the first branch that it matches. */
  private isStrict = false

  /** Registries also take defaults that the specification does not, such as "NaN". Those are read as any value is. */
  default(type: AvroType, json: unknown, path: string, depth: number): Misfit {
    if (this.isStrict) return this.encode(type, json, path, depth)
    const mark = this.parts.length
    this.isStrict = true
    const misfit = this.encode(type, json, path, depth)
    this.isStrict = false
    if (!misfit) return null
    this.parts.length = mark
    return this.encode(type, json, path, depth)
  }

  encode(type: AvroType, value: unknown, path: string, depth: number): Misfit {
    if (depth > LIMITS.valueDepth || ++this.steps > MAX_STEPS) {
      throw new NonRecoverableEventError('LIMIT_EXCEEDED', 'the value is too large or nests too deep')
    }
    switch (type.kind) {
      case 'union':
        return this.union(type, value, path, depth)
      case 'record':
        if (!isPlain(value) || value instanceof Map) return { type, path }
        for (const field of type.fields) {
          // Own keys, or a class's getters; never what every object inherits.
          const inherited = field.name in Object.prototype && !Object.hasOwn(value, field.name)
          const member = inherited ? undefined : value[field.name]
          const misfit =
            member === undefined && field.default !== undefined
              ? this.default(field.type, field.default, `${path}.${field.name}`, depth + 1)
              : this.encode(field.type, member, `${path}.${field.name}`, depth + 1)
          if (misfit) return misfit
        }
        return null
      case 'array':
      case 'map': {
        const isMap = type.kind === 'map'
        if (isMap ? !isPlain(value) : !Array.isArray(value)) return { type, path }
        const entries =
          value instanceof Map || Array.isArray(value) ? [...value.entries()] : Object.entries(value as object)
        if (entries.length > 0) this.parts.push(varint(entries.length))
        for (const [key, item] of entries) {
          const misfit =
            (isMap && this.encode(MAP_KEY, String(key), path, depth)) ||
            this.encode(type.items, item, `${path}${isMap ? '{}' : '[]'}`, depth + 1)
          if (misfit) return misfit
        }
        this.parts.push(END_OF_BLOCKS)
        return null
      }
      default: {
        if (this.isStrict && isLoose(type, value)) return { type, path }
        const bytes = scalar(type, value)
        if (bytes) this.parts.push(bytes)
        return bytes ? null : { type, path }
      }
    }
  }

  private union(type: UnionType, value: unknown, path: string, depth: number): Misfit {
    const mark = this.parts.length
    const candidates = this.isStrict
      ? type.branches.map((_, index) => [index, value] as const)
      : likelyBranches(type, value)
    let deepest: NonNullable<Misfit> = { type, path }
    for (const [index, candidate] of candidates) {
      this.parts.push(varint(index))
      const misfit = this.encode(type.branches[index], candidate, path, depth)
      if (!misfit) return null
      if (misfit.path.length > deepest.path.length) deepest = misfit
      this.parts.length = mark
    }
    return deepest
  }
}

/** A value's branches, the likeliest first, each with the value that it would hold. */
function likelyBranches({ branches }: UnionType, value: unknown): [number, unknown][] {
  const [only, ...more] = isPlain(value) ? Object.entries(value) : []
  const wrapped = only && more.length === 0 ? branches.findIndex((branch) => branchName(branch) === only[0]) : -1
  const candidates: [number, unknown][] = branches.map((_, index) => [index, value])
  const losses = branches.map((branch) => Number(wouldLose(branch, value)))
  candidates.sort(([a], [b]) => losses[a] - losses[b])
  if (wrapped >= 0) candidates.unshift([wrapped, only[1]])
  return candidates
}

/** What only a lax reading takes: nothing for a null, and text for a number. */
const isLoose = ({ kind }: AvroType, value: unknown) =>
  value === undefined || (typeof value === 'string' && (kind === 'float' || kind === 'double'))

/** Whether a branch would round the value or drop some of its keys. Such branches are tried last. */
function wouldLose(branch: AvroType, value: unknown): boolean {
  if (branch.kind === 'float' || branch.kind === 'double') {
    if (typeof value !== 'number' && typeof value !== 'bigint') return false
    const kept = branch.kind === 'float' ? Math.fround(Number(value)) : Number(value)
    return kept < value || kept > value
  }
  if (branch.kind !== 'record' || !isPlain(value)) return false
  const names = new Set(branch.fields.map(({ name }) => name))
  return Object.keys(value).some((key) => !names.has(key))
}

const isPlain = (value: unknown): value is Record<string, unknown> =>
  isObject(value) &&
  !(value instanceof Uint8Array || value instanceof Date || value instanceof Set || value instanceof Promise)

const sized = (bytes: Uint8Array) => Buffer.concat([varint(bytes.length), bytes])

function scalar(type: AvroType, value: unknown): Uint8Array | null {
  switch (type.kind) {
    case 'null':
      return value === null || value === undefined ? Buffer.alloc(0) : null
    case 'boolean':
      return typeof value === 'boolean' ? Buffer.of(Number(value)) : null
    case 'int':
    case 'long': {
      const integer = integerOf(type, value)
      return integer !== null && BigInt.asIntN(type.kind === 'int' ? 32 : 64, integer) === integer
        ? varint(integer)
        : null
    }
    case 'float':
    case 'double': {
      const isNumber =
        typeof value === 'number' ||
        typeof value === 'bigint' ||
        /^(NaN|-?Infinity)$/.test(typeof value === 'string' ? value : '')
      const overflows =
        isNumber &&
        type.kind === 'float' &&
        Number.isFinite(Number(value)) &&
        !Number.isFinite(Math.fround(Number(value)))
      return isNumber && !overflows
        ? new Uint8Array((type.kind === 'float' ? Float32Array : Float64Array).of(Number(value)).buffer)
        : null
    }
    case 'string':
      return typeof value === 'string' && value.isWellFormed() ? sized(Buffer.from(value)) : null
    case 'enum':
      return type.symbols.includes(value as string) ? varint(type.symbols.indexOf(value as string)) : null
    default: {
      const bytes = typeof value === 'string' && !/[\u0100-\uffff]/.test(value) ? Buffer.from(value, 'latin1') : value
      if (!(bytes instanceof Uint8Array)) return null
      if ('unsized' in type && type.unsized) return bytes
      return type.kind !== 'fixed' ? sized(bytes) : bytes.length === type.size ? bytes : null
    }
  }
}

function integerOf({ logical }: AvroType, value: unknown): bigint | null {
  if (typeof value === 'bigint') return value
  if (Number.isSafeInteger(value)) return BigInt(value as number)
  if (!(value instanceof Date) || Number.isNaN(value.getTime()) || !isTimeName(logical?.name)) return null
  const { family, digits } = TIME_TYPES[logical.name]
  if (family === 'date') return value.getTime() % DAY === 0 ? BigInt(value.getTime() / DAY) : null
  return family === 'time' ? null : BigInt(value.getTime()) * 10n ** BigInt(digits - 3)
}
