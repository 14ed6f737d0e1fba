import type { ProtoField } from './schema.ts'

// What a .proto file declares, before the names in it are looked up.

export interface Scope {
  /** In the order that message indexes count. */
  messages: DeclaredMessage[]
  enums: { name: string; values: [name: string, number: number][] }[]
  extensions: (DeclaredField & { extendee: string })[]
}

export interface DeclaredFile extends Scope {
  package: string
  imports: string[]
}

export interface DeclaredMessage extends Scope {
  name: string
  fields: DeclaredField[]
  isEntry: boolean
}

export interface DeclaredField extends Omit<ProtoField, 'type'> {
  /** A scalar's kind, or a name as it is written. */
  type: string
  /** Of a field that is written as `map<key, type>`, whose entry is not among the messages. */
  keyType?: string
}

/** The settings of an edition that change how a field is read. proto2 and proto3 are two fixed choices of them. */
export interface Features {
  field_presence?: unknown
  message_encoding?: unknown
}

/** For a field without a label. Its own features go before its file's. */
export function byFeatures(syntax: string | undefined, own: Features, file: Features) {
  const presence = own.field_presence ?? file.field_presence ?? (syntax === 'proto3' ? 'IMPLICIT' : 'EXPLICIT')
  return {
    presence: presence === 'IMPLICIT' ? 'implicit' : presence === 'LEGACY_REQUIRED' ? 'required' : 'explicit',
    isGroup: (own.message_encoding ?? file.message_encoding) === 'DELIMITED',
  } as const
}
