import type { DatasetConfig } from '../config/load.ts'
import { problemOf } from '../core/errors.ts'
import type { Lake, LakeTable } from '../lake/lake.ts'
import { OneAtATime, OVER, Period } from '../tasks/pacing.ts'
import { AFTER_OUTAGE } from '../tasks/timetable.ts'

interface Finding {
  dataset: DatasetConfig
  tables: LakeTable[]
  fresh: Period
  isListing: boolean
}

/** Knows the datasets' tables, of which patterns and `{record}` bring new ones. A listing that fails or hangs stops no other. */
export class TableFinder {
  /** Changes whenever a listing has come in. */
  version = 0
  private readonly findings: Finding[]
  /** A listing may read the tables' logs, which takes memory. */
  private readonly oneAtATime: OneAtATime

  constructor(
    private readonly lake: Lake,
    datasets: DatasetConfig[],
    private readonly every: number,
  ) {
    this.oneAtATime = new OneAtATime(lake)
    this.findings = datasets.map((dataset) => ({ dataset, tables: [], fresh: OVER, isListing: false }))
  }

  /** In the config's order, as of each dataset's last good listing. */
  get tables(): LakeTable[] {
    return this.findings.flatMap(({ tables }) => tables)
  }

  /** Starts the listings that are due, or all. */
  refresh({ all }: { all: boolean }): void {
    const now = this.lake.clock.now()
    for (const finding of this.findings)
      if (!finding.isListing && (all || !finding.fresh.lastsAt(now))) void this.list(finding)
  }

  private async list(finding: Finding): Promise<void> {
    const { name } = finding.dataset
    const log = this.lake.log.child({ dataset: name })
    let wait = this.every
    finding.isListing = true
    try {
      finding.tables = await this.oneAtATime.run(log, () => this.lake.tables(name))
      this.version++
    } catch (error) {
      log.warn(problemOf(error), "cannot find the dataset's tables to maintain")
      wait = Math.min(wait, AFTER_OUTAGE)
    }
    finding.isListing = false
    finding.fresh = new Period(this.lake.clock.now(), wait)
  }
}
