import protobuf from 'protobufjs'
import { converterOf, kindOf, unscaled } from './kinds.mjs'

const TIMESTAMP_FILE = 'google/protobuf/timestamp.proto'
const LABELS = { nullable: 'optional', array: 'repeated' }
/** Protobuf has no decimal that every peer knows, so those are counts of cents. */
const SCALARS = {
  string: 'string',
  boolean: 'bool',
  int: 'int32',
  long: 'int64',
  double: 'double',
  decimal: 'int64',
  'timestamp-millis': 'google.protobuf.Timestamp',
}
/** Confluent's list of indexes that names a file's first message. */
const FIRST_MESSAGE = 0

/** The messages, each with `fields`, and the enums, each with `symbols`, that a record needs. It comes first. */
export function definitionsOf(root) {
  const definitions = []
  function define(type) {
    const definition = { name: type.name, symbols: type.symbols }
    definitions.push(definition)
    definition.fields = type.fields?.map(({ name, type }, index) => {
      const label = LABELS[kindOf(type)]
      const single = label ? (type.items ?? type[1]) : type
      return { name, number: index + 1, label, type: SCALARS[kindOf(single)] ?? define(single), kind: kindOf(single) }
    })
    return type.name
  }
  define(root)
  return definitions
}

export function protoText(root) {
  const blocks = definitionsOf(root).flatMap(({ name, fields, symbols }) => [
    `${fields ? 'message' : 'enum'} ${name} {`,
    ...(fields?.map(({ label, type, name, number }) => `  ${label ? `${label} ` : ''}${type} ${name} = ${number};`) ??
      symbols.map((symbol, number) => `  ${symbol} = ${number};`)),
    '}',
  ])
  return ['syntax = "proto3";', `import "${TIMESTAMP_FILE}";`, ...blocks, ''].join('\n')
}

export function protobufWriter(type) {
  const root = protobuf.Root.fromJSON(protobuf.common.get(TIMESTAMP_FILE))
  protobuf.parse(protoText(type), root, { keepCase: true })
  const message = root.resolveAll().lookupType(type.name)
  const convert = converterOf(type, {
    'timestamp-millis': (millis) => ({ seconds: Math.floor(millis / 1000), nanos: (millis % 1000) * 1e6 }),
    decimal: unscaled,
    enum: (symbol, { symbols }) => symbols.indexOf(symbol),
  })
  return (datum) => message.encode(convert(datum), protobuf.Writer.create().uint32(FIRST_MESSAGE)).finish()
}
