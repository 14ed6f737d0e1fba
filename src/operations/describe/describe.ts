import { hash } from 'node:crypto'
import type { Config } from '../../config/load.ts'
import { ConfigError } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { openLake } from '../../lake/lake.ts'
import type { TableFormatName } from '../../table/table-format.ts'
import { type ColumnHistory, columnHistory } from './columns.ts'
import { type CommitDescription, latestCommits } from './commits.ts'
import { describeFiles, type FilesDescription } from './files.ts'

export interface DescribeOptions {
  /** How many of the latest commits to read. Default: 120. */
  commits?: number
  /** Spares the search for the columns' changes, if there has been none since. */
  earlier?: TableDescription
  /** Default: none. */
  log?: Log
}

export interface TableDescription extends ColumnHistory {
  table: string
  format: TableFormatName
  /** -1 until the table exists. */
  version: number
  /** The same for as long as the table and its columns are. */
  fingerprint: string
  /** Oldest first. */
  commits: CommitDescription[]
  files: FilesDescription
}

export const DEFAULT_COMMITS = 120

/** One table's columns, commits and files. It reads no data file, and only a small part of a long history. */
export async function describeTable(
  config: Config,
  name: string,
  { commits: count = DEFAULT_COMMITS, earlier, log }: DescribeOptions = {},
): Promise<TableDescription> {
  if (!Number.isSafeInteger(count) || count < 1) throw new ConfigError('commits: must be a whole number above 0')
  const tables = await (await openLake(config, { log })).tables(name)
  const found = tables.find((each) => each.name === name)
  if (!found) {
    const names = tables.map((each) => each.name).join(', ')
    throw new ConfigError(`${name} is no single table; ${names ? `name one of ${names}` : 'it has none yet'}`)
  }
  const table = await found.open()
  const { format, version, id, schema } = table
  const fingerprint = hash('sha1', JSON.stringify([id, schema]))
  const [history, commits] = await Promise.all([
    earlier?.fingerprint === fingerprint ? earlier : columnHistory(format.schemas()),
    latestCommits(table, count),
  ])
  return { ...history, table: name, format: format.name, version, fingerprint, commits, files: describeFiles(table) }
}
