import { type NonRecoverableEventError, problemOf } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import { findSource } from '../../engine/partitioning.ts'
import { isStruct } from '../../engine/types.ts'
import { FramedKeys, framedKeysError, goesByKeyBytes } from '../../formats/changes/framed-keys.ts'
import type { Layout } from '../../formats/layout.ts'
import { CurrentPair } from '../../lake/current-pair.ts'
import type { CurrentTable } from '../../lake/lake.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'
import { ChangeTable, readingOf } from '../../tasks/current/change-table.ts'
import { checkHistory } from '../../tasks/current/refusals.ts'
import { changeColumns, currentShape } from '../../tasks/current/shape.ts'
import { pacer } from '../../tasks/pacing.ts'
import { addProblem, type Findings } from './check-table.ts'
import { isEnvelope } from './debezium-topics.ts'
import { inTime, newestEvents, type Rehearsal, rehearse } from './samples.ts'

const HISTORY_TIME = 5000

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
    let hasEvents = false
    for (const topic of topics) {
      try {
        await inTime(this.checkKeys(topic))
        const rehearsal = await inTime(rehearse(this.rows, layout, newestEvents(this.partitions, topic)))
        layout = rehearsal.layout
        hasEvents ||= rehearsal.landed + rehearsal.causes.length > 0
        this.reportLetters(topic, rehearsal)
      } catch (error) {
        const { code, reason } = problemOf(error)
        if (code === 'NEEDS_ATTENTION') addProblem(report, error)
        else report.notes.push(`the newest events of ${topic} could not be tried: ${reason}`)
      }
    }
    try {
      this.checkColumns(layout, hasEvents)
      await this.checkTables()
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

  /** @param hasEvents whether events have been tried, which tell more exactly what they lack */
  private checkColumns({ buffer: { tree }, hasFields }: Layout, hasEvents: boolean): void {
    const { config } = this.current
    const { notes, problems } = this.report
    const { changes, keyFields = [], orderBy = [] } = config
    if (!hasFields) return
    currentShape(config, tree)
    changeColumns(config, tree, 'log')
    const lacked = (paths: string[], within = '') => paths.filter((path) => !findSource(tree, within + path))
    if (changes === 'upsert' && isEnvelope(tree))
      notes.push(`the values are Debezium's envelopes, so current.changes should probably be "debezium"`)
    if (changes === 'debezium' && isStruct(findSource(tree, tree.added.key)?.type))
      for (const path of lacked(keyFields, `${tree.added.key}.`))
        notes.push(
          `the events' keys lack ${path}, so deletes must have it in before: in Postgres, set REPLICA IDENTITY FULL`,
        )
    if (hasEvents) return
    if (changes === 'debezium' && !isEnvelope(tree))
      problems.push(`current.changes is "debezium", but the values are not Debezium's envelopes`)
    else
      for (const path of lacked(keyFields, changes === 'debezium' ? 'after.' : ''))
        problems.push(`current.keyFields: the rows have no field ${path}`)
    for (const path of lacked(orderBy)) problems.push(`current.orderBy: the events have no field ${path}`)
  }

  /** A log that has been merged before has shown what it holds, and status tells of that. */
  private async checkTables(): Promise<void> {
    const { config, name } = this.current
    const { refusal, applied, log } = await CurrentPair.open(this.current)
    if (refusal) throw refusal
    if (applied >= 0 || log.files.size === 0 || config.keyless === 'skip') return
    const signal = AbortSignal.timeout(HISTORY_TIME)
    const reading = readingOf(config, log, pacer({ signal }, 0))
    await checkHistory(new ChangeTable(log, 'log', reading)).catch((error) => {
      if (error !== signal.reason) throw error
      this.report.notes.push(`only some of the dataset's rows were searched for those that ${name} could not take`)
    })
  }
}
