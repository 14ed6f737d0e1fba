import { commandLine } from '../../core/command-line.ts'
import { CAUSE_CODES } from '../../core/errors.ts'
import type { PlacedPage } from '../../operations/letters/list.ts'
import { BOXES, type Box, type Form, optionsOf } from '../form.ts'
import { html, link } from '../html.ts'
import { causeLabel, causeMessage, command, note, number, table, time } from './parts.ts'

export function filterForm(form: Form, datasets: string[]) {
  const input = (name: Box, hint = '') =>
    html`<label>${BOXES[name]}<input name="${name}" value="${form[name]}" placeholder="${hint}" autocapitalize="off" spellcheck="false"></label>`
  const select = (name: Box, choices: readonly string[]) => {
    // What the address asks for is shown, even if it is none of the choices.
    const all = [...new Set([...choices, form[name] ?? []].flat())]
    const options = all.map((each) => html`<option ${each === form[name] && 'selected'}>${each}</option>`)
    return html`<label>${BOXES[name]}<select name="${name}"><option value="">any</option>${options}</select></label>`
  }
  // With autocomplete, Back would fill in what was typed last, and not what this page's list was found with.
  return html`<section><form action="./letters" autocomplete="off" aria-label="Filters">
    ${select('dataset', datasets)} ${select('cause', CAUSE_CODES)}
    ${input('topic')} ${input('partition')} ${input('schema-id')}
    ${input('field', 'customer.name')}
    ${input('since', '2h ago, or 09:00')} ${input('until', '2027-01-02 09:00')}
    ${input('message', 'any part of it')} ${input('key', 'text, value or 0x…')} ${input('contains')}
    <div class="actions"><button class="primary">Filter</button><a href="./letters">Clear</a></div>
  </form></section>`
}

export function letterList(page: PlacedPage, total: number, form: Form) {
  const isMixed = new Set(page.letters.map(({ dataset }) => dataset)).size > 1
  const rows = page.letters.map(({ dataset, id, timestamp, key, cause, attempts }) => [
    html`<a href="${link('letter', { dataset, id })}"><code>${id}</code></a>`,
    ...(isMixed ? [dataset] : []),
    time(timestamp),
    causeLabel(cause.code),
    cause.schemaId ?? '–',
    key ? html`<code class="wrap key" title="${key.problem && `Not decoded: ${key.problem}`}">${key.text}</code>` : '–',
    html`<span class="wrap">${causeMessage(cause)}</span>`,
    number(attempts),
  ])
  const headings = ['Letter', ...(isMixed ? ['Dataset'] : []), 'Time', 'Cause', 'Schema', 'Key', 'Fault', 'Attempts#']
  return html`<section id="list" tabindex="-1">
    <div class="heading"><h2>Letters <span class="note">${countOf(page, total)}</span></h2>${pager(page, form)}</div>
    ${rows.length > 0 && [table(headings, rows, { kind: 'cards letters' }), pager(page, form)]}
    ${note('To replay all matching letters:')}
    ${command(commandLine`dlq ${['replay', ...optionsOf(form)]}`)}
  </section>`
}

function countOf({ letters, before }: PlacedPage, total: number): string {
  const last = before + letters.length
  // Letters may have come since they were counted.
  const all = number(Math.max(total, last))
  return letters.length > 0 ? `${number(before + 1)}–${number(last)} of ${all}` : `past the last of ${all}`
}

function pager({ before, previous, next }: PlacedPage, form: Form) {
  const to = (text: string, after?: string) => html`<a href="${link('letters', { ...form, after })}#list">${text}</a>`
  const links = [before > 0 && [to('First page'), to('Previous page', previous)], next && to('Next page', next)]
  return links.some(Boolean) && html`<nav class="pager" aria-label="Pages">${links}</nav>`
}
