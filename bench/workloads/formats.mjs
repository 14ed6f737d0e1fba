import avro from 'avsc'
import { jsonSchemaOf, jsonWriter } from './json.mjs'
import { protobufWriter, protoText } from './protobuf.mjs'

/**
 * The same events in each format, by the registry's name for it. A workload gives its events an Avro type. `schemaOf` that
 * is what the registry gets. A `writerOf` it puts a datum in a buffer, and returns where it ends, or less than 0.
 */
export const FORMATS = {
  AVRO: {
    schemaOf: (type) => type,
    writerOf(schema, { wrapUnions = false }) {
      const type = avro.Type.forSchema(schema, { wrapUnions })
      return (datum, buffer, at) => type.encode(datum, buffer, at)
    },
  },
  PROTOBUF: { schemaOf: protoText, writerOf: copying(protobufWriter) },
  JSON: { schemaOf: jsonSchemaOf, writerOf: copying(jsonWriter) },
}

function copying(encoderOf) {
  return (type) => {
    const encode = encoderOf(type)
    return (datum, buffer, at) => {
      const bytes = encode(datum)
      return bytes.copy(buffer, at) === bytes.length ? at + bytes.length : -1
    }
  }
}
