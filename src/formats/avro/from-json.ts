import { NonRecoverableEventError } from '../../core/errors.ts'
import { isObject } from '../../core/json.ts'
import { LIMITS } from '../../engine/limits.ts'
import { instantOf } from '../iso-time.ts'
import { encodeValue } from './encode.ts'
import { type AvroType, branchName, describeAvro } from './schema.ts'

export const encodeJson = (type: AvroType, json: unknown) => encodeValue(type, avroValue(type, json, '', 0))

const unfit = (message: string, path: string) => new NonRecoverableEventError('SCHEMA_MISMATCH', message, { path })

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
    default: {
      const time = type.kind === 'long' && instantOf(json)
      return time && time.nanos % 1e6 === 0 ? new Date(time.seconds * 1000 + time.nanos / 1e6) : json
    }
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
