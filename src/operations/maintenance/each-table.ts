import { mapLimited } from '../../core/concurrency.ts'
import { type ConfiguredTable, listTables } from '../../lake/tables.ts'
import type { TaskContext, TaskScope } from '../../tasks/context.ts'

export interface TableFailure {
  /** Or the dataset as the config names it, if its tables could not be found. */
  table: string
  error: unknown
}

/** The scope of an operation that goes on with the other tables when one fails. */
export interface TablesScope extends TaskScope {
  /** Hears of each table that failed. Without it, the operation does the others and then rejects with the first failure. */
  onFailure?(failure: TableFailure): void
}

const DATASETS_AT_ONCE = 8

/** The tables that `only` leaves, in the config's order, and the datasets whose tables could not be found. */
export async function findTables({ config, store }: TaskContext, only?: string) {
  const named = config.datasets.filter(({ name }) => name === only)
  const failures: TableFailure[] = []
  const lists = await mapLimited(named.length > 0 ? named : config.datasets, DATASETS_AT_ONCE, ({ name }) =>
    listTables(config, store, name).catch((error): ConfiguredTable[] => {
      failures.push({ table: name, error })
      return []
    }),
  )
  if (only === undefined || named.length > 0) return { targets: lists.flat(), failures }
  const targets = lists.flat().filter(({ name }) => name === only)
  // If there is no such table, this says why.
  return { targets: targets.length > 0 ? targets : await listTables(config, store, only), failures: [] }
}

export function reportFailures(failures: TableFailure[], { onFailure }: TablesScope): void {
  for (const failure of failures) {
    if (!onFailure) throw failure.error
    onFailure(failure)
  }
}
