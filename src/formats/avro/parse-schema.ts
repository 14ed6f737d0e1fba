import { type Node, type ParseError, parseTree, printParseErrorCode } from 'jsonc-parser'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { checkedName, checkSchemaSize, LIMITS } from '../../engine/limits.ts'
import { namespaceOf } from '../names.ts'
import { logicalOf } from './logical.ts'
import type { AvroType, Named, PrimitiveKind, RecordType } from './schema.ts'

type JsonObject = Record<string, unknown>

const PRIMITIVES = new Set(['null', 'boolean', 'int', 'long', 'float', 'double', 'string', 'bytes'])

/**
 * Parses what registries serve, which is laxer than the specification: names and defaults are not validated.
 * `references` are the schemas whose names it uses, dependencies first. Of two that define a name, the first wins.
 * Throws `NonRecoverableEventError`.
 */
export function parseSchema(text: string, references: readonly string[] = []): AvroType {
  const set = new SchemaSet('first')
  for (const reference of references) set.add(reference)
  return set.add(text)
}

const invalid = (reason: string) =>
  new NonRecoverableEventError('MISSING_SCHEMA', `the schema is not valid Avro: ${reason}`, { kind: 'unusable-schema' })
const tooDeep = () =>
  new NonRecoverableEventError('LIMIT_EXCEEDED', `the schema nests more than ${LIMITS.schemaDepth} levels deep`)

/** Comments are allowed, as Java's parser allows them, and a default may be any 64-bit integer. */
function parseJson(text: string): unknown {
  checkSchemaSize(text)
  const toValue = ({ type, value, offset, length, children = [] }: Node): unknown => {
    if (type === 'array') return children.map(toValue)
    if (type === 'object') {
      const entries = children.map(({ children: [key, member] = [] }) => [key.value, toValue(member)])
      return Object.setPrototypeOf(Object.fromEntries(entries), null)
    }
    const digits =
      type === 'number' && !Number.isSafeInteger(value) && /^-?\d{1,20}$/.exec(text.slice(offset, offset + length))
    return digits ? BigInt(digits[0]) : value
  }
  try {
    const errors: ParseError[] = []
    const tree = parseTree(text, errors, { allowTrailingComma: true })
    if (tree && errors.length === 0) return toValue(tree)
    const line = text.slice(0, errors[0].offset).split('\n').length
    throw invalid(`it is not JSON (${printParseErrorCode(errors[0].error)} on line ${line})`)
  } catch (error) {
    throw error instanceof RangeError ? tooDeep() : error
  }
}

/** Schemas that may use the names of those added before them. */
export class SchemaSet {
  private readonly named = new Map<string, AvroType>()
  /** What the schema being added has defined, which it means by those names whatever others have defined. */
  private readonly own = new Map<string, AvroType>()
  /** How deep each finished record nests, since a reference by name nests as deep as a definition. */
  private readonly heights = new Map<AvroType, number>()
  private deepest = 0

  /** @param winner which of two schemas that define one name is meant by those added later */
  constructor(private readonly winner: 'first' | 'last' = 'last') {}

  /** A schema that fails leaves no names behind. */
  add(text: string): AvroType {
    this.own.clear()
    const schema = this.parse(parseJson(text), '', 0)
    for (const [name, type] of this.own) if (this.winner === 'last' || !this.named.has(name)) this.named.set(name, type)
    return schema
  }

  private parse(json: unknown, namespace: string, depth: number): AvroType {
    this.reach(depth)
    if (typeof json === 'string') return this.lookUp(json, namespace, depth)
    if (Array.isArray(json)) return this.union(json, namespace, depth)
    if (typeof json !== 'object' || json === null) throw invalid('a type must be a name, an object or a list')
    const object = json as JsonObject
    const { type } = object
    switch (type) {
      case 'record':
      case 'error':
        return this.record(object, namespace, depth)
      case 'enum': {
        const { symbols } = object
        if (!isStrings(symbols)) throw invalid('an enum needs a list of symbols')
        const fallback = symbols.find((symbol) => symbol === object.default)
        return this.define({ kind: type, ...nameOf(object, namespace), symbols, default: fallback })
      }
      case 'fixed': {
        const size = Number(object.size)
        if (!Number.isInteger(size) || size < 0 || size >= 2 ** 31) throw invalid('a fixed type needs a size')
        return this.define({ kind: type, ...nameOf(object, namespace), size, logical: logicalOf(object, type, size) })
      }
      case 'array':
      case 'map': {
        const key = type === 'array' ? 'items' : 'values'
        if (object[key] === undefined) throw invalid(`a type "${type}" needs "${key}"`)
        return { kind: type, items: this.parse(object[key], namespace, depth + 1) }
      }
      case undefined:
        throw invalid('an object has no "type"')
      default:
        if (typeof type !== 'string' || !PRIMITIVES.has(type)) return this.parse(type, namespace, depth + 1)
        return { kind: type as PrimitiveKind, logical: logicalOf(object, type) }
    }
  }

  private reach(depth: number): void {
    if (depth > LIMITS.schemaDepth) throw tooDeep()
    this.deepest = Math.max(this.deepest, depth)
  }

  private lookUp(name: string, namespace: string, depth: number): AvroType {
    if (PRIMITIVES.has(name)) return { kind: name as PrimitiveKind }
    const type = this.find(qualified(name, namespace)) ?? this.find(name)
    if (!type) throw invalid(`the type ${JSON.stringify(name.slice(0, 200))} is not defined`)
    this.reach(depth + (this.heights.get(type) ?? 0))
    return type
  }

  private find(written: string): AvroType | undefined {
    const name = written.toWellFormed()
    return this.own.get(name) ?? this.named.get(name)
  }

  private union(json: unknown[], namespace: string, depth: number): AvroType {
    const branches = json.map((branch) => this.parse(branch, namespace, depth + 1))
    if (branches.some((branch) => branch.kind === 'union')) throw invalid('a union holds another union')
    return { kind: 'union', branches }
  }

  private record(object: JsonObject, outer: string, depth: number): RecordType {
    const record = this.define<RecordType>({ kind: 'record', ...nameOf(object, outer), fields: [] })
    if (!Array.isArray(object.fields)) throw invalid(`the record ${record.name} needs a list of fields`)
    const namespace = namespaceOf(record.name)
    const deepestOutside = this.deepest
    this.deepest = depth
    const names = new Set<string>()
    for (const entry of object.fields) {
      const { name: written, type, aliases, doc, default: fallback } = Object(entry) as JsonObject
      if (typeof written !== 'string' || type === undefined)
        throw invalid(`a field of ${record.name} lacks a name or a type`)
      const name = storableName(written)
      if (names.has(name)) throw invalid(`the record ${record.name} has two fields named ${name}`)
      names.add(name)
      record.fields.push({
        name,
        aliases: aliasesOf(aliases),
        type: this.parse(type, namespace, depth + 1),
        default: fallback,
        doc: typeof doc === 'string' ? doc : undefined,
      })
    }
    this.heights.set(record, this.deepest - depth)
    this.reach(deepestOutside)
    const shape =
      record.name === 'io.debezium.data.VariableScaleDecimal' && record.fields.map(({ type }) => type.kind).join()
    if (shape === 'int,bytes') record.logical = { name: 'variable-decimal' }
    return record
  }

  /** A name may be defined again: two references can each bring a copy of a type that they share. */
  private define<T extends AvroType & Named>(type: T): T {
    this.own.set(type.name, type)
    return type
  }
}

const isStrings = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === 'string')

const aliasesOf = (aliases: unknown) => (isStrings(aliases) ? aliases : [])

/** Names go into a table's schema, which delta-rs would refuse for half a surrogate pair. */
const storableName = (name: string) => checkedName(name).toWellFormed()

function qualified(name: string, namespace: string): string {
  if (name.startsWith('.')) return name.slice(1)
  return name.includes('.') || namespace === '' ? name : `${namespace}.${name}`
}

function nameOf({ name, namespace, aliases, type }: JsonObject, outer: string): Named {
  if (typeof name !== 'string' || (name === '' && type !== 'record')) throw invalid(`a type "${type}" needs a name`)
  return {
    name: storableName(qualified(name, typeof namespace === 'string' ? namespace : outer)),
    aliases: aliasesOf(aliases),
  }
}
