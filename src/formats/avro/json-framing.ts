import { isUtf8 } from 'node:buffer'
import { ConfigError, NonRecoverableEventError } from '../../core/errors.ts'
import { type Slice, SPAN, VALUE_LENGTH, VALUE_START } from '../../core/slice.ts'
import { Frame, type Framing, type FramingStop, located } from '../frame.ts'
import type { SchemaResolver } from '../schema-resolver.ts'
import { encodeValue } from './encode.ts'
import { LIMITS } from './limits.ts'
import { type AvroType, branchName, describeAvro } from './schema.ts'
import { NOTHING, WriterSchema } from './writer-schema.ts'

/** Reads values that are JSON text as values of an Avro schema. What could be lost or misread on the way is refused. */
export class JsonFraming implements Framing {
  readonly frame = new Frame()
  private readonly newest = new Map<string, WriterSchema>()

  /** @param schema in place of each topic's newest */
  constructor(
    private readonly resolver: SchemaResolver,
    private readonly schema: WriterSchema | undefined,
  ) {}

  locate({ topic, bytes, spans }: Slice, index: number): WriterSchema | FramingStop {
    const [start, length] = [spans[index * SPAN + VALUE_START], spans[index * SPAN + VALUE_LENGTH]]
    if (length < 0) return NOTHING
    const schema = this.schema ?? this.newest.get(topic)
    if (!schema) return { reason: 'parse', done: this.fetch(topic) }
    try {
      const body = encodeValue(schema.type, avroValue(schema.type, parse(bytes.subarray(start, start + length)), '', 0))
      this.frame.point(body, 0, body.length, -1)
      return schema
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      return located(unfit(error.message, error.path))
    }
  }

  private async fetch(topic: string): Promise<void> {
    const type = await this.resolver.latest(topic)
    if (!type)
      throw new ConfigError(`--transform: ${topic} has no Avro schema to read JSON by; name one with --writer-schema`)
    this.newest.set(topic, new WriterSchema(type))
  }
}

const unfit = (message: string, path?: string) =>
  new NonRecoverableEventError('SCHEMA_MISMATCH', message, { kind: 'unfit-json', path: path || undefined })

function parse(bytes: Buffer): unknown {
  try {
    if (isUtf8(bytes)) return JSON.parse(bytes.toString())
  } catch {
    // Its message would quote the event.
  }
  throw unfit('the value is not JSON')
}

const isObject = (json: unknown): json is Record<string, unknown> =>
  typeof json === 'object' && json !== null && !Array.isArray(json)

const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,3})?(Z|[+-]\d\d:\d\d)$/

/** What `encodeValue` takes. That refuses whatever is of the wrong type. */
function avroValue(type: AvroType, json: unknown, path: string, depth: number): unknown {
  if (json === null) return null
  if (depth > LIMITS.valueDepth) throw unfit('the value nests too deep', path)
  const members = (object: object, each: (name: string, member: unknown) => unknown) =>
    Object.fromEntries(Object.entries(object).map(([name, member]) => [name, each(name, member)]))
  switch (type.kind) {
    case 'union': {
      const [only, ...more] = isObject(json) ? Object.entries(json) : []
      const named = more.length === 0 && type.branches.find((branch) => branchName(branch) === only?.[0])
      const [branch, other] = named ? [named] : type.branches.filter(({ kind }) => kind !== 'null')
      if (!branch || other) throw unfit('the value does not name its branch of the union', path)
      return { [branchName(branch)]: avroValue(branch, named ? only[1] : json, path, depth) }
    }
    case 'record':
      if (!isObject(json)) return json
      return members(json, (name, member) => {
        const field = type.fields.find((each) => each.name === name)
        if (!field) throw unfit('the value has a key that the schema lacks', path)
        return avroValue(field.type, member, path ? `${path}.${name}` : name, depth + 1)
      })
    case 'array':
      return Array.isArray(json) ? json.map((item) => avroValue(type.items, item, `${path}[]`, depth + 1)) : json
    case 'map':
      return isObject(json) ? members(json, (_, item) => avroValue(type.items, item, `${path}{}`, depth + 1)) : json
    case 'bytes':
    case 'fixed': {
      // Text may stand for bytes as Latin-1, base64 or digits, and nothing tells which.
      const bytes = typeof json === 'number' && decimalBytes(type, json)
      if (!bytes) throw unfit(`the value is not a number that ${describeAvro(type)} holds exactly`, path)
      return bytes
    }
    default:
      return type.kind === 'long' && typeof json === 'string' && ISO_TIME.test(json) ? new Date(json) : json
  }
}

/** A double keeps every number of this many digits. */
const MOST_EXACT = 1e15

function decimalBytes(type: AvroType, number: number): Buffer | undefined {
  if (type.logical?.name !== 'decimal') return undefined
  const unscaled = Math.round(number * 10 ** type.logical.scale)
  if (Math.abs(unscaled) >= MOST_EXACT || Number(`${unscaled}e-${type.logical.scale}`) !== number) return undefined
  const size = type.kind === 'fixed' ? type.size : 8
  if (BigInt.asIntN(8 * size, BigInt(unscaled)) !== BigInt(unscaled)) return undefined
  const hex = BigInt.asUintN(8 * size, BigInt(unscaled)).toString(16)
  return Buffer.from(hex.padStart(2 * size, '0'), 'hex')
}
