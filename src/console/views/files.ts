import { describeBytes } from '../../core/bytes.ts'
import type { FilesDescription, FileTotals } from '../../operations/describe/files.ts'
import { html } from '../html.ts'
import { figures, note, number, table } from './parts.ts'

const rowCount = (rows: number | null) => (rows === null ? '–' : number(rows))
const cellsOf = ({ files, bytes, rows }: FileTotals) => [number(files), describeBytes(bytes), rowCount(rows)]
const HEADINGS = ['Files#', 'Size#', 'Rows#']

export const totalsView = ({ rows, files, bytes, deletedRows, partitionCount }: FilesDescription) =>
  figures({
    Rows: rowCount(rows),
    Files: number(files),
    Size: describeBytes(bytes),
    Partitions: partitionCount > 0 && number(partitionCount),
    'Marked as deleted': deletedRows > 0 && number(deletedRows),
  })

export function filesView(description: FilesDescription, seesValues: boolean) {
  const { sizes, partitionCount } = description
  const bound = (bytes: number | null = null) => describeBytes(bytes ?? 0).replace('.0', '')
  const rows = sizes.flatMap((totals, at) => {
    const { below, files } = totals
    const from = bound(sizes[at - 1]?.below)
    const label = at === 0 ? `under ${bound(below)}` : below === null ? `${from} or more` : `${from} to ${bound(below)}`
    return files > 0 ? [[label, ...cellsOf(totals)]] : []
  })
  return html`<section id="files">
    <h2>Files</h2>
    ${totalsView(description)}
    <div class="pair">
      ${rows.length > 0 && table(['Files of', ...HEADINGS], rows, { kind: 'totals' })}
      ${partitionCount > 0 && (seesValues ? partitionsView(description) : note(NO_PARTITIONS))}
    </div>
  </section>`
}

const NO_PARTITIONS =
  'Partitions are named by users’ data, so on this address they are listed only when http.token is set.'

function partitionsView({ partitionColumns, partitionCount, largestPartitions }: FilesDescription) {
  const rows = largestPartitions.map((partition) => {
    const name = partition.values.map((value, at) => `${partitionColumns[at]}=${value}`).join(' ')
    return [html`<code class="path">${name}</code>`, ...cellsOf(partition)]
  })
  return table([rows.length < partitionCount ? 'Largest partitions' : 'Partition', ...HEADINGS], rows, {
    kind: 'totals',
  })
}
