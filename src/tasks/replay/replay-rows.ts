import { ConfigError } from '../../core/errors.ts'
import { GivenFraming, JsonFraming } from '../../formats/replay-framings.ts'
import { WriterSchema } from '../../formats/writer-schema.ts'
import type { RowOptions } from '../../sink/rows/row-writer.ts'
import type { Mending } from './built-in-transforms.ts'

export interface Remedies extends Mending {
  writerSchema?: WriterSchema
  /** Reads the values as a dataset without a parser plugin would. */
  bypassParser?: boolean
}

/** Refuses to read letters past a parser plugin, unless a person has asked for just that. */
export function checkBypass({ parser }: RowOptions, { writerSchema, readsJson, bypassParser }: Remedies): void {
  if (!parser || bypassParser || !(writerSchema || readsJson)) return
  throw new ConfigError(
    `${readsJson ? '--transform' : '--writer-schema'}: would read the values without the dataset's parser plugin, so ` +
      'whatever that hides or checks would land as it is. Mend the plugin and replay without this option, or add --bypass-parser',
  )
}

/** How a replay reads its letters. */
export function replayRows(rows: RowOptions, { writerSchema, readsJson, bypassParser }: Remedies): RowOptions {
  if (!writerSchema && !readsJson) return bypassParser ? { ...rows, parser: undefined } : rows
  if (writerSchema && !readsJson) return { ...rows, framing: new GivenFraming(writerSchema, !!rows.writerSchema) }
  const { pinned } = rows.shape
  const schema = writerSchema ?? rows.writerSchema ?? (pinned && new WriterSchema(pinned.type))
  return { ...rows, framing: new JsonFraming(rows.resolver, schema) }
}
