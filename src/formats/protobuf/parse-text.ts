import { createRequire } from 'node:module'
import type * as Library from 'protobufjs'
import { messageOf, NonRecoverableEventError } from '../../core/errors.ts'
import { checkSchemaSize, LIMITS, PartCounter } from '../../engine/limits.ts'
import { byFeatures, type DeclaredField, type DeclaredFile, type Features, type Scope } from './declarations.ts'
import { invalidSchema } from './schema.ts'

/** Only a run that meets Protobuf pays for loading it. */
const library = (): typeof Library => createRequire(import.meta.url)('protobufjs')

const STRINGS_AND_COMMENTS = /"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g
const MARKS = /\b(enum|oneof|extend)\s+[\w.]+\s*\{|\bgroup\s+\w+\s*=|[{};]/g

/** protobufjs only parses. Its look-up of names is laxer than protoc's, and its decoders are made at run time. */
export function parseText(source: string): DeclaredFile {
  const text = source.replace(/\r\n?/g, '\n')
  refuseBeyondLibrary(text)
  const { parse, Root, Namespace } = library()
  try {
    const root = new Root()
    const parsed = parse(text, root, { keepCase: true, alternateCommentMode: true })
    const scope = parsed.package ? root.define(parsed.package) : root
    const imports = [...(parsed.imports ?? []), ...(parsed.weakImports ?? [])]
    // The library gives the file's syntax and features to each of its top-level declarations.
    const first = scope.nestedArray.find((each) => each instanceof Namespace)
    const syntax = (first as { _edition?: string } | undefined)?._edition
    return { package: parsed.package ?? '', imports, ...scopeOf(scope, syntax, featuresOf(first)) }
  } catch (error) {
    throw invalidSchema(messageOf(error).slice(0, 200))
  }
}

/** The library's time grows with the square of a message's fields, and it trips over a group in a oneof. */
function refuseBeyondLibrary(text: string): void {
  checkSchemaSize(text)
  const parts = new PartCounter()
  const blocks = [{ kind: '', fields: 0 }]
  const extensions = { kind: 'extend', fields: 0 }
  let work = 0
  for (const [mark, kind = ''] of text.replace(STRINGS_AND_COMMENTS, ' ').matchAll(MARKS)) {
    const block = blocks[blocks.length - 1]
    if (mark === ';') work += block.kind === 'enum' ? 0 : block.fields++
    else if (mark === '}') blocks.length = Math.max(1, blocks.length - 1)
    else if (kind === 'oneof') blocks.push({ kind, fields: block.fields })
    else if (mark.endsWith('{')) blocks.push(kind === 'extend' ? extensions : { kind, fields: 0 })
    else if (block.kind === 'oneof')
      throw invalidSchema('it has a group in a oneof, which Sluice cannot read from .proto text')
    if (mark === '}' && block.kind === 'oneof') blocks[blocks.length - 1].fields = block.fields
    parts.add(block.kind === 'enum' ? 1 / 20 : mark === ';' ? 1 : 1 / 2)
    if (work > LIMITS.columns ** 2 / 2)
      throw new NonRecoverableEventError(
        'LIMIT_EXCEEDED',
        `a message has over ${LIMITS.columns} fields, or several have thousands`,
      )
  }
}

const featuresOf = (object: Library.ReflectionObject | undefined): Features => Object(object?.getOption('features'))

function scopeOf({ nestedArray }: Library.NamespaceBase, syntax: string | undefined, features: Features): Scope {
  const { Type, Enum, Field } = library()
  const declare = (field: Library.Field) => fieldOf(field, syntax, features)
  return {
    messages: nestedArray
      .filter((each) => each instanceof Type)
      .map((type) => ({
        name: type.name,
        fields: type.fieldsArray.filter(({ declaringField }) => !declaringField).map(declare),
        isEntry: type.getOption('map_entry') === true,
        ...scopeOf(type, syntax, features),
      })),
    enums: nestedArray
      .filter((each) => each instanceof Enum)
      .map(({ name, values }) => ({ name, values: Object.entries(values) })),
    extensions: nestedArray
      .filter((each) => each instanceof Field)
      .map((field) => ({ ...declare(field), extendee: field.extend ?? '' })),
  }
}

function fieldOf(field: Library.Field, syntax: string | undefined, features: Features): DeclaredField {
  const { name, id, type, repeated, partOf, parent, comment } = field
  const { rule, keyType } = field as { rule?: string; keyType?: string }
  const chosen = byFeatures(syntax, featuresOf(field), features)
  const isGroup =
    (parent?.get(type) as { group?: boolean } | null)?.group === true && name.toLowerCase() === type.toLowerCase()
  const isOptional = field.getOption('proto3_optional') === true
  const meta = Object(field.parsedOptions?.find((option) => '(confluent.field_meta)' in option))[
    '(confluent.field_meta)'
  ]
  const params: { key: string; value: string }[] = [meta?.params ?? []].flat()
  return {
    name: isGroup ? name.toLowerCase() : name,
    number: id,
    type,
    keyType,
    presence: repeated || keyType ? 'repeated' : rule === 'required' ? rule : isOptional ? 'explicit' : chosen.presence,
    oneof: isOptional ? undefined : partOf?.name,
    isGroup: isGroup || chosen.isGroup,
    doc: typeof meta?.doc === 'string' ? meta.doc : (comment ?? undefined),
    params: Object.fromEntries(params.map(({ key, value }) => [key, value])),
  }
}
