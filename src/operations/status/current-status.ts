import { roughly } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import type { Problem } from '../../core/errors.ts'
import { type CurrentPair, mergeLag } from '../../lake/current-pair.ts'
import type { AttemptRecord } from '../../sink/attempts.ts'
import { ageOf } from '../../sink/stall.ts'
import { lapsedLetters } from '../../table/adjustments.ts'
import { alteredAt, hasPlaceholders } from '../../table/applied.ts'
import { lostEvents } from '../../table/given-up.ts'
import { partitionKey } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { openGaps } from '../offsets/jumps.ts'
import { type HoldStatus, holdOf, parkedFor } from './standing.ts'
import { type Health, stateOf, worst } from './state.ts'

/** Of a current table. Its last commit is that of its last merge. */
export interface CurrentStatus extends Health {
  table: string
  /** -1 until the table exists. */
  version: number
  /** The version of the log that it holds, or -1. */
  applied: number
  /** The age of the log's oldest commit whose rows it lacks; 0 if there is none, and null if that is not known. */
  lagSeconds: number | null
  /** The dataset's letters. Each is a change that the table lacks, so its key is stale unless a later one has landed. */
  staleLetters: number
}

/** What holds the merges, whether or not a daemon has met it yet. */
export function mergeHold(
  { target, refusal }: CurrentPair,
  stored: AttemptRecord | null | undefined,
): HoldStatus | null {
  const { name } = target.dataset
  const hold = holdOf(name, stored ?? undefined)
  return refusal ? { ...parkedFor(name, refusal), attempts: hold?.attempts ?? [] } : hold
}

export async function currentStatus(
  pair: CurrentPair,
  attempts: AttemptRecord | undefined,
  staleLetters: number,
): Promise<CurrentStatus> {
  const { target, current, applied, appliedAt } = pair
  const dataset = target.dataset.name
  const since = await pair.unmergedSince()
  const { waited, isStalled } = mergeLag(target, since, appliedAt)
  const sinceMerge = ageOf(appliedAt, target.lake.clock.now())
  const held = mergeHold(pair, attempts)
  // Another process may have done what this attempt could not.
  const hold = held?.retryAt && since === undefined ? null : held
  const isAltered = since !== undefined && (await alteredAt(current)) !== undefined
  const damage = current.recovery.checkpointDamage
  const stale = staleProblem(dataset, staleLetters, pair.log) ?? placeholderProblem(current)
  const problems = [
    damage && { code: damage.code, reason: damage.reason, remedy: damage.remedy },
    isAltered && alteredProblem(dataset),
    isStalled && !hold && stallProblem(dataset, sinceMerge),
    stale,
  ]
  return {
    table: target.name,
    state: worst([
      damage ? 'parked' : stateOf(hold, null),
      isStalled ? 'stalled' : 'ok',
      isAltered || stale ? 'stale' : 'ok',
    ]),
    version: current.version,
    applied,
    lagSeconds: waited === Infinity ? null : waited / 1000,
    lastCommitAt: sinceMerge === undefined ? null : new Date(appliedAt as number).toISOString(),
    staleLetters,
    hold,
    problem: problems.find((problem) => !!problem) ?? null,
  }
}

function stallProblem(dataset: string, sinceMerge: number | undefined): Problem {
  const merge = sinceMerge === undefined ? 'none has been merged yet' : `the last merge was ${roughly(sinceMerge)} ago`
  return {
    code: 'STALLED',
    reason: `rows of ${dataset} wait for its current table, and ${merge}: is a daemon running? If so, its log says what it waits for`,
    remedy: commandLine`merge --dataset ${dataset} --yes`,
  }
}

const alteredProblem = (dataset: string): Problem => ({
  code: 'STALE_KEYS',
  reason: "another engine has changed the current table's rows, which the next merge undoes",
  remedy: commandLine`merge --dataset ${dataset} --yes`,
})

/** @param log must have been read after the letters were counted, as some may expire meanwhile */
export function staleProblem(dataset: string, letters: number, log: Table): Problem | undefined {
  if (letters === 0) return lastingProblems(dataset, log)[0]
  const changes = letters === 1 ? '1 change is a dead letter' : `${letters} changes are dead letters`
  return {
    code: 'STALE_KEYS',
    reason: `${changes}, so the current table is stale for each such key that has not changed again`,
    remedy: commandLine`dlq summary --dataset ${dataset}`,
  }
}

export function placeholderProblem(current: Table): Problem | undefined {
  if (!hasPlaceholders(current)) return undefined
  return {
    code: 'STALE_KEYS',
    reason:
      "rows of the current table have Debezium's placeholder for a large value, as no event in the log has that value: " +
      'have Debezium take a snapshot of the table; sluice audit names the rows',
  }
}

/** What keeps the table stale until a person accepts it, or the events land again. */
export const lastingProblems = (dataset: string, log: Table): Problem[] =>
  [lapsedProblem, gapProblem, lostRowsProblem].flatMap((find) => find(dataset, log) ?? [])

function lostRowsProblem(dataset: string, log: Table): Problem | undefined {
  const events = lostEvents(log)
  if (events === 0) return undefined
  return {
    code: 'STALE_KEYS',
    reason:
      `the log has lost ${events === 1 ? '1 change' : `${events} changes`}, so the current table may have old or deleted rows, and lack others: ` +
      'land them again with sluice reload, or do without them',
    remedy: commandLine`dlq accept-loss --dataset ${dataset}`,
  }
}

function lapsedProblem(dataset: string, log: Table): Problem | undefined {
  const letters = lapsedLetters(log)
  if (letters === 0) return undefined
  const changes =
    letters === 1 ? '1 change has expired as a dead letter' : `${letters} changes have expired as dead letters`
  return {
    code: 'STALE_KEYS',
    reason: `${changes}, so the current table is stale for each such key until it is sent again`,
    remedy: commandLine`dlq accept-loss --dataset ${dataset}`,
  }
}

function gapProblem(dataset: string, log: Table): Problem | undefined {
  const [open, ...others] = openGaps(log)
  if (!open) return undefined
  const [gap, ...more] = open.gaps
  const andOthers = more.length + others.length > 0 ? ', and others,' : ''
  const unread = gap
    ? `offsets ${gap.first}-${gap.last} of ${partitionKey(open)}${andOthers} were never read`
    : `${partitionKey(open)}${andOthers} ${andOthers ? 'were' : 'was'} ${open.loss}, perhaps with unread changes`
  return {
    code: 'STALE_KEYS',
    reason:
      `${unread}, so the current table may be stale for any key, and hold rows that were deleted: ` +
      'read a new snapshot into a new dataset, or do without those changes',
    remedy: commandLine`dlq accept-loss --dataset ${dataset}`,
  }
}
