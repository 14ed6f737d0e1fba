import type { FormatName, SchemaText } from '../core/schema-lookup.ts'
import { avro } from './avro/avro.ts'
import { connectScalar } from './avro/declaration.ts'
import type { EventFormat, EventType } from './format.ts'
import { jsonFormat } from './json/json.ts'
import { protobuf } from './protobuf/protobuf.ts'

// This is the only file that imports a format's folder. It loads the decoder, so a command that reads no events imports
// it lazily or not at all. A format loads a library only when it first needs it.

const FORMATS: Record<FormatName, EventFormat> = { avro, protobuf, json: jsonFormat(connectScalar) }

/** Throws `NonRecoverableEventError`. */
export function parseSchema({ format = 'avro', text, references }: SchemaText): EventType {
  return FORMATS[format].parse(text, references)
}

export { branchIndex } from './avro/branch-index.ts'
export { isContainer, unpackContainer } from './avro/container/message.ts'
export { windowedBody, windowedSchema } from './avro/windowed.ts'
export { findEnvelope, isFollowed } from './json/envelope.ts'
export { inferredJson } from './json/json.ts'
export * as jsonLines from './json/lines.ts'
export { isPlainKey, plainKey } from './json/plain-key.ts'
export { importsOf } from './protobuf/protobuf.ts'
export { avro }
