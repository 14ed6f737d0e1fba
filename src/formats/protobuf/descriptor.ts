import { byFeatures, type DeclaredField, type DeclaredFile, type Features, type Scope } from './declarations.ts'
import { readFrame } from './fields.ts'
import { Linker } from './link.ts'
import { parseText } from './parse-text.ts'
import { invalidSchema, type MessageType } from './schema.ts'
import type { Tree } from './tree.ts'

// Confluent's clients for Python, Go and .NET register a file's descriptor in base64, which some registries give back as it is.

/** The parts of Google's descriptor.proto, and of Confluent's option 1088, that say how to read a message. */
const DESCRIPTORS = `syntax = "proto3";
  message File {
    string package = 2; repeated string imports = 3; repeated Message messages = 4; repeated Enum enums = 5;
    repeated Field extensions = 7; FileOptions options = 8; string syntax = 12;
  }
  message FileOptions { Features features = 50; }
  message Message {
    string name = 1; repeated Field fields = 2; repeated Message messages = 3; repeated Enum enums = 4;
    repeated Field extensions = 6; MessageOptions options = 7;
  }
  message MessageOptions { bool is_entry = 7; }
  message Enum { string name = 1; repeated EnumValue values = 2; }
  message EnumValue { string name = 1; int32 number = 2; }
  message Field {
    string name = 1; string extendee = 2; int32 number = 3; int32 label = 4; int32 type = 5; string type_name = 6;
    FieldOptions options = 8; optional int32 oneof = 9; bool is_optional = 17;
  }
  message FieldOptions { Features features = 21; Meta meta = 1088; }
  message Features { int32 field_presence = 1; int32 message_encoding = 5; }
  message Meta { string doc = 1; map<string, string> params = 2; }`

/** By their numbers in a descriptor, from 1. */
const TYPES = `double float int64 uint64 int32 fixed64 fixed32 bool string group message bytes uint32 enum sfixed32
  sfixed64 sint32 sint64`.split(/\s+/)
const LABELS = [undefined, undefined, 'required', 'repeated'] as const

let fileType: MessageType | undefined

export const isDescriptor = (text: string) => /^[A-Za-z\d+/]+={0,2}$/.test(text.trim())

export function parseDescriptor(text: string): DeclaredFile {
  fileType ??= new Linker([parseText(DESCRIPTORS)]).message('File') as MessageType
  const bytes = Buffer.from(text, 'base64')
  const { tree, failure } = readFrame(fileType, { bytes, start: 0, end: bytes.length })
  if (failure) throw invalidSchema('it is neither .proto text nor a descriptor in base64')
  const file = new Parts(tree)
  const declare = (field: Parts) => fieldOf(field, file.text('syntax'), featuresOf(file))
  return { package: file.text('package'), imports: file.all('imports').map(String), ...scopeOf(file, declare) }
}

/** A descriptor's fields by name. */
class Parts {
  constructor(private readonly tree: Tree) {}

  all(name: string) {
    return this.tree.fields.get(this.field(name))?.map(({ value }) => value) ?? []
  }

  list = (name: string) => this.all(name).map((value) => new Parts(value as Tree))
  part = (name: string) => new Parts(this.value(name) as Tree)
  text = (name: string) => this.value(name) as string
  number = (name: string) => Number(this.value(name))

  private value = (name: string) => this.tree.get(this.field(name).number)
  private field = (name: string) => this.tree.type.fields.filter((field) => field.name === name)[0]
}

function featuresOf(holder: Parts): Features {
  const features = holder.part('options').part('features')
  return {
    field_presence: [undefined, 'EXPLICIT', 'IMPLICIT', 'LEGACY_REQUIRED'][features.number('field_presence')],
    message_encoding: [undefined, 'LENGTH_PREFIXED', 'DELIMITED'][features.number('message_encoding')],
  }
}

function scopeOf(scope: Parts, declare: (field: Parts) => DeclaredField): Scope {
  return {
    messages: scope.list('messages').map((message) => ({
      name: message.text('name'),
      fields: message.list('fields').map(declare),
      isEntry: message.part('options').number('is_entry') === 1,
      ...scopeOf(message, declare),
    })),
    enums: scope.list('enums').map((each) => ({
      name: each.text('name'),
      values: each.list('values').map((value) => [value.text('name'), value.number('number')]),
    })),
    extensions: scope.list('extensions').map((field) => ({ ...declare(field), extendee: field.text('extendee') })),
  }
}

function fieldOf(field: Parts, syntax: string, features: Features): DeclaredField {
  const chosen = byFeatures(syntax, featuresOf(field), features)
  const type = TYPES[field.number('type') - 1]
  const isOptional = field.number('is_optional') === 1
  const meta = field.part('options').part('meta')
  return {
    name: field.text('name'),
    number: field.number('number'),
    type: field.text('type_name') || (type ?? ''),
    presence: LABELS[field.number('label')] ?? (isOptional ? 'explicit' : chosen.presence),
    oneof: isOptional ? undefined : field.all('oneof').map(String)[0],
    isGroup: type === 'group' || chosen.isGroup,
    doc: meta.text('doc') || undefined,
    params: Object.fromEntries(meta.list('params').map((entry) => [entry.text('key'), entry.text('value')])),
  }
}
