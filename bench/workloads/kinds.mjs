// The Avro types of events.mjs, as the other formats see them.

export const kindOf = (type) => (Array.isArray(type) ? 'nullable' : (type.logicalType ?? type.type ?? type))

/** A function that converts a datum: a value by the function for its kind, if any. Records leave their nulls out. */
export function converterOf(type, byKind) {
  const kind = kindOf(type)
  if (kind === 'nullable') return converterOf(type[1], byKind)
  if (kind === 'array') {
    const convert = converterOf(type.items, byKind)
    return (items) => items.map(convert)
  }
  if (kind !== 'record') return byKind[kind] ? (value) => byKind[kind](value, type) : (value) => value
  const fields = type.fields.map(({ name, type }) => [name, converterOf(type, byKind)])
  return (datum) => {
    const record = {}
    for (const [name, convert] of fields) if (datum[name] !== null) record[name] = convert(datum[name])
    return record
  }
}

export const unscaled = (bytes) => bytes.readIntBE(0, bytes.length)
