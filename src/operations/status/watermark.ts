import type { SourcePartition } from '../../core/source.ts'
import type { Backlog } from '../../sink/stall.ts'
import { scanEvents } from '../../sources/scan.ts'
import type { LogStanding } from './standing.ts'

/** A backlog can be too long to read for a glance. */
const EVENTS_LOOKED_AT = 10_000

export interface Watermark extends Backlog {
  /** Every event of the log up to this time has landed. NaN if that is not known. */
  time: number
  /** True if events that were not looked at may be older: those of a long backlog, or of an open transaction. */
  isEstimate: boolean
}

/** @param now a time from before the log's end was asked for */
export async function watermarkOf(
  source: SourcePartition,
  log: LogStanding,
  now: number,
  signal?: AbortSignal,
): Promise<Watermark> {
  if (log.loss) return { time: Number.NaN, isEstimate: false }
  let oldest = Infinity
  let seen = 0
  await scanEvents(source, { from: log.next, to: log.end, signal }, (_, timestamp) => {
    oldest = Math.min(oldest, timestamp)
    return ++seen <= EVENTS_LOOKED_AT
  })
  const isOpen = log.written > log.end
  const backlog = { oldest: seen > 0 ? oldest : undefined, openSince: isOpen ? await source.openSince?.() : undefined }
  if (seen > 0 || !isOpen)
    return { ...backlog, time: Math.min(oldest - 1, now), isEstimate: isOpen || seen > EVENTS_LOOKED_AT }

  // The events of an open transaction cannot be read, so the last one before them stands in.
  let last = Number.NaN
  const from = Math.max(log.end - EVENTS_LOOKED_AT, log.start)
  await scanEvents(source, { from, to: log.end, signal }, (_, timestamp) => {
    last = timestamp
  })
  return { ...backlog, time: Math.min(last, now), isEstimate: true }
}
