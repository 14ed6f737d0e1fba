import { type Slice, SPAN, tooManyHeaders, VALUE_LENGTH } from '../../core/slice.ts'
import type { PartitionName } from '../../core/source.ts'
import { Frame } from '../format.ts'
import { type Framing, type FramingStop, located, NOTHING, type WriterSchema } from '../writer-schema.ts'
import type { Outcome, ParserPlugin } from './parser-plugin.ts'
import type { Parsed, PluginSchemas } from './plugin-call.ts'

/** The event of a partition that was parsed last. */
interface Latest extends PartitionName {
  epoch: number
  offset: number
  parsed: Outcome | undefined
}

/** A larger body that the decoder has seen is let go when another partition has its turn. */
const MOST_KEPT_BYTES = 4096

/**
 * Asks a parser plugin for each event's schema and body, once, however often the decoder stops at that event. The
 * event may come back in another slice.
 */
export class PluginFraming implements Framing {
  readonly frame = new Frame()
  private readonly partitions = new Map<string, Latest>()
  private current: Latest | undefined
  /** What the frame was pointed at last. */
  private seen: Parsed | undefined

  constructor(
    private readonly schemas: PluginSchemas,
    private readonly plugin: ParserPlugin,
  ) {}

  locate(slice: Slice, index: number, epoch: number): WriterSchema | FramingStop {
    if (slice.spans[index * SPAN + VALUE_LENGTH] < 0) return NOTHING
    const latest = this.latestOf(slice)
    const offset = slice.offsets[index]
    if (!latest.parsed || latest.offset !== offset || latest.epoch !== epoch) {
      const cause = tooManyHeaders(slice, index)
      if (cause) return located(cause)
      latest.offset = offset
      latest.epoch = epoch
      latest.parsed = undefined
      const parsed = this.plugin.parse(slice, index, epoch, this.schemas)
      if (parsed instanceof Promise) return { reason: 'parse', done: keep(parsed, latest) }
      latest.parsed = parsed
    }
    const { parsed } = latest
    if ('reason' in parsed) {
      latest.parsed = undefined
      return parsed
    }
    const { known, body } = parsed
    this.seen = parsed
    if (body) this.frame.point(body, 0, body.length, -1)
    return located(known)
  }

  private latestOf({ topic, partition }: PartitionName): Latest {
    const { current, seen } = this
    if (current?.topic === topic && current.partition === partition) return current
    if (current && current.parsed === seen && (seen?.body?.length ?? 0) > MOST_KEPT_BYTES) current.parsed = undefined
    const name = `${topic}/${partition}`
    this.current = this.partitions.get(name) ?? { topic, partition, epoch: 0, offset: -1, parsed: undefined }
    this.partitions.set(name, this.current)
    return this.current
  }
}

/** Apart from `locate`, whose variables would keep the slice alive while the parser hangs. */
async function keep(parsing: Promise<Outcome>, latest: Latest): Promise<void> {
  const { offset, epoch } = latest
  const parsed = await parsing
  if (latest.offset === offset && latest.epoch === epoch) latest.parsed = parsed
}
