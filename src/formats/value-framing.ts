import type { RowOptions } from '../sink/rows/row-writer.ts'
import { AvroFraming } from './avro/avro-framing.ts'
import type { Framing } from './frame.ts'
import { ParserPlugin } from './plugin/parser-plugin.ts'
import { PluginFraming } from './plugin/plugin-framing.ts'

/** Apart from the writer, so that showing one event need not load all that writes Parquet. */
export function valueFraming(options: RowOptions): Framing {
  const { framing, parser, parserName, writerSchema } = options
  const { cache } = options.resolver
  if (framing) return framing
  return parser
    ? new PluginFraming(cache, new ParserPlugin(parser, parserName))
    : new AvroFraming(cache, 'value', writerSchema)
}
