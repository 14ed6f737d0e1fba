import type { ColumnChange, ColumnDescription, ColumnHistory } from '../../operations/describe/columns.ts'
import { type Content, html } from '../html.ts'
import { badge, note, number, table, time } from './parts.ts'

const MOST_COLUMNS = 1000
const MOST_IN_A_CHANGE = 20
/** Further ones are folded away. */
const [FIRST_COLUMNS, FIRST_CHANGES] = [30, 5]

export function columnsView({ columns, columnChanges, changesSince }: ColumnHistory) {
  const since = changesSince > 0 ? `since version ${number(changesSince)}` : 'since the table was created'
  return html`<section id="columns"><div class="pair">
    <div>
      <h2>Columns <span class="note">${number(columns.length)}</span></h2>
      ${folded(columns, FIRST_COLUMNS, columnList)}
    </div>
    <div>
      <h2>Changes <span class="note">${since}</span></h2>
      ${columnChanges.length > 0 ? folded(columnChanges, FIRST_CHANGES, (some) => some.map(changeView)) : note('None.')}
    </div>
  </div></section>`
}

function folded<Item>(items: Item[], first: number, view: (some: Item[]) => Content) {
  const rest = items.slice(first)
  return html`${view(items.slice(0, first))}
    ${rest.length > 0 && html`<details><summary>${number(rest.length)} more</summary>${view(rest)}</details>`}`
}

function columnList(columns: ColumnDescription[]) {
  const shown = columns.slice(0, MOST_COLUMNS)
  const rows = shown.map(({ path, type, depth, comment }) => {
    const name = depth > 0 ? path.lastIndexOf('.') + 1 : 0
    return [
      html`<code><span class="outer">${path.slice(0, name)}</span>${path.slice(name)}</code>${comment && note(comment)}`,
      html`<code>${type}</code>`,
    ]
  })
  const keys = shown.map(({ path }) => path)
  return [table(['Column', 'Type'], rows, { kind: 'columns', keys }), andMore(columns.length - shown.length)]
}

const andMore = (count: number) => count > 0 && note(`And ${number(count)} more.`)

function changeView({ version, time: at, columns }: ColumnChange) {
  const lines = columns.slice(0, MOST_IN_A_CHANGE).map(({ path, from, to }) => {
    const kind = from === null ? 'added' : to === null ? 'dropped' : 'retyped'
    const types = [from, to].filter(Boolean).join(' → ')
    return html`<p>${badge(kind)} <code>${path}</code> <code class="outer">${types}</code></p>`
  })
  return html`<article data-key="${version}">
    <h3>${at ? 'Version' : 'By version'} ${number(version)} ${at && html`<span class="note">${time(at)}</span>`}</h3>
    ${lines}${andMore(columns.length - lines.length)}
  </article>`
}
