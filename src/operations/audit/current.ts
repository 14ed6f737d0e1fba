import { roughly } from '../../core/clock.ts'
import { NeedsAttentionError, type Problem } from '../../core/errors.ts'
import { CurrentPair, mergeLag } from '../../lake/current-pair.ts'
import type { CurrentTable } from '../../lake/lake.ts'
import { UnreadableRows } from '../../tasks/current/change-table.ts'
import { isSound, type Proof, proveCurrent } from '../../tasks/current/proof.ts'
import { pacer } from '../../tasks/pacing.ts'

export interface CurrentAudit {
  table: string
  ok: boolean
  /** Both are -1 until the table exists. */
  version: number
  /** The version of the log that it holds. */
  applied: number
  /** Absent if the table could not be compared with its log. */
  proof?: Proof
  /** Why it is not kept up, or has not been compared. */
  problem?: string
  /** Set if it lacks changes that never reached the log. That is no mismatch, as the proof is against the log. */
  stale?: Problem
}

/** A change of key that has half landed looks like a mismatch until the next merge. */
const MOST_LOOKS = 3

/** Compares a current table with its log, which a daemon may be merging meanwhile. */
export async function auditCurrent(target: CurrentTable, signal?: AbortSignal): Promise<CurrentAudit> {
  for (let looks = 1; ; looks++) {
    const pair = await CurrentPair.open(target)
    const audit = await auditPair(pair, signal)
    const { version } = pair.current
    if (audit.ok || looks === MOST_LOOKS || (await target.inspect()).version === version) return audit
  }
}

async function auditPair(pair: CurrentPair, signal?: AbortSignal): Promise<CurrentAudit> {
  const { target, current, log, applied, refusal } = pair
  const audit = { table: target.name, version: current.version, applied }
  if (refusal) return { ...audit, ok: false, problem: refusal.reason }
  if (current.version < 0 && log.files.size === 0) return { ...audit, ok: true }
  try {
    const { isStalled, waited } = mergeLag(target, await pair.unmergedSince(), pair.appliedAt)
    const proof = await proveCurrent(target.config, current, log, { pace: pacer({ signal }) })
    if (!proof) return { ...audit, ok: false, problem: 'it is too far behind its log to be compared: merge it first' }
    const problem = isStalled ? `it is stalled: changes have waited for ${roughly(waited)}` : undefined
    return { ...audit, ok: isSound(proof) && !problem, proof, problem }
  } catch (error) {
    if (error instanceof NeedsAttentionError) return { ...audit, ok: false, problem: error.reason }
    if (error instanceof UnreadableRows) return { ...audit, ok: false, problem: error.message }
    throw error
  }
}
