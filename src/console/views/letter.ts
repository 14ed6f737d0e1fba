import { commandLine } from '../../core/command-line.ts'
import { HEX_ROW_BYTES, previewBytes } from '../../letters/hex.ts'
import type { ShownLetter } from '../../operations/letters/show.ts'
import { type Content, html, link } from '../html.ts'
import { causeLabel, causeMessage, command, note, number, remedyView, table, time } from './parts.ts'

const HALF_ROW = HEX_ROW_BYTES / 2
const MOST_HEADERS = 100

export function letterView(letter: ShownLetter) {
  const { id, dataset, cause, headerCount, attempts, remedy } = letter
  const headers = letter.headers.slice(0, MOST_HEADERS)
  const facts: [string, Content][] = [
    ['Dataset', html`<a href="${link('letters', { dataset })}">${dataset}</a>`],
    ['Time', letter.timestampMillis ?? time(letter.timestamp)],
    ['Schema', cause.schemaId ?? '–'],
    ['Key', keyView(letter)],
    ['Failing byte', cause.byte ?? '–'],
  ]
  const named = headers.map(
    ({ key, value }) =>
      html`<p><code class="wrap">${key}: ${value === null && letter.isHidden ? '(hidden)' : previewBytes(value)}</code></p>`,
  )
  const more = headerCount > headers.length && [
    note(`There are ${number(headerCount)} headers. For all of them:`),
    exportOf(letter),
  ]
  const tries = attempts.map(({ startedAt, node, error }) => [
    time(startedAt),
    node,
    html`<span class="wrap">${error}</span>`,
  ])
  return html`<section>
      <h1>${id}</h1>
      <h3>${causeLabel(cause.code)} ${causeMessage(cause)}</h3>
      <dl>${facts.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>
    </section>
    <div class="halves"><section>${valueView(letter)}</section><section>${fieldsView(letter)}</section></div>
    <section><h2>Remedy</h2>${remedyView(remedy)}</section>
    ${headerCount > 0 && html`<section id="headers"><h2>Headers</h2>${named}${more}</section>`}
    <section><h2>Failed attempts</h2>${table(['Time', 'Node', 'Error'], tries)}</section>`
}

const exportOf = ({ dataset, id }: ShownLetter) => command(commandLine`dlq export --dataset ${dataset} --id ${id}`)

function keyView({ dataset, key, shownKey: { text, problem, isHidden } }: ShownLetter) {
  if (isHidden) return text
  if (key === null) return '–'
  return html`<a href="${link('letters', { dataset, key: text })}" title="List the letters with this key"><code class="wrap">${text}</code></a>
    ${problem && note(`Not decoded: ${problem}`)}`
}

function fieldsView({ decoded: { schema, fields, isCut, isWhole, problem }, cause }: ShownLetter) {
  if (!schema) return html`<h2>Fields</h2>${note(`Not decoded: ${problem}`)}`
  const row = (path: Content, value: Content, byte: Content) => [html`<code class="path">${path}</code>`, value, byte]
  const rows = fields.map(({ path, value, byte }) => row(path, html`<code class="wrap">${value}</code>`, byte))
  if (!isWhole && !isCut) rows.push(row(cause.path, html`<mark>cannot be read</mark>`, cause.byte))
  return html`<h2>Fields <span class="note">read as ${schema.name}</span></h2>
    ${table(['Field', 'Value', 'Byte#'], rows, { kind: 'fields' })} ${isCut && note('The event has more fields.')}`
}

function valueView(letter: ShownLetter) {
  const { valueBytes, hex: rows } = letter
  const failing = letter.cause.byte
  if (valueBytes === null) return html`<h2>Value</h2>${note('The value is null.')}`
  if (letter.isHidden)
    return html`<h2>Value</h2>${note('Hidden, as the dataset has field rules. For the bytes:')}${exportOf(letter)}`
  // In halves, which a narrow screen puts on a line each.
  const lines = rows.map(({ at, hex, text }) => {
    const half = (from: number) => {
      const marked = (cells: string[], gap: string, blank: string) =>
        Array.from({ length: HALF_ROW }, (_, index) => {
          const cell = cells[from + index] ?? blank
          return [at + from + index === failing ? html`<mark>${cell}</mark>` : cell, gap]
        })
      const isEmpty = from >= hex.length && (failing ?? -1) < at + from
      return (
        !isEmpty &&
        html`<span class="half"><span class="place note">${at + from}</span><span>${marked(hex, ' ', '  ')}</span><span>${marked([...text], '', ' ')}</span></span>`
      )
    }
    return html`<div>${half(0)}${half(HALF_ROW)}</div>`
  })
  const isPart = rows.length * HEX_ROW_BYTES < valueBytes
  return html`<h2>Value <span class="note">${number(valueBytes)} bytes${failing !== undefined && `, failing at byte ${failing}`}</span></h2>
    <div class="hex">${lines}</div>
    ${isPart && [note('This is a part. For all of it:'), exportOf(letter)]}`
}
