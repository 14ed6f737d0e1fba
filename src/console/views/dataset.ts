import type { CurrentConfig } from '../../config/load.ts'
import type { LakeTable } from '../../lake/lake.ts'
import type { DdlReport } from '../../operations/ddl/ddl.ts'
import type { Engine } from '../../operations/ddl/dialects.ts'
import type { TableDescription } from '../../operations/describe/describe.ts'
import { type Content, type Html, html } from '../html.ts'
import type { Reading } from '../readings.ts'
import { columnsView } from './columns.ts'
import { commitsView } from './commits.ts'
import { filesView, totalsView } from './files.ts'
import { ageOf, note, statement, tableLink } from './parts.ts'

export const ENGINES: Record<Engine, string> = {
  duckdb: 'DuckDB',
  spark: 'Spark',
  trino: 'Trino',
  athena: 'Athena',
  snowflake: 'Snowflake',
}

const listed = (items: Content[]) => items.map((item, at) => [at > 0 && ', ', item])

/** @param related all tables of its dataset */
export function titleView(table: LakeTable, related: string[]) {
  const { name, isHome, dataset } = table
  const records = isHome && dataset.isByRecord && related.filter((each) => each !== name)
  return html`<h1 class="title">${name}</h1>
    ${!isHome && note([table.isCurrent() ? 'The current table of ' : 'One record’s table of ', tableLink(dataset.name), '.'])}
    ${records && note(['It holds offsets and letters. The rows are in a table for each record', records.length > 0 && ': ', listed(records.map(tableLink)), '.'])}`
}

interface TableViewOptions {
  /** Links to other numbers of commits. */
  ranges: Html
  holdsRows: boolean
  /** Partitions are named by values of events. */
  seesValues: boolean
}

export function tableView(reading: Reading<TableDescription>, { ranges, holdsRows, seesValues }: TableViewOptions) {
  const { value } = reading
  const heading = html`<div class="heading"><h2>Commits</h2>${ageOf(reading)}</div>`
  if (value.version < 0) return html`<section>${heading}${note('The table is created by its first commit.')}</section>`
  return html`<section id="commits">${heading}${commitsView(value, ranges)}</section>
    ${holdsRows && [columnsView(value), filesView(value.files, seesValues)]}`
}

export function currentView({ changes, keyFields, deletes }: CurrentConfig, reading: Reading<TableDescription>) {
  const { table, version, files } = reading.value
  const key = keyFields ? listed(keyFields.map((path) => html`<code>${path}</code>`)) : 'Kafka key'
  return html`<section id="current">
    <div class="heading"><h2>Current table</h2>${ageOf(reading)}</div>
    ${version >= 0 && totalsView(files)}
    <p>${tableLink(table)} has the newest row for each ${key}${changes === 'debezium' && ', from Debezium’s envelopes'}.
      ${deletes === 'vectors' ? 'Old rows are marked as deleted, until a compaction drops them.' : 'Files with old rows are rewritten.'}
      ${version < 0 && 'It is created by the first merge.'}</p>
  </section>`
}

export function queryView({ name }: LakeTable, statements: DdlReport['statements'], engines: Html) {
  const own = statements.filter(({ table }) => table === name)
  return html`<section id="query">
    <div class="heading"><h2>How to query it</h2>${engines}</div>
    ${own.map(({ sql, query }) => statement(`${sql}\n${query}`))}
    ${note('Never read it as a folder of Parquet files: that also holds files that were replaced or never committed.')}
  </section>`
}
