import { type NonRecoverableEventError, problemOf } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import { FramedKeys, framedKeysError, goesByKeyBytes } from '../../formats/changes/framed-keys.ts'
import type { Layout } from '../../formats/layout.ts'
import type { CurrentTable } from '../../lake/lake.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'
import { followRefusal } from '../../table/applied.ts'
import { addProblem, type Findings } from './check-table.ts'
import { isEnvelope } from './debezium-topics.ts'
import { inTime, newestEvents, type Rehearsal, rehearse } from './samples.ts'

/** Says now what would later keep a dataset's events out of its current table. */
export class CurrentCheck {
  constructor(
    private readonly current: CurrentTable,
    private readonly rows: RowSettings,
    private readonly partitions: SourcePartition[] | undefined,
    private readonly report: Findings & { notes: string[] },
  ) {}

  /** @param foreseen the log's columns, with those of its topics' newest schemas */
  async run(topics: string[], foreseen: Layout): Promise<void> {
    const { current, report } = this
    let layout = foreseen
    for (const topic of topics) {
      try {
        await inTime(this.checkKeys(topic))
        const rehearsal = await inTime(rehearse(this.rows, layout, newestEvents(this.partitions, topic)))
        layout = rehearsal.layout
        this.reportLetters(topic, rehearsal)
      } catch (error) {
        const { code, reason } = problemOf(error)
        if (code === 'NEEDS_ATTENTION') addProblem(report, error)
        else report.notes.push(`the newest events of ${topic} could not be tried: ${reason}`)
      }
    }
    if (current.config.changes === 'upsert' && isEnvelope(layout.buffer.tree))
      report.notes.push(`the values are Debezium's envelopes, so current.changes should probably be "debezium"`)
    try {
      await this.checkTables(layout)
    } catch (error) {
      addProblem(report, error, `the table ${current.name}`)
    }
  }

  private async checkKeys(topic: string): Promise<void> {
    const { shape, resolver } = this.rows
    if (!goesByKeyBytes(shape)) return
    let hasEvents = false
    for await (const slice of newestEvents(this.partitions, topic)) {
      hasEvents ||= slice.count > 0
      if (slice.count > 0) await new FramedKeys(resolver).doubt(slice, slice.count - 1)?.()
    }
    if (!hasEvents && (await resolver.hasKeySubject(topic))) throw framedKeysError(topic)
  }

  /** Bad events come and go, but where none lands the config is at fault. */
  private reportLetters(topic: string, { events, landed, causes }: Rehearsal): void {
    const describe = ({ path, message }: NonRecoverableEventError) => (path ? `${path}: ${message}` : message)
    const described = causes.map(describe)
    for (const cause of new Set(described))
      this.report[landed > 0 ? 'notes' : 'problems'].push(
        `${described.filter((each) => each === cause).length} of the ${events} newest events of ${topic} would fail: ${cause}`,
      )
  }

  private async checkTables(_layout: Layout): Promise<void> {
    const table = await this.current.inspect()
    const log = await this.current.dataset.inspect()
    table.assertWritable()
    const refusal = followRefusal(table, log)
    if (refusal) throw refusal
  }
}
