import { definitionsOf } from '../../workloads/protobuf.mjs'

/** By a field's type: prost's name for it, and its column in src/prost_columns.rs. */
const SCALARS = {
  string: ['string', 'StringBuilder'],
  bool: ['bool', 'BooleanBuilder'],
  int32: ['int32', 'Int32Builder'],
  int64: ['int64', 'Int64Builder'],
  double: ['double', 'Float64Builder'],
  'google.protobuf.Timestamp': ['message', 'Times'],
}

function fieldSource({ name, number, label, type, kind }) {
  const [encoding, single] = SCALARS[type] ?? [kind === 'enum' ? 'int32' : 'message', `${type}Column`]
  const shape = label ?? (encoding === 'message' ? 'optional' : undefined)
  const column = shape ? `${shape === 'repeated' ? 'List' : 'Optional'}<${single}>` : single
  return `    #[prost(${[encoding, shape, `tag = "${number}"`].filter(Boolean).join(', ')})] ${name}: ${column},`
}

/** Rust source that compiles these records' messages into the loop, as prost's generator would. */
export function messagesSource(records) {
  const definitions = records
    .flatMap(definitionsOf)
    .map(({ name, fields, symbols }) =>
      fields
        ? [`message! { ${name}Message, ${name}Column,`, ...fields.map(fieldSource), '}'].join('\n')
        : `enumeration! { ${name}Column, ${JSON.stringify(symbols)} }`,
    )
  return [...definitions, `roots! { ${records.map(({ name }) => `"${name}" => ${name}Column`).join(', ')} }`].join('\n')
}
