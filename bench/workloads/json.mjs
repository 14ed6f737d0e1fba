import { converterOf, kindOf, unscaled } from './kinds.mjs'

const SCALARS = {
  string: { type: 'string' },
  boolean: { type: 'boolean' },
  int: { type: 'integer' },
  long: { type: 'integer' },
  double: { type: 'number' },
  decimal: { type: 'number' },
  'timestamp-millis': { type: 'string', format: 'date-time' },
}

export function jsonSchemaOf(type) {
  switch (kindOf(type)) {
    case 'nullable':
      return jsonSchemaOf(type[1])
    case 'array':
      return { type: 'array', items: jsonSchemaOf(type.items) }
    case 'enum':
      return { type: 'string', enum: type.symbols }
    case 'record':
      return {
        title: type.name,
        type: 'object',
        properties: Object.fromEntries(type.fields.map(({ name, type }) => [name, jsonSchemaOf(type)])),
        required: type.fields.filter(({ type }) => kindOf(type) !== 'nullable').map(({ name }) => name),
      }
    default:
      return SCALARS[kindOf(type)]
  }
}

export function jsonWriter(type) {
  const convert = converterOf(type, {
    'timestamp-millis': (millis) => new Date(millis).toISOString(),
    decimal: (bytes, { scale }) => unscaled(bytes) / 10 ** scale,
  })
  return (datum) => Buffer.from(JSON.stringify(convert(datum)))
}
