import { checkedName } from '../../engine/limits.ts'
import { namespaceOf } from '../names.ts'
import { BUILT_IN_FILES, WELL_KNOWN } from './built-in.ts'
import type { DeclaredField, DeclaredFile, DeclaredMessage, Scope } from './declarations.ts'
import { parseText } from './parse-text.ts'
import {
  type EnumType,
  invalidSchema,
  isScalarKind,
  type MessageType,
  type ProtoField,
  type ProtoType,
} from './schema.ts'

const MOST_FIELD_NUMBER = 2 ** 29 - 1

let builtIn: DeclaredFile[] | undefined

export const qualified = (scope: string, name: string) => (scope ? `${scope}.${name}` : name)

const newMessage = (name: string, isEntry: boolean): MessageType => ({
  kind: 'message',
  name,
  fields: [],
  byNumber: new Map(),
  isEntry,
  wellKnown: WELL_KNOWN.get(name),
})

/** Looks up the names in some files, as protoc does. Only what a message uses needs to be there. */
export class Linker {
  private readonly types = new Map<string, EnumType | MessageType>()
  /** The names of messages and packages, in which a dotted name can go on. */
  private readonly scopes = new Set<string>()
  /** Each message's fields, with the scope in which they were written, until they are linked. */
  private readonly unlinked = new Map<MessageType, [DeclaredField, scope: string][]>()

  /** Of two declarations of a name, the first counts. A well-known type is always the built-in one. */
  constructor(files: DeclaredFile[]) {
    builtIn ??= BUILT_IN_FILES.map(parseText)
    const extensions: [Scope['extensions'][number], string][] = []
    const declare = ({ messages, enums, extensions: own }: Scope, scope: string, isBuiltIn: boolean) => {
      for (const { name, values } of enums) this.addEnum(qualified(scope, name), values)
      for (const extension of own) extensions.push([extension, scope])
      for (const message of messages) {
        const name = qualified(scope, message.name)
        if (this.types.has(name) || (WELL_KNOWN.has(name) && !isBuiltIn)) continue
        this.addMessage(name, message)
        declare(message, name, isBuiltIn)
      }
    }
    for (const [index, file] of [...files, ...builtIn].entries()) {
      for (let name = checkedName(file.package); name; name = namespaceOf(name)) this.scopes.add(name)
      declare(file, file.package, index >= files.length)
    }
    for (const [extension, scope] of extensions)
      this.unlinked.get(this.find(extension.extendee, scope) as MessageType)?.push([extension, scope])
  }

  /** Links all that it reaches. Undefined if there is no such message. */
  message(name: string): MessageType | undefined {
    const root = this.types.get(name)
    if (root?.kind !== 'message') return undefined
    const reached = new Map<MessageType, ProtoField[]>()
    const waiting = new Set([root])
    for (const message of waiting) {
      const fields = this.unlinked.get(message)?.map(([field, scope]) => this.link(field, scope, message, waiting))
      if (fields) reached.set(message, ordered(message, fields))
    }
    // Only now, so that a failure leaves nothing half linked.
    for (const [message, fields] of reached) {
      this.unlinked.delete(message)
      message.fields = fields
      message.byNumber = new Map(fields.map((field) => [field.number, field]))
    }
    return root
  }

  private addEnum(name: string, values: [string, number][]): void {
    if (this.types.has(checkedName(name))) return
    const names = new Map(values.map(([value, number]) => [number, checkedName(value)] as const).reverse())
    this.types.set(name, { kind: 'enum', name, names, numbers: new Map(values) })
  }

  private addMessage(name: string, { fields, isEntry }: DeclaredMessage): void {
    const message = newMessage(checkedName(name), isEntry)
    this.types.set(name, message)
    this.scopes.add(name)
    this.unlinked.set(
      message,
      fields.map((field) => [field, name]),
    )
  }

  private link(declared: DeclaredField, scope: string, holder: MessageType, waiting: Set<MessageType>): ProtoField {
    const { keyType, ...field } = declared
    const place = qualified(holder.name, checkedName(field.name))
    if (!(field.number >= 1 && field.number <= MOST_FIELD_NUMBER)) throw invalidSchema(`${place} has no valid number`)
    const type = keyType ? this.entry(place, scope, keyType, field.type) : this.typeOf(field.type, scope, place)
    if (type.kind === 'message') waiting.add(type)
    const isMessage = type.kind === 'message'
    if (isMessage && type.isEntry && field.presence !== 'repeated') throw invalidSchema(`${place} is a lone map entry`)
    const isExplicit = isMessage || field.oneof !== undefined || 'extendee' in field
    const presence = holder.isEntry ? 'implicit' : field.presence
    return {
      ...field,
      type,
      presence: presence === 'implicit' && isExplicit ? 'explicit' : presence,
      isGroup: field.isGroup && isMessage && !type.isEntry && !holder.isEntry,
    }
  }

  private entry(name: string, scope: string, key: string, value: string): MessageType {
    const entry = newMessage(name, true)
    this.unlinked.set(entry, [
      [{ name: 'key', number: 1, type: key, presence: 'implicit' }, scope],
      [{ name: 'value', number: 2, type: value, presence: 'implicit' }, scope],
    ])
    return entry
  }

  private typeOf(name: string, scope: string, place: string): ProtoType {
    const type = isScalarKind(name) ? { kind: name } : this.find(checkedName(name), scope)
    if (type) return type
    throw invalidSchema(`${place} has the type ${name}, which neither it nor what it imports defines`)
  }

  /** The innermost scope that has the name's first part must have the rest. */
  private find(name: string, from: string): EnumType | MessageType | undefined {
    if (name.startsWith('.')) return this.types.get(name.slice(1))
    const [first] = name.split('.')
    const known = first === name ? this.types : this.scopes
    let scope = from
    while (scope && !known.has(qualified(scope, first))) scope = namespaceOf(scope)
    return this.types.get(qualified(scope, name))
  }
}

/** An entry's key comes first. An extension whose name is taken gets its number after it. */
function ordered({ name, isEntry }: MessageType, fields: ProtoField[]): ProtoField[] {
  if (new Set(fields.map(({ number }) => number)).size < fields.length)
    throw invalidSchema(`${name} has a field number twice`)
  const names = new Set<string>()
  for (const field of fields) {
    while (names.has(field.name)) field.name += `_${field.number}`
    names.add(field.name)
  }
  if (!isEntry) return fields
  const [key, value, more] = fields.sort((a, b) => a.number - b.number)
  if (more || value?.number !== 2 || ['message', 'enum', 'float', 'double', 'bytes'].includes(key.type.kind))
    throw invalidSchema(`${name} is no entry of a map`)
  return fields
}
