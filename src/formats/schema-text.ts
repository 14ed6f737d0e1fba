import { jsonOf } from '../core/json.ts'
import type { FormatName, SchemaText } from '../core/schema-lookup.ts'

const COMMENTS = /\/\/.*|\/\*[\s\S]*?(\*\/|$)/g

/** For text that comes without its format: from a file, a plugin, a stored task or Apicurio's own API. */
export function formatOfText(text: string): FormatName {
  if (/^\s*(syntax|edition|package|import|option|message|enum)\b/.test(text.replace(COMMENTS, ''))) return 'protobuf'
  const json = Object(jsonOf(Buffer.from(text)))
  return '$schema' in json || json.type === 'object' ? 'json' : 'avro'
}

export const schemaOfText = (text: string): SchemaText => ({ format: formatOfText(text), text, references: [] })
