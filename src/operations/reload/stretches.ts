import { commandLine } from '../../core/command-line.ts'
import { forEachLimited, mapLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { byPartition, type SourcePartition } from '../../core/source.ts'
import type { Dataset } from '../../lake/lake.ts'
import { readLetterRuns } from '../../letters/read.ts'
import type { EpochName } from '../../table/adjustments.ts'
import { asFenced, retryFenced } from '../../table/commit.ts'
import { epochsByPartition, ofSameTopic, surviving } from '../../table/epochs.ts'
import { liveFiles } from '../../table/live-files.ts'
import { epochName, partitionKey } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { placeRanges, readPlacedRows } from '../../tasks/rows/placed-rows.ts'
import { PARALLEL_PARTITIONS } from '../scope.ts'
import { Standing } from '../status/standing.ts'
import { uncut } from './uncut.ts'

const FILES_AT_ONCE = 4

/** From the one time up to the other, in milliseconds. */
export interface TimeRange {
  from: number
  to: number
}

/** Offsets of one partition whose events one epoch holds. */
export interface Stretch {
  source: SourcePartition
  epoch: number
  start: number
  end: number
}

/** What the table has of a range, in one epoch. */
interface Held {
  first: number
  last: number
}

/**
 * The offsets that hold the range's events, as far as the table has read them, in order. Rejects if the table has an
 * event of the range that the log has lost: to retention, to a cut, or with an earlier topic of that name.
 */
export async function findStretches(dataset: Dataset, table: Table, sources: SourcePartition[], range: TimeRange) {
  const standing = await Standing.of(dataset, table)
  const epochs = epochsByPartition(table)
  const begun = sources.filter((source) => epochs.has(partitionKey(source))).sort(byPartition)
  const read = await mapLimited(begun, PARALLEL_PARTITIONS, (source) => uncut(dataset, source))
  const logs = new Map(
    await mapLimited(
      read,
      PARALLEL_PARTITIONS,
      async (source) => [partitionKey(source), await standing.logOf(source)] as const,
    ),
  )
  for (const source of read) {
    const log = logs.get(partitionKey(source))
    const hold = standing.isLost(source, log) ? standing.holdAt(source, log) : null
    if (hold)
      throw new NeedsAttentionError(`nothing was reloaded: ${hold.reason}`, { remedy: hold.remedy ?? undefined })
  }

  /** What each epoch has read of the log as it is now. Those of an earlier topic of that name are left out. */
  const spans = new Map<string, ReturnType<typeof surviving>[number] & { epoch: number }>()
  const ownOf = (source: SourcePartition) => ofSameTopic(epochs.get(partitionKey(source)) ?? [])
  for (const own of read.map(ownOf))
    for (const [index, span] of surviving(own).entries())
      spans.set(epochName(own[index]), { ...span, epoch: own[index].epoch })

  const { held, gone } = await survey(dataset, table, range, (epoch) => {
    const log = logs.get(partitionKey(epoch))
    return log && { start: log.start, next: spans.get(epochName(epoch))?.next ?? 0 }
  })
  if (gone.count > 0) throw noLongerHeld(dataset, range, gone)

  const stretches = await mapLimited(read, PARALLEL_PARTITIONS, async (source) => {
    const own = ownOf(source).map(epochName)
    const found = own.flatMap((name) => held.get(name) ?? [])
    // Timestamps need not rise, and the table tells how far the range's late events reach.
    const start = Math.min(await source.offsetAt(range.from), ...found.map(({ first }) => first))
    const end = Math.max(await source.offsetAt(range.to), ...found.map(({ last }) => last + 1))
    const limit = Math.min(end, logs.get(partitionKey(source))?.end ?? 0)
    return byNewestEpoch(
      source,
      start,
      limit,
      own.flatMap((name) => spans.get(name) ?? []),
    )
  })
  return stretches.flat()
}

/** Each offset belongs to the newest epoch that has read it. */
function byNewestEpoch(
  source: SourcePartition,
  start: number,
  end: number,
  spans: { epoch: number; start: number; next: number }[],
): Stretch[] {
  const edges = [start, end, ...spans.flatMap((span) => [span.start, span.next])].filter(
    (edge) => edge >= start && edge <= end,
  )
  const rising = [...new Set(edges)].sort((a, b) => a - b)
  const stretches: Stretch[] = []
  for (const [index, edge] of rising.slice(0, -1).entries()) {
    const epoch = spans.findLast((span) => span.start <= edge && edge < span.next)?.epoch
    const last = stretches.at(-1)
    if (last?.end === edge && last.epoch === epoch) last.end = rising[index + 1]
    else if (epoch !== undefined) stretches.push({ source, epoch, start: edge, end: rising[index + 1] })
  }
  return stretches
}

interface Gone {
  count: number
  /** The latest of their timestamps, and its partition. */
  latest: number
  where: string
}

/** @param logOf the offsets at which Kafka could hold an epoch's events; nothing for a partition that is not to be reloaded */
function survey(
  dataset: Dataset,
  table: Table,
  { from, to }: TimeRange,
  logOf: (epoch: EpochName) => { start: number; next: number } | undefined,
) {
  return retryFenced(table, async () => {
    const held = new Map<string, Held>()
    const gone: Gone = { count: 0, latest: -Infinity, where: '' }
    function note(epoch: EpochName, offsets: ArrayLike<number>, times: ArrayLike<number>) {
      const log = logOf(epoch)
      const own = held.get(epochName(epoch)) ?? { first: Infinity, last: -Infinity }
      for (let at = 0; log && at < offsets.length; at++) {
        const [offset, time] = [offsets[at], times[at]]
        if (!(time >= from && time < to)) continue
        if (offset >= log.start && offset < log.next) {
          own.first = Math.min(own.first, offset)
          own.last = Math.max(own.last, offset)
        } else {
          gone.count++
          if (time > gone.latest) Object.assign(gone, { latest: time, where: `${epoch.topic}/${epoch.partition}` })
        }
      }
      held.set(epochName(epoch), own)
    }
    for await (const run of readLetterRuns(table, await dataset.letters(table), { since: from, until: to })) {
      const offsets = run.letters.map(({ offset }) => offset)
      note(
        run,
        offsets,
        run.letters.map(({ timestamp }) => timestamp ?? Number.NaN),
      )
    }
    const files = liveFiles(table).filter((file) => {
      const { min, max } = placeRanges(table, file).timestamp
      return max >= from && min < to
    })
    return forEachLimited(files, FILES_AT_ONCE, (file) =>
      readPlacedRows(table, file, ({ source, offsets, times }) => note(source, offsets, times)),
    )
      .then(() => ({ held, gone }))
      .catch(asFenced)
  })
}

function noLongerHeld({ name }: Dataset, { to }: TimeRange, { count, latest, where }: Gone) {
  const iso = (time: number) => new Date(time).toISOString()
  const rest = Math.floor(latest) + 1
  return new NeedsAttentionError(
    `nothing was reloaded: Kafka no longer holds ${count.toLocaleString('en')} of the rows and letters that ${name} has in this range, the latest of ${iso(latest)} in ${where}`,
    { remedy: rest < to ? commandLine`reload --dataset ${name} --from ${iso(rest)} --to ${iso(to)}` : undefined },
  )
}
