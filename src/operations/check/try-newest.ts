import { type NonRecoverableEventError, problemOf } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import type { Layout } from '../../formats/layout.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'
import { addProblem, type Findings } from './check-table.ts'
import { inTime, newestEvents, type Rehearsal, rehearse } from './samples.ts'

export type Notes = Findings & { notes: string[] }

export interface Tried {
  /** With the events' columns. */
  layout: Layout
  hasEvents: boolean
}

interface Trial {
  rows: RowSettings
  partitions?: SourcePartition[]
  report: Notes
  /** Rejects if a topic's events must not be tried. */
  before?(topic: string): Promise<void>
}

/** Reports what the topics' newest events would fail of. */
export async function tryNewest(topics: string[], from: Layout, trial: Trial): Promise<Tried> {
  const { rows, partitions, report, before } = trial
  let layout = from
  let hasEvents = false
  for (const topic of topics) {
    try {
      await inTime(before?.(topic))
      const rehearsal = await inTime(rehearse(rows, layout, newestEvents(partitions, topic)))
      layout = rehearsal.layout
      hasEvents ||= rehearsal.landed + rehearsal.causes.length > 0
      reportLetters(report, topic, rehearsal)
    } catch (error) {
      const { code, reason } = problemOf(error)
      if (code === 'NEEDS_ATTENTION') addProblem(report, error)
      else report.notes.push(`the newest events of ${topic} could not be tried: ${reason}`)
    }
  }
  return { layout, hasEvents }
}

/** Bad events come and go, but where none lands the config is at fault. */
function reportLetters(report: Notes, topic: string, { events, landed, causes }: Rehearsal): void {
  const describe = ({ path, message }: NonRecoverableEventError) => (path ? `${path}: ${message}` : message)
  const described = causes.map(describe)
  for (const cause of new Set(described))
    report[landed > 0 ? 'notes' : 'problems'].push(
      `${described.filter((each) => each === cause).length} of the ${events} newest events of ${topic} would fail: ${cause}`,
    )
}
