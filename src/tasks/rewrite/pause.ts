import { Outboxes } from '../../sink/rows/outbox.ts'
import { retryFenced } from '../../table/commit.ts'
import { endPause, isPaused, nextLayout, PAUSE_LEASE, pauseMove } from '../../table/layout-marks.ts'
import { PAUSE_MARK } from '../../table/marks.ts'
import type { MarkChange } from '../../table/table.ts'
import type { TaskRun } from '../kind.ts'

const RENEW_AFTER = PAUSE_LEASE / 6

/** A rewrite's side of the pause that table/layout-marks.ts describes. */
export class Pause {
  /** The mark as this runner has set it, and when. */
  private held: { value: number; since: number } | undefined

  constructor(private readonly run: Pick<TaskRun<unknown, unknown>, 'table' | 'target' | 'marks'>) {}

  /** As far as this runner knows. */
  get isHeld(): boolean {
    return this.held !== undefined
  }

  /** For the swap, which these fence if the pause has been broken. */
  get ending(): MarkChange[] {
    return this.held ? [pauseMove(this.held.value, false)] : []
  }

  /** Once it is held, the table has all files of the old layout, unless a writer was already committing. */
  async begin(): Promise<void> {
    const { table, target } = this.run
    await this.move(table.mark(PAUSE_MARK))
    if (!this.held || target.isHome) return
    const { dataset } = target
    const home = await dataset.open()
    await retryFenced(home, () => home.commit({ operation: 'FENCE WRITERS', marks: [nextLayout(home)] }))
    await new Outboxes(home, (record) => dataset.recordTable(record).open()).deliverAll()
    await table.refresh()
  }

  async renew(): Promise<void> {
    const { held } = this
    if (!held || performance.now() - held.since < RENEW_AFTER) return
    // Other files are being rewritten meanwhile.
    held.since = Infinity
    await this.move(held.value)
  }

  /** Never rejects, as writers end a pause that is not renewed. */
  async end(): Promise<void> {
    const { table } = this.run
    if (this.held && table.mark(PAUSE_MARK) === this.held.value) await endPause(table).catch(() => {})
  }

  /** Spares writers the wait for one that a killed runner has left. */
  async endAbandoned(): Promise<void> {
    if (isPaused(this.run.table)) await endPause(this.run.table)
  }

  private async move(from: number | undefined): Promise<void> {
    const { table, marks } = this.run
    const move = pauseMove(from, true)
    const outcome = await table.commit({ operation: 'PAUSE WRITERS', marks: [...marks.step, move] })
    this.held = outcome === 'landed' ? { value: move.next, since: performance.now() } : undefined
  }
}
