import { roughly } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import { type Problem, problemOf } from '../../core/errors.ts'
import type { PartitionName, SourcePartition } from '../../core/source.ts'
import { ageOf, type Backlog, lagOf, stallOf } from '../../sink/stall.ts'
import { scanEvents } from '../../sources/scan.ts'
import { movedAt, partitionKey } from '../../table/positions.ts'
import type { HoldStatus, LogStanding, Standing } from './standing.ts'

/** From the best to the worst. */
const STATES = ['ok', 'waiting', 'stalled', 'parked'] as const
export type State = (typeof STATES)[number]

/** What takes Kafka to know is null without it. */
export interface Completeness {
  /** How many offsets have yet to be read. */
  lag: number | null
  /** The age of the oldest event that has yet to land; 0 if there is none. */
  lagSeconds: number | null
  /** An ISO time: every event in the log up to it has landed. */
  completeThrough: string | null
  /** True if a long backlog or an open transaction may hold older events than those that were looked at. */
  isEstimate: boolean
}

export interface Health {
  state: State
  /** An ISO time: when a commit last moved its offsets. */
  lastCommitAt: string | null
  /** The failure that it waits after, or is parked for. */
  hold: HoldStatus | null
  /** What else keeps it from being `ok`. */
  problem: Problem | null
}

export interface PartitionStatus extends PartitionName, Completeness, Health {
  epoch: number
  /** The next offset to read; null until the table has one. */
  offset: string | null
  end: string | null
  /** Those that are still there. */
  letters: number
  /** The topic's level in the fair queue of the daemons that read it. 0 is the best. */
  level: number
  /** Why Kafka did not tell about it. */
  error?: string
}

export const UNKNOWN: Completeness = { lag: null, lagSeconds: null, completeThrough: null, isEstimate: false }

/**
 * @param source is undefined if Kafka is not asked, does not answer, or does not have the partition
 * @param outage why Kafka does not answer
 */
export async function partitionStatus(
  standing: Standing,
  name: PartitionName,
  source: SourcePartition | undefined,
  outage: Problem | undefined,
  signal?: AbortSignal,
): Promise<Omit<PartitionStatus, 'letters' | 'level'>> {
  const { dataset, table } = standing
  const now = dataset.lake.clock.now()
  const position = standing.positions.get(partitionKey(name))
  const lastCommit = position && movedAt(table, position)
  const hang = standing.hangAt(name) ?? null
  const stored = {
    topic: name.topic,
    partition: name.partition,
    epoch: position?.epoch ?? 0,
    offset: position ? String(position.next) : null,
    lastCommitAt: ageOf(lastCommit, now) === undefined ? null : new Date(lastCommit as number).toISOString(),
  }
  const unasked = (problem: Problem | null) => {
    const hold = standing.holdAt(name)
    return { ...stored, ...UNKNOWN, end: null, state: stateOf(hold, problem), hold, problem }
  }
  if (!source) return unasked(hang ?? outage ?? null)
  try {
    const log = await standing.logOf(source)
    const watermark = await watermarkOf(source, log, now, signal)
    const waited = lagOf(watermark, lastCommit, now)
    const behind = stallOf(watermark, lastCommit, now, dataset.config.batch.maxAge)
    const hold = standing.holdAt(name, log)
    const isExplained = hold ?? standing.hold ?? standing.hangAt()
    const stall = behind && !isExplained ? stallProblem(behind, dataset.name, waited, ageOf(lastCommit, now)) : null
    return {
      ...stored,
      end: String(log.end),
      lag: Math.max(log.end - log.next, 0),
      lagSeconds: log.loss || waited === Infinity ? null : waited / 1000,
      completeThrough: new Date(watermark.time).toJSON(),
      isEstimate: watermark.isEstimate,
      state: worst([stateOf(hold, hang), behind ? 'stalled' : 'ok']),
      hold,
      problem: hang ?? stall,
    }
  } catch (error) {
    signal?.throwIfAborted()
    const problem = problemOf(error)
    return { ...unasked(problem), error: problem.reason }
  }
}

export const stateOf = (hold: HoldStatus | null, problem: Problem | null): State =>
  hold?.retryAt === null ? 'parked' : (hold ?? problem) ? 'waiting' : 'ok'

export const worst = (states: State[]): State => STATES.findLast((state) => states.includes(state)) ?? 'ok'

function stallProblem(
  behind: 'events' | 'transaction',
  dataset: string,
  waited: number,
  sinceCommit?: number,
): Problem {
  if (behind === 'transaction') {
    const reason = `a producer's transaction has been open for ${roughly(waited)}, and nothing behind it can be read`
    return { code: 'STALLED', reason: `${reason}: abort it with Kafka's kafka-transactions.sh` }
  }
  const commit =
    sinceCommit === undefined ? 'no commit has moved it' : `its last commit was ${roughly(sinceCommit)} ago`
  return {
    code: 'STALLED',
    reason: `events wait, and ${commit}: is a daemon running? If so, its log says what it waits for`,
    remedy: commandLine`check --dataset ${dataset}`,
  }
}

/** A backlog can be too long to read for a glance. */
const EVENTS_LOOKED_AT = 10_000

interface Watermark extends Backlog {
  /** Every event of the log up to this time has landed. NaN if that is not known. */
  time: number
  /** True if events that were not looked at may be older: those of a long backlog, or of an open transaction. */
  isEstimate: boolean
}

/** @param now a time from before the log's end was asked for */
async function watermarkOf(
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
