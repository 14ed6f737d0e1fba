import { createHash, randomUUID } from 'node:crypto'
import { z } from 'zod'
import type { Config, DatasetConfig } from '../../config/load.ts'
import { readTextFile } from '../../config/load.ts'
import { parseSchema } from '../../formats/legacy.ts'
import { WriterSchema } from '../../formats/writer-schema.ts'
import { loadShared } from '../../lake/dataset.ts'
import { avscFilesAt } from '../../lake/schema-files.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import type { LetterFilter } from '../../letters/filter.ts'
import type { TaskContext } from '../context.ts'
import { checked, type Work } from '../kind.ts'
import { replayTable } from './replay.ts'
import type { ReplayReport } from './replayer.ts'
import { sinkForLetters } from './sink.ts'

/** Data alone. It names no file and no module, so whoever can write to the store cannot make a node read or load one. */
const replayParameters = z.strictObject({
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
})

/**
 * A transform is code. A key or a text to look for is part of an event, of which a purge must leave no copy. And only a
 * person may ask to bypass a parser, not whoever can write to the store.
 */
export function canBeStored(replay: { filter: LetterFilter; transform?: unknown; bypassParser?: boolean }): boolean {
  const { key, contains, messagePart } = replay.filter
  return !replay.bypassParser && (replay.transform ?? key ?? contains ?? messagePart) === undefined
}

export function storedReplay(filter: LetterFilter, writerSchema: string | undefined): z.input<typeof replayParameters> {
  const { id, topic, partition, cause, schemaId, field, message } = filter
  // JSON has no infinity. One that excludes every letter never gets as far as a task.
  const [since, until] = [filter.since, filter.until].map((time) => (Number.isFinite(time) ? time : undefined))
  return { filter: { id, topic, partition, cause, schemaId, field, message, since, until }, writerSchema }
}

export function replayWork(context: TaskContext, target: ConfiguredTable): Work<ReplayReport> {
  return async ({ key, parameters, marks, signal, record, onProgress }) => {
    const { config, store, capacity, log, node, clock } = context
    const { filter, writerSchema } = checked(replayParameters, parameters)
    const type = writerSchema === undefined ? undefined : parseSchema(writerSchema)
    // Loaded anew, as a replay mostly follows a change to a schema file.
    const sink = await sinkForLetters({ ...(await loadShared(config, log)), store, capacity }, target)
    const report = await replayTable(
      { ...sink, node, clock },
      {
        id: `task ${key}`,
        filter,
        writerSchema: type && new WriterSchema(type),
        signal,
        onProgress: ({ matched }) => onProgress(matched),
        async marks({ isLast, report }) {
          if (isLast) await record(report)
          return isLast ? marks.last : marks.step
        },
      },
    )
    return { report }
  }
}

/** Two nodes with the same digest make the same of a letter. No secret goes into it. */
export async function replaySettings({ schemas, schemaRegistry }: Config, dataset: DatasetConfig): Promise<string> {
  const { schema, parser, schemaOverrides, unknownFields, key, headers, tombstones, partitionBy } = dataset
  // A daemon keeps the module that it started with, whatever the file holds now.
  if (parser.type === 'plugin') return randomUUID()
  const textOf = (file: string | undefined) => file && readTextFile(file)
  const files = [
    schema,
    parser.writerSchema,
    ...Object.values(schemaOverrides),
    ...(await Promise.all(schemas.files.map(avscFilesAt))).flat(),
  ]
  const registries = schemaRegistry?.url.map((url) => new URL(url)).map(({ origin, pathname }) => origin + pathname)
  const shape = [unknownFields, key, headers, tombstones, partitionBy, Object.keys(schemaOverrides)]
  const settings = [shape, registries, schemas.allowedUrls, await Promise.all(files.map(textOf))]
  return createHash('sha256').update(JSON.stringify(settings)).digest('hex')
}
