import type { Store } from '../store/store.ts'
import { DeltaFormat } from './delta/delta-format.ts'
import { LOG_FOLDER } from './delta/log-files.ts'
import { isAppendOnly } from './delta/log-writer.ts'
import { deltaPropertyProblem } from './delta/properties.ts'
import type { CatalogOptions } from './iceberg/catalog.ts'
import { icebergPropertyProblem } from './iceberg/properties.ts'
import { isOwnProperty } from './marks.ts'
import type { Catalog, CatalogedStore, FormatOptions, TableFormat, TableFormatName } from './table-format.ts'

// The one place that picks a table format. Nothing else outside its folder may import one.

export type { CatalogOptions }

/** What those who make a table's rows and files must know of its format. */
export interface TableTraits {
  /** What the added columns' names start with, unless the config says. */
  addedPrefix: string
  /** Readers have columns of their own under these names. */
  reservedNames: string[]
  /** Readers find a file's columns by their ids. */
  identifiesColumns: boolean
  /** It derives some partitions by itself: engine/hidden-partitions.ts. */
  hidesPartitions: boolean
}

export const TRAITS: Record<TableFormatName, TableTraits> = {
  delta: {
    addedPrefix: '_',
    reservedNames: [],
    identifiesColumns: false,
    hidesPartitions: false,
  },
  iceberg: {
    addedPrefix: '_kafka_',
    reservedNames: ['_file', '_pos', '_deleted', '_spec_id', '_partition', '_row_id', '_last_updated_sequence_number'],
    identifiesColumns: true,
    hidesPartitions: true,
  },
}

const isCataloged = (store: Store): store is CatalogedStore => 'openFormat' in store

/** The format of the table in this store. It asks the store nothing. */
export const formatFor = (store: Store, options: FormatOptions): TableFormat =>
  isCataloged(store) ? store.openFormat(options) : new DeltaFormat(store, options)

/** Opening sends no request. */
export const openCatalog = async (options: CatalogOptions): Promise<Catalog> =>
  new (await import('./iceberg/catalog.ts')).RestCatalog(options)

/** Whether a folder with these folders in it is a table's. */
export const holdsTable = (folders: string[]) => folders.includes(LOG_FOLDER)

/** Whether no row can leave a table that has these properties. */
export const forbidsRemoval = (format: TableFormatName, properties: Record<string, string> = {}) =>
  format === 'delta' && isAppendOnly({ properties })

/** Why a user may not give a table this property, if so. */
export function propertyProblem(key: string, value: string): string | undefined {
  if (isOwnProperty(key.toLowerCase())) return "is one of Sluice's own properties"
  return deltaPropertyProblem(key, value) ?? icebergPropertyProblem(key, value)
}
