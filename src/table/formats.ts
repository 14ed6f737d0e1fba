import type { Store } from '../store/store.ts'
import { DeltaFormat } from './delta/delta-format.ts'
import { LOG_FOLDER } from './delta/log-files.ts'
import { deltaPropertyProblem } from './delta/properties.ts'
import { isOwnProperty } from './marks.ts'
import type { FormatOptions, TableFormat } from './table-format.ts'

// The one place that picks a table format. Nothing else outside its folder may import one.

/** The format of the table in this store. It asks the store nothing. */
export const formatFor = (store: Store, options: FormatOptions): TableFormat => new DeltaFormat(store, options)

/** Whether a folder with these folders in it is a table's. */
export const holdsTable = (folders: string[]) => folders.includes(LOG_FOLDER)

/** Why a user may not give a table this property, if so. */
export function propertyProblem(key: string, value: string): string | undefined {
  return isOwnProperty(key.toLowerCase()) ? "is one of Sluice's own properties" : deltaPropertyProblem(key, value)
}
