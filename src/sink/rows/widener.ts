import type { StructType } from '../../engine/types.ts'
import type { Retyping } from '../../engine/widening.ts'
import type { Table } from '../../table/table.ts'

/** Decides whether a table's columns are retyped for the events that need it. */
interface WideningRules {
  /** The first level to try for an event that does not fit. Only `sluice widen` has one, and mends JSON's conflicts too. */
  readonly least?: Retyping
  /** Why it leaves the table as it is, if it does. `changes` says in words what would be retyped. */
  refusal(table: Table, changes: string, retyping: Retyping, wider: StructType): string | undefined
}

export interface Widener extends WideningRules {
  /** Resolves, with the table refreshed, when the event is worth another try. The rows before it should have landed. */
  rewrite(table: Table, changes: string, from: StructType, wider: StructType): Promise<void>
}

/** For a writer whose rows go nowhere: its tables are retyped in memory only. */
export interface WideningPreview extends WideningRules {
  /** By a table's URL, the columns that it would have by now. */
  schemas: Map<string, StructType>
}
