import type { NonRecoverableEventError } from '../../core/errors.ts'
import type { WriterSchema } from '../../formats/avro/writer-schema.ts'
import type { FramingStop } from '../../formats/frame.ts'
import type { Change } from '../../table/table.ts'
import type { CutRows, TableRows } from './table-rows.ts'

/** Something to fetch before an event can be judged. It may resolve to the cause with which the event fails. */
export interface Need {
  (): Promise<NonRecoverableEventError | undefined>
  /** Who must answer, if not the registry. */
  waitsFor?: 'store' | 'parser'
}

export type RoutingStop = { reason: 'need'; need: Need }

/** The table, or tables, that a dataset's rows go to. */
export interface Tables {
  readonly all: Iterable<TableRows>
  /** True while it matters which event is the first good one. */
  readonly awaitsFirstEvent: boolean
  route(writer: WriterSchema, topic: string): TableRows | RoutingStop | FramingStop
  /** The event that was routed last has become a row. */
  accepted(): void
  /** The rows' part of the commit to the dataset's home table, once their files are durable. */
  prepare(cuts: Map<TableRows, CutRows>): Promise<Change>
  /** After that commit has landed. */
  landed(): Promise<void>
}
