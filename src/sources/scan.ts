import { SluiceError } from '../core/errors.ts'
import { type Slice, SPAN, VALUE_LENGTH } from '../core/slice.ts'
import { PositionLostError, type SourcePartition } from '../core/source.ts'

interface ScanRange {
  from: number
  to: number
  signal?: AbortSignal
}

/** A reader waits through any outage, which a command must not. */
const SILENCE = 30_000

/**
 * Calls back with each event that the log holds from `from` up to `to`, until the callback returns false. Events that
 * expire meanwhile are passed over.
 */
export async function scanEvents(
  source: SourcePartition,
  { from, to, signal }: ScanRange,
  visit: (offset: number, timestamp: number, isTombstone: boolean) => unknown,
): Promise<void> {
  if (from >= to) return
  signal?.throwIfAborted()
  const reader = source.read(from)
  const close = () => reader.close()
  const silence = setTimeout(close, SILENCE)
  signal?.addEventListener('abort', close)
  try {
    for (let next = from; next < to; silence.refresh()) {
      const slice: Slice | null = await reader.next()
      if (!slice)
        throw new SluiceError(
          'SOURCE_FAILED',
          `${source.topic}/${source.partition}: Kafka sent nothing from offset ${next} on`,
        )
      for (let index = 0; index < slice.count && slice.offsets[index] < to; index++) {
        const isTombstone = slice.spans[index * SPAN + VALUE_LENGTH] < 0
        if (visit(slice.offsets[index], slice.timestamps[index], isTombstone) === false) return
      }
      next = slice.nextOffset
    }
  } catch (error) {
    if (!(error instanceof PositionLostError && error.loss.kind === 'expired')) throw error
    await scanEvents(source, { from: error.loss.range.start, to, signal }, visit)
  } finally {
    clearTimeout(silence)
    signal?.removeEventListener('abort', close)
    close()
  }
}

/** Undefined if the range holds only markers, or what is aborted or compacted away. */
export async function firstEvent(source: SourcePartition, range: ScanRange) {
  let first: { offset: number; timestamp: number } | undefined
  await scanEvents(source, range, (offset, timestamp) => {
    first = { offset, timestamp }
    return false
  })
  return first
}

/**
 * The offset below which lie all of the log's events from before `time`. Timestamps need not rise, so this reads the
 * rest of the log, from `from` at the earliest.
 */
export async function endOfTime(
  source: SourcePartition,
  time: number,
  { from, to, signal }: ScanRange,
): Promise<number> {
  let end = Math.min(await source.offsetAt(time), to)
  await scanEvents(source, { from: Math.max(from, end), to, signal }, (offset, timestamp) => {
    if (!(timestamp >= time)) end = offset + 1
  })
  return end
}
