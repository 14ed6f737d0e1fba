import type { Problem } from '../../core/errors.ts'
import type { HoldStatus } from './standing.ts'

/** From the best to the worst. Only a current table makes a dataset `stale`. */
const STATES = ['ok', 'stale', 'waiting', 'stalled', 'parked'] as const
export type State = (typeof STATES)[number]

export interface Health {
  state: State
  /** An ISO time: when a commit last moved its offsets. */
  lastCommitAt: string | null
  /** The failure that it waits after, or is parked for. */
  hold: HoldStatus | null
  /** What else keeps it from being `ok`. */
  problem: Problem | null
}

export const stateOf = (hold: HoldStatus | null, problem: Problem | null): State =>
  hold?.retryAt === null ? 'parked' : (hold ?? problem) ? 'waiting' : 'ok'

export const worst = (states: State[]): State => STATES.findLast((state) => states.includes(state)) ?? 'ok'
