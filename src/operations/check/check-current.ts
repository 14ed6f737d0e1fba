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
import { addProblem } from './check-table.ts'
import { isEnvelope } from './debezium-topics.ts'
import { newestEvents } from './samples.ts'
import { type Notes, type Tried, tryNewest } from './try-newest.ts'

const HISTORY_TIME = 5000

/** Says now what would later keep a dataset's events out of its current table. */
export class CurrentCheck {
  constructor(
    private readonly current: CurrentTable,
    private readonly rows: RowSettings,
    private readonly partitions: SourcePartition[] | undefined,
    private readonly report: Notes,
  ) {}

  /** Passes over a topic whose keys the current table could not go by. */
  tryNewest(topics: string[], from: Layout): Promise<Tried> {
    const { rows, partitions, report } = this
    return tryNewest(topics, from, { rows, partitions, report, before: (topic) => this.checkKeys(topic) })
  }

  /**
   * @param foreseen the log's columns, with those of its topics' newest schemas
   * @param tried if `foreseen` comes of `tryNewest` already
   */
  async run(topics: string[], foreseen: Layout, tried?: Tried): Promise<void> {
    const { current, report } = this
    const { layout, hasEvents } = tried ? { ...tried, layout: foreseen } : await this.tryNewest(topics, foreseen)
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
