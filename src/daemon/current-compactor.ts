import { problemOf } from '../core/errors.ts'
import type { CurrentTable } from '../lake/lake.ts'
import type { Table } from '../table/table.ts'
import { compactOptions, compactSettings } from '../tasks/compact/kind.ts'
import { filesInNeed } from '../tasks/compact/plan.ts'
import { type OneAtATime, OVER, Period } from '../tasks/pacing.ts'
import { AFTER_OUTAGE } from '../tasks/timetable.ts'

/**
 * Compacts a current table beside its merges, whenever they have made that worthwhile. Each leaves a small file and dead
 * rows, and the timetable's hour would let those slow down both readers and merges.
 */
export class CurrentCompactor {
  /** Never rejects. */
  running: Promise<void> | undefined
  private readonly leftAlone = new Set<string>()
  private rest = OVER

  constructor(
    private readonly target: CurrentTable,
    private readonly oneAtATime: OneAtATime,
    private readonly signal: AbortSignal,
  ) {}

  /** @param merged as a merge has left it. It is only looked at */
  startIfNeeded(merged: Table): void {
    const { dataset, lake, name } = this.target
    const { targetSize } = compactSettings(dataset.config) ?? {}
    if (!targetSize || this.running || this.rest.lastsAt(lake.clock.now())) return
    if (filesInNeed(merged, targetSize, this.leftAlone).size === 0) return
    const log = lake.log.child({ task: `${name}/compact` })
    this.running = this.oneAtATime
      .run(log, (onStep) => this.compact(targetSize, onStep))
      .then(
        (report) => log.info({ report }, 'compacted'),
        (error) => {
          if (!this.signal.aborted) log.warn(problemOf(error), 'could not compact the current table')
          this.rest = new Period(lake.clock.now(), AFTER_OUTAGE)
        },
      )
      .finally(() => {
        this.running = undefined
      })
  }

  private async compact(targetSize: number, onStep: () => void) {
    const { target, signal, leftAlone } = this
    signal.throwIfAborted()
    const { compactTable } = await import('../tasks/compact/compact.ts')
    const table = await target.open()
    const options = await compactOptions({ target, parameters: { targetSize }, signal, onStep })
    const { outcome, ...report } = await compactTable(table, {
      ...options,
      among: filesInNeed(table, targetSize, leftAlone),
    })
    for (const path of leftAlone) if (!table.files.has(path)) leftAlone.delete(path)
    for (const { path } of report.leftAlone) leftAlone.add(path)
    return report
  }
}
