import type { PartitionValues } from '../engine/partitioner.ts'
import type { TableView } from './table.ts'
import type { LiveFile } from './table-format.ts'

/** Without statistics: a format may decode those only when they are asked for, so ask the table's own entry. */
export type TableFile = Omit<LiveFile, 'stats'> & { path: string }

/** Those that are live now. The list stays as it is when the table moves on. */
export const liveFiles = ({ files }: TableView): TableFile[] => Array.from(files, ([path, file]) => ({ ...file, path }))

/** For a copy of the file. Other engines may leave a null out, or spell it as empty text. */
export const partitionOf = (
  { partitionColumns }: TableView,
  file: Pick<LiveFile, 'partitionValues'>,
): PartitionValues => Object.fromEntries(partitionColumns.map((name) => [name, file.partitionValues?.[name] || null]))
