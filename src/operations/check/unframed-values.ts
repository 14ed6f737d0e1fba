import type { SourcePartition } from '../../core/source.ts'
import { BuiltInFraming } from '../../formats/framing.ts'
import { NOTHING, WriterSchema } from '../../formats/writer-schema.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'
import { newestEvents } from './samples.ts'

/** How a topic's newest values name their schema, tombstones aside. */
export interface ValueKinds {
  json: number
  /** Those that name no schema and are no JSON either. */
  bare: number
  framed: number
}

/** Undefined if the dataset has its own way to read values that name no schema. The registry is not asked. */
export async function countValueKinds(
  { parser, writerSchema, takesJson, resolver }: RowSettings,
  partitions: SourcePartition[] | undefined,
  topic: string,
): Promise<ValueKinds | undefined> {
  if (parser || writerSchema || takesJson) return undefined
  const framing = new BuiltInFraming(resolver.cache, 'value', undefined, 'if-likely')
  const kinds = { json: 0, bare: 0, framed: 0 }
  for await (const slice of newestEvents(partitions, topic)) {
    for (let at = 0; at < slice.count; at++) {
      const found = framing.locate(slice, at)
      if (found === NOTHING) continue
      if (found instanceof WriterSchema) kinds[found.type.isJson && !found.fromRegistry ? 'json' : 'framed']++
      else kinds[found.reason === 'failed' && found.cause.kind === 'unknown-framing' ? 'bare' : 'framed']++
    }
  }
  return kinds
}

/** A stray does not make a topic one of JSON. */
export const holdsJson = ({ json, bare, framed }: ValueKinds) => json > 0 && json >= bare + framed

/** Bad events come and go, but where none lands the config is at fault. */
export function unframedProblem(topic: string, kinds: ValueKinds): string | undefined {
  const { json, bare, framed } = kinds
  if (framed > 0 || json + bare === 0) return undefined
  const remedy = holdsJson(kinds)
    ? 'they are JSON that names no schema. Give the dataset "parser": "json"'
    : 'they name no schema. Give the dataset a parser with their writerSchema or their .proto file, or a plugin'
  return `the newest values of ${topic} would all fail, as ${remedy}`
}
