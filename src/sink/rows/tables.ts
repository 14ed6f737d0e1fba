import { NonRecoverableEventError } from '../../core/errors.ts'
import type { ByBranch } from '../../formats/branches.ts'
import type { SchemaResolver } from '../../formats/schema-resolver.ts'
import { type FramingStop, NOTHING, type WriterSchema } from '../../formats/writer-schema.ts'
import { awaitUnpaused, sameLayout } from '../../table/layout-marks.ts'
import { RECORD_NAME_PROPERTY } from '../../table/marks.ts'
import type { Change, MarkChange } from '../../table/table.ts'
import type { BatchRows, TableRows } from './table-rows.ts'

/** Something to fetch before an event can be judged. It may resolve to the cause with which the event fails. */
export interface Need {
  (): Promise<NonRecoverableEventError | undefined>
  /** Who must answer, if not the registry. */
  waitsFor?: 'store' | 'parser' | 'widening'
}

export type RoutingStop = { reason: 'need'; need: Need }

/** The table, or tables, that a dataset's rows go to. */
export interface Tables {
  readonly all: Iterable<TableRows>
  /** True while it matters which event is the first good one. */
  readonly awaitsFirstEvent: boolean
  route(writer: WriterSchema, topic: string): TableRows | RoutingStop | FramingStop | ByBranch
  /** The event that was routed last has become a row. */
  accepted(): void
  /** The rows' part of the commit to the dataset's home table, once their files are durable. */
  prepare(batch: Map<TableRows, BatchRows>): Promise<Change>
  /** After that commit has landed. */
  landed(): Promise<void>
}

/**
 * One table, which holds one kind of record: that of its pinned schema, its topic's subject, or its first good
 * event. A record without a name, as Polars writes it, claims no kind: it lands in any table, and names none.
 */
export class SingleTable implements Tables {
  readonly all: TableRows[]
  private recordName: string | undefined
  private candidate = NOTHING
  /** Whether events without a record name are flowing, which need not be taken one by one. */
  private takesUnnamed = false
  private readonly layoutMark: MarkChange
  private readonly askedTopics = new Set<string>()

  constructor(
    private readonly rows: TableRows,
    private readonly resolver: SchemaResolver,
    private readonly isPinned: boolean,
  ) {
    this.all = [rows]
    this.layoutMark = sameLayout(rows.table)
    this.recordName = rows.property(RECORD_NAME_PROPERTY)
  }

  get awaitsFirstEvent(): boolean {
    return !this.isPinned && this.recordName === undefined && !this.takesUnnamed
  }

  route(writer: WriterSchema, topic: string): TableRows | RoutingStop | FramingStop {
    const { recordName, rows } = this
    this.candidate = writer
    if (writer.recordName === recordName || writer === NOTHING || this.isPinned) return rows
    if (writer.recordName === '') return rows
    if (recordName === undefined) {
      if (this.takesUnnamed) return { reason: 'need', need: () => this.awaitName() }
      return writer.fromRegistry && !this.askedTopics.has(topic)
        ? { reason: 'need', need: () => this.ask(topic) }
        : rows
    }
    if (writer.type.answersTo(recordName)) return rows
    const message = `the event's type is ${writer.type.description}, but the dataset holds ${recordName} records`
    return {
      reason: 'failed',
      cause: new NonRecoverableEventError('SCHEMA_MISMATCH', message, { kind: 'other-record', schemaId: writer.id }),
    }
  }

  accepted(): void {
    if (this.candidate.recordName === '') this.takesUnnamed = true
    else if (this.candidate !== NOTHING) this.name(this.candidate.recordName)
  }

  async prepare(batch: Map<TableRows, BatchRows>): Promise<Change> {
    const [{ change, files }] = batch.values()
    await awaitUnpaused(this.rows.table)
    return { ...change, add: files.sealed, marks: [this.layoutMark] }
  }

  async landed(): Promise<void> {}

  private async awaitName(): Promise<undefined> {
    this.takesUnnamed = false
  }

  private async ask(topic: string): Promise<undefined> {
    const type = await this.resolver.latest(topic, this.candidate.type.name)
    this.askedTopics.add(topic)
    // A subject that is a union only lists the records that the topic may carry.
    if (!type || type.isUnion || !this.awaitsFirstEvent) return
    this.rows.expected = type
    this.name(type.recordName)
  }

  private name(recordName: string): void {
    this.recordName = recordName
    this.rows.notes[RECORD_NAME_PROPERTY] = recordName
  }
}
