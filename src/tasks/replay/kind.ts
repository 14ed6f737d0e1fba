import { createHash, randomUUID } from 'node:crypto'
import { z } from 'zod'
import type { SchemaText } from '../../core/schema-lookup.ts'
import { readTextFile } from '../../core/text-file.ts'
import type { Dataset } from '../../lake/lake.ts'
import type { LetterFilter } from '../../letters/filter.ts'
import type { Kind } from '../kind.ts'
import type { ReplayReport } from './replay.ts'

/** Data alone. It names no file and no module, so whoever can write to the store cannot make a node read or load one. */
const parameters = z.strictObject({
  filter: z
    .strictObject({
      id: z.union([z.string(), z.array(z.string())]),
      topic: z.string(),
      partition: z.number(),
      cause: z.string(),
      schemaId: z.string(),
      field: z.string(),
      message: z.string(),
      since: z.number(),
      until: z.number(),
    })
    .partial(),
  /** The schema's text. */
  writerSchema: z.string().optional(),
  /** The files that a .proto file imports. */
  references: z.array(z.object({ name: z.string(), text: z.string() })).optional(),
})

/**
 * A transform is code. A key or a text to look for is part of an event, of which a purge must leave no copy. And only a
 * person may ask to bypass a parser, not whoever can write to the store.
 */
export function canBeStored(replay: { filter: LetterFilter; transform?: unknown; bypassParser?: boolean }): boolean {
  const { key, withKey, contains, messagePart } = replay.filter
  return !replay.bypassParser && (replay.transform ?? key ?? withKey ?? contains ?? messagePart) === undefined
}

export function storedReplay(filter: LetterFilter, schema: SchemaText | undefined): z.input<typeof parameters> {
  const { id, topic, partition, cause, schemaId, field, message } = filter
  // JSON has no infinity. One that excludes every letter never gets as far as a task.
  const [since, until] = [filter.since, filter.until].map((time) => (Number.isFinite(time) ? time : undefined))
  return {
    filter: { id, topic, partition, cause, schemaId, field, message, since, until },
    writerSchema: schema?.text,
    references: schema?.references.length ? schema.references : undefined,
  }
}

/** Turns the letters that now parse into rows. */
export const replayKind = {
  name: 'replay' as const,
  command: ['dlq', 'replay'],
  parameters,
  isHomeOnly: true,
  digest,

  async work({ target, key, parameters, marks, signal, record, onProgress }) {
    const { parseWriterSchema, replayTable } = await import('./replay.ts')
    // `with` has the schema files read anew, as a replay mostly follows a change to one.
    const report = await replayTable(target.dataset.with({}), {
      id: `task ${key}`,
      filter: parameters.filter,
      writerSchema: parseWriterSchema(parameters.writerSchema, parameters.references),
      signal,
      onProgress,
      async marks({ isLast, report }) {
        if (isLast) await record(report)
        return isLast ? marks.last : marks.step
      },
    })
    return { report }
  },
} satisfies Kind<z.output<typeof parameters>, ReplayReport>

/** Two nodes with the same digest make the same of a letter. No secret goes into it. */
async function digest({ lake, config }: Dataset): Promise<string> {
  const { schemas, schemaRegistry } = lake.config
  const { schema, parser, schemaOverrides, unknownFields, key, headers, tombstones, partitionBy, current } = config
  // A daemon keeps the module that it started with, whatever the file holds now.
  if (parser.type === 'plugin') return randomUUID()
  const { avscFilesAt, readSchemaText } = await import('../../lake/schema-files.ts')
  const textOf = (file: string | undefined) => file && readTextFile(file)
  const files = [
    schema,
    parser.type === 'avro' ? parser.writerSchema : undefined,
    ...(await Promise.all(schemas.files.map(avscFilesAt))).flat(),
  ]
  const overrides = Object.entries(schemaOverrides).map(([id, file]) => readSchemaText(file, `schemaOverrides.${id}`))
  const registries = schemaRegistry?.url.map((url) => new URL(url)).map(({ origin, pathname }) => origin + pathname)
  const shape = [
    parser.type,
    unknownFields,
    config.typeConflicts,
    key,
    headers,
    tombstones,
    partitionBy,
    Object.keys(schemaOverrides),
    config.fields,
    config.skip,
    // An event that no merge could apply stays a letter.
    current && [current.changes, current.keyFields, current.orderBy],
  ]
  const lookup = [registries, schemaRegistry?.flavor, schemaRegistry?.prefixId, schemas.allowedUrls]
  const settings: unknown[] = [shape, lookup, await Promise.all([...overrides, ...files.map(textOf)])]
  if (parser.type === 'protobuf')
    settings.push({ ...parser, file: parser.file && (await readSchemaText(parser.file, 'parser.file')) })
  return createHash('sha256').update(JSON.stringify(settings)).digest('hex')
}
