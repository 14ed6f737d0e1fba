import { type Clock, sleep } from '../../core/clock.ts'
import type { AttemptLog } from './attempt-log.ts'
import { RESUME_POLL } from './shared-listing.ts'

/** Waits until held work may be tried again: its time has come, it was resumed, or the signal has aborted. */
export async function waitOutHold(attempts: AttemptLog, clock: Clock, signal: AbortSignal): Promise<void> {
  while (attempts.wait > 0 && !signal.aborted) {
    await sleep(clock, Math.min(attempts.wait, RESUME_POLL), signal)
    if (!signal.aborted) await attempts.reconcile()
  }
}
