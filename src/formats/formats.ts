import { NonRecoverableEventError } from '../core/errors.ts'
import type { FormatName, SchemaText } from '../core/schema-lookup.ts'
import { avro } from './avro/avro.ts'
import { connectScalar } from './avro/declaration.ts'
import type { EventFormat, EventType } from './format.ts'
import { jsonFormat } from './json/json.ts'

// This is the only file that imports a format's folder. It loads the decoder, so a command that reads no events imports
// it lazily or not at all. A format loads a library only when it first needs it.

const FORMATS: Partial<Record<FormatName, EventFormat>> = { avro, json: jsonFormat(connectScalar) }

/** Throws `NonRecoverableEventError`. */
export function parseSchema({ format = 'avro', text, references }: SchemaText): EventType {
  const type = FORMATS[format]?.parse(text, references)
  if (type) return type
  throw new NonRecoverableEventError('MISSING_SCHEMA', `the schema is ${format.toUpperCase()}, not Avro`, {
    kind: 'other-format',
  })
}

export { branchIndex } from './avro/branch-index.ts'
export { isContainer, unpackContainer } from './avro/container/message.ts'
export { windowedBody, windowedSchema } from './avro/windowed.ts'
export { findEnvelope } from './json/envelope.ts'
export { inferredJson } from './json/json.ts'
export * as jsonLines from './json/lines.ts'
export { avro }
