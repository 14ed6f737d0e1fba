import { mapLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError, type Problem } from '../../core/errors.ts'
import type { CountedAttempt } from '../../core/policy.ts'
import { PARALLEL_PARTITIONS } from '../../lake/target.ts'
import { ATTEMPTS_FOLDER, type AttemptRecord, readAttempts } from '../../sink/attempts.ts'
import { remedyOf } from '../../sink/holds.ts'
import type { Store } from '../../store/store.ts'

/** Why work does not go on. */
export interface HoldStatus {
  code: string
  reason: string
  /** An ISO time, or null if it is parked until a person acts. */
  retryAt: string | null
  /** The failures with this fault, oldest first; at most the last 100. */
  attempts: CountedAttempt[]
  /** The command to type, once its cause is mended or accepted. */
  remedy: string | null
}

export function parkedFor(dataset: string, problem: Omit<Problem, 'code'> & { code: string }): HoldStatus {
  const { code, reason } = problem
  return { code, reason, retryAt: null, attempts: [], remedy: remedyOf(dataset, problem) ?? null }
}

/** A table's stored attempts, by path. A damaged file reads as the hold that it is to the daemon. */
export async function readAttemptFiles(store: Store): Promise<Map<string, AttemptRecord>> {
  const paths = (await store.list(ATTEMPTS_FOLDER)).map(({ path }) => path).filter((path) => path.endsWith('.json'))
  const records = await mapLimited(paths, PARALLEL_PARTITIONS, (path) => readAttempts(store, path).catch(asHold))
  return new Map(records.flatMap((record, index) => (record ? [[paths[index], record]] : [])))
}

function asHold(error: unknown): AttemptRecord {
  if (!(error instanceof NeedsAttentionError)) throw error
  return { hold: { fault: 'damaged', code: 'NEEDS_ATTENTION', error: error.message, retryAt: null }, faults: {} }
}

export function holdOf(dataset: string, record: AttemptRecord | undefined): HoldStatus | null {
  if (!record?.hold) return null
  const { code, error, remedy, retryAt, fault } = record.hold
  const attempts = record.faults[fault]?.attempts ?? []
  return {
    ...parkedFor(dataset, { code, reason: error, remedy }),
    attempts,
    ...(retryAt !== null && { retryAt, remedy: remedy ?? null }),
  }
}
