import { unescape as unescaped } from 'node:querystring'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { isObject, jsonOf } from '../../core/json.ts'
import type { SchemaReference } from '../../core/schema-lookup.ts'
import { JSON_TEXT } from '../../engine/dropped.ts'
import { checkedName, checkSchemaSize, LIMITS, PartCounter } from '../../engine/limits.ts'
import type { ConnectScalar, Declaration, DeclaredScalar, DeclaredStruct } from '../declaration.ts'
import { scalar } from '../shape.ts'

// A JSON Schema is read for the types of its values. Sluice validates no event against it.

type Schema = Record<string, unknown>

const listOf = (json: unknown): unknown[] => (Array.isArray(json) ? json : json === undefined ? [] : [json])

const unusable = (why: string) =>
  new NonRecoverableEventError('MISSING_SCHEMA', `the JSON Schema cannot be used: ${why}`, { kind: 'unusable-schema' })

const ANYTHING = scalar('string', JSON_TEXT)
/** What names without a scheme are resolved against. Nothing is ever fetched. */
const BASE = 'schema:///'

/** By Connect's name for a type, Avro's. */
const CONNECT_TYPES = new Map<unknown, string>([
  ...['int8', 'int16', 'int32'].map((name) => [name, 'int'] as const),
  ['int64', 'long'],
  ['float32', 'float'],
  ['float64', 'double'],
  ['bytes', 'bytes'],
])

export function parseJsonSchema(text: string, references: readonly SchemaReference[], connectScalar: ConnectScalar) {
  const documents = new Documents()
  for (const reference of references) documents.add(reference.text, reference.name)
  const root = documents.add(text, '')
  const declared = new Declarer(documents, connectScalar).declare(root)
  const title = [root, documents.target(root)].map((schema) => isObject(schema) && schema.title).find(Boolean)
  // A value that may be anything, or any object, is inferred.
  return { declared: declared === ANYTHING ? undefined : declared, title: typeof title === 'string' ? title : '' }
}

/** A schema and those that it refers to. */
class Documents {
  private readonly byUrl = new Map<string, unknown>()
  private readonly byName = new Map<string, unknown>()
  private readonly bases = new Map<Schema, string>()

  add(text: string, name: string): Schema {
    checkSchemaSize(text)
    const json = jsonOf(text)
    if (!isObject(json) && typeof json !== 'boolean') throw unusable(`${name || 'it'} is not a JSON object`)
    const root = isObject(json) ? json : {}
    const url = resolved(name, BASE)
    this.byUrl.set(url, root)
    this.byName.set(name, root)
    this.index(root, url, 0)
    return root
  }

  /** What its `$ref` names, if it has one. */
  target(schema: Schema): unknown {
    const ref = schema.$ref ?? schema.$dynamicRef ?? schema.$recursiveRef
    if (typeof ref !== 'string') return undefined
    const [name, fragment = ''] = ref.split('#')
    const url = resolved(name, this.bases.get(schema) ?? BASE)
    const document = this.byUrl.get(url) ?? this.byName.get(name)
    const found = /^(\/|$)/.test(fragment) ? pointedAt(document, fragment) : this.byUrl.get(`${url}#${fragment}`)
    if (found === undefined)
      throw unusable(`it refers to ${ref.slice(0, 200)}, which neither it nor its references define`)
    return found
  }

  private index(json: unknown, outer: string, depth: number): void {
    if (typeof json !== 'object' || json === null) return
    if (depth > 2 * LIMITS.schemaDepth)
      throw new NonRecoverableEventError('LIMIT_EXCEEDED', 'the schema nests too deep')
    let base = outer
    if (isObject(json)) {
      const id = json.$id ?? json.id
      const [name, fragment] = typeof id === 'string' ? id.split('#') : ['']
      base = resolved(name, outer)
      if (name) this.byUrl.set(base, json)
      for (const anchor of [fragment, json.$anchor, json.$dynamicAnchor])
        if (typeof anchor === 'string') this.byUrl.set(`${base}#${anchor}`, json)
      this.bases.set(json, base)
    }
    for (const member of Object.values(json)) this.index(member, base, depth + 1)
  }
}

const resolved = (name: string, base: string) =>
  name === '' ? base : URL.canParse(name, base) ? new URL(name, base).href : name

function pointedAt(document: unknown, pointer: string): unknown {
  return pointer
    .split('/')
    .slice(1)
    .map((token) => unescaped(token).replaceAll('~1', '/').replaceAll('~0', '~'))
    .reduce((json, name) => (Object.hasOwn(Object(json), name) ? (json as Schema)[name] : undefined), document)
}

/**
 * Gives each place the shape that holds whatever any of its schemas allows there: alternatives and parts are merged alike.
 * Inner places wait in a queue, as references can chain further than the stack reaches.
 */
class Declarer {
  private readonly counter = new PartCounter()
  private readonly numbers = new Map<Schema, number>()
  private readonly declared = new Map<string, Declaration>()
  private readonly waiting: (() => void)[] = []

  constructor(
    private readonly documents: Documents,
    private readonly connectScalar: ConnectScalar,
  ) {}

  declare(root: Schema): Declaration {
    const declared = this.shapeOf([root])
    for (const fill of this.waiting) fill()
    return declared
  }

  private shapeOf(schemas: unknown[]): Declaration {
    const parts = this.partsOf(schemas)
    const key = parts.map((part) => this.numbers.get(part) ?? this.numbers.set(part, this.numbers.size).size - 1).join()
    const declared = this.declared.get(key) ?? this.merge(parts)
    this.declared.set(key, declared)
    return declared
  }

  /** All the schemas that may speak of one place. */
  private partsOf(schemas: unknown[]): Schema[] {
    const parts = new Set(schemas.filter(isObject))
    for (const part of parts) {
      this.counter.add()
      const inner = [this.documents.target(part), part.allOf, part.anyOf, part.oneOf, part.then, part.else]
      for (const each of inner.flat()) if (isObject(each)) parts.add(each)
    }
    // Only these matter, so that all references to one schema get one shape, which is how recursion shows.
    return [...parts].filter((part) => typesOf(part).length > 0 || part.format !== undefined)
  }

  private merge(parts: Schema[]): Declaration {
    const types = new Set(parts.flatMap(typesOf))
    types.delete('null')
    if (types.has('number')) types.delete('integer')
    const [type] = types
    if (types.size !== 1)
      return types.size === 0 && parts.length > 0 ? { ...scalar('string'), isGuess: true } : ANYTHING
    const typed = parts.filter((part) => typesOf(part).some((each) => each !== 'null'))
    if (type === 'object') return this.object(typed)
    if (type !== 'array') return this.scalar(type, typed, parts)
    const isTuple = typed.some(({ items, prefixItems }) => Array.isArray(items) || prefixItems !== undefined)
    const items = typed.flatMap((part) => [part.items, part.prefixItems, isTuple && part.additionalItems].flat())
    return this.collection('array', items)
  }

  private collection(kind: 'array' | 'map', items: unknown[]): Declaration {
    const collection = { kind, items: ANYTHING as Declaration }
    this.waiting.push(() => {
      collection.items = this.shapeOf(items)
    })
    return collection
  }

  private object(parts: Schema[]): Declaration {
    const byName = new Map<string, unknown[]>()
    for (const [name, schema] of parts.flatMap(({ properties }) => Object.entries(Object(properties)))) {
      checkedName(name)
      this.counter.add()
      if (schema === false || !name.isWellFormed()) continue
      if (byName.get(name)?.push(schema) === undefined) byName.set(name, [schema])
    }
    if (byName.size === 0) {
      const values = parts.flatMap((part) => [
        part.additionalProperties,
        ...Object.values(Object(part.patternProperties)),
      ])
      return this.partsOf(values).length > 0 ? this.collection('map', values) : ANYTHING
    }
    const struct: DeclaredStruct = { kind: 'struct', members: [] }
    this.waiting.push(() => {
      struct.members = Array.from(byName, ([name, schemas]) => {
        const doc = schemas.map((schema) => Object(schema).description).find((text) => typeof text === 'string')
        return { name, shape: this.shapeOf(schemas), doc }
      })
    })
    return struct
  }

  private scalar(type: string, typed: Schema[], all: Schema[]): DeclaredScalar {
    const [first] = typed
    if (typed.length === 1 && (CONNECT_TYPES.has(first['connect.type']) || type === 'string')) {
      const kind = CONNECT_TYPES.get(first['connect.type']) ?? 'string'
      const declared = this.connectScalar(kind, first.title, first['connect.parameters'])
      if (declared.type !== 'string' || declared.meaning) return declared
    }
    if (type === 'boolean') return scalar(type)
    if (type === 'number') return scalar('double')
    if (type === 'integer')
      return scalar(typed.some(({ maximum }) => Number(maximum) > 2 ** 63) ? 'decimal(20,0)' : 'long')
    if (type !== 'string') return ANYTHING
    const formats = new Set(
      (typed.length === 1 ? all.filter(({ format }) => format) : typed).map(({ format }) => format),
    )
    return scalar(
      formats.size > 1 ? 'string' : formats.has('date-time') ? 'timestamp' : formats.has('date') ? 'date' : 'string',
    )
  }
}

/** The types that a schema names, or that its other keywords imply. */
function typesOf(schema: Schema): string[] {
  if (schema.type !== undefined) return listOf(schema.type).map(String)
  if (schema.properties ?? schema.additionalProperties ?? schema.patternProperties) return ['object']
  if (schema.items ?? schema.prefixItems) return ['array']
  return ('const' in schema ? [schema.const] : listOf(schema.enum)).map((value) => {
    if (typeof value === 'number') return Number.isInteger(value) ? 'integer' : 'number'
    return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value
  })
}
