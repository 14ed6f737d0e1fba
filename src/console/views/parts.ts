import { basename } from 'node:path'
import { problemOf } from '../../core/errors.ts'
import { FilterError } from '../../letters/filter.ts'
import type { SharedCause } from '../../letters/stored-letter.ts'
import type { Remedy } from '../../operations/letters/remedy.ts'
import { labelOf } from '../form.ts'
import { type Content, html, link } from '../html.ts'

export const number = (value: number) => value.toLocaleString('en-US')

/** To the second, in UTC as all times here are. */
export const time = (iso: string | null | undefined) =>
  iso ? html`<time title="${iso}">${iso.replace('T', ' ').replace(/\.\d+Z$/, '')}</time>` : '–'

export const note = (text: Content) => html`<p class="note">${text}</p>`

export const problem = (text: string) => html`<p class="problem" role="alert">${text}</p>`

export const badge = (state: string, tone = state) => html`<span class="badge ${tone}">${state}</span>`

export const tableLink = (name: string) => html`<a href="${link('dataset', { name })}">${name}</a>`

export const causeLabel = (code: string) => html`<span class="cause ${code}">${code}</span>`

/** The commands that change nothing without `--yes`. */
const PREVIEWING =
  /^sluice (dlq (replay|purge|accept-loss)|offsets set|tasks cancel|compact|vacuum|expire|merge|widen|repartition|reload|erase|repair|accept-rules)( |$)/

/** A word in quotes is a value, whatever it holds. */
export const onlyPreviews = (line: string) =>
  PREVIEWING.test(line) &&
  !line
    .replace(/\\'|'[^']*'/g, '_')
    .split(' ')
    .includes('--yes')

/** A browser would break the line inside an option, at its dashes. */
const unbroken = (line: string) =>
  line.split(/(?<= )(--?[a-z][\w-]*)/).map((part, at) => (at % 2 ? html`<span class="word">${part}</span>` : part))

const PREVIEW = 'This only previews. Add --yes to do it.'

/** A line break is markup's own, as `html` would escape one in a value. */
const copyable = (key: string, lines: Content[]) =>
  html`<div class="command" data-key="${key}"><code>${lines.map((line, at) => [at > 0 && html`&#10;`, line])}</code><button type="button" data-copy>Copy</button></div>`

export const statement = (sql: string) => copyable(sql, sql.split('\n'))

export const command = (line: string, effect = onlyPreviews(line) ? PREVIEW : '') =>
  html`${copyable(line, [unbroken(line)])}
    ${effect && note(unbroken(effect))}`

export const remedyView = ({ advice, preparation, command: line, effect, otherwise }: Remedy) =>
  html`<p>${unbroken(advice)} ${preparation}</p>${command(line, effect)}
    ${otherwise && html`<details class="otherwise"><summary>Another way</summary><p>${unbroken(otherwise.advice)}</p>${command(otherwise.command)}</details>`}`

/** As the message filter takes it. */
export const causeMessage = ({ path, message }: SharedCause) => html`${path && html`<code>${path}</code>: `}${message}`

/** An error in a filter names the box by its label, and the page's script marks that box. */
export function failure(error: unknown, subject = '') {
  if (error instanceof FilterError)
    return html`<p class="problem" role="alert" id="fault" data-box="${error.option}">${error.inTermsOf(labelOf)}</p>`
  const { reason, remedy } = problemOf(error)
  return html`${problem(subject + reason)}${remedy && command(remedy)}`
}

/** The page's script counts the age on, and warns once it has passed `lasts`. */
export const ageOf = ({ takenAt, lasts }: { takenAt: number; lasts: number }) =>
  html`<span class="note age" data-age="${Date.now() - takenAt}" data-lasts="${lasts}">as of ${time(new Date(takenAt).toISOString())}<span data-ago></span></span>`

/** What can be said only while the figures are fresh. After that, the page's script puts `otherwise` in its place. */
export const whileFresh = (content: Content, otherwise: string) =>
  html`<span data-otherwise="${otherwise}">${content}</span>`

/** A place for a part that is fetched once the page is shown, and perhaps again `every` so many seconds. */
export const later = (url: string, { every = 0 } = {}) =>
  html`<div data-part="${url}" data-every="${every}" aria-busy="true"><div class="notice" role="alert"></div><div class="content"><p class="loading note">Loading…</p></div></div>`

/**
 * A heading that ends in `#` is that of a column of numbers. On a narrow screen, a table of the kind `cards` shows
 * each row as a card, with its first cell as the title. `keys` tell a refresh which row is which.
 */
export function table(headings: string[], rows: Content[][], { kind = 'cards', keys = [] as string[] } = {}) {
  const columns = headings.map((each) => ({ label: each.replace(/#$/, ''), type: each.endsWith('#') ? 'number' : '' }))
  const head = columns.map(({ label, type }) => html`<th class="${type}" scope="col">${label}</th>`)
  const cell = (content: Content, at: number) =>
    html`<td class="${columns[at].type}" data-label="${columns[at].label}">${content}</td>`
  const body = rows.map((row, at) => html`<tr data-key="${keys[at]}">${row.map(cell)}</tr>`)
  return html`<div class="scroll"><table class="${kind}"><thead><tr>${head}</tr></thead><tbody>${body}</tbody></table></div>`
}

export function layout(title: string, store: string, body: Content) {
  const tab = (href: string, name: string) =>
    html`<a class="tab" href="${href}" aria-current="${String(name.startsWith(title))}">${name}</a>`
  return html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>${title} · Sluice</title>
  <link rel="icon" href="icon.svg">
  <link rel="stylesheet" href="console.css">
  <script type="module" src="console.js"></script>
</head>
<body>
  <header>
    <a class="brand" href="./"><img src="icon.svg" alt="" width="24" height="24">Sluice</a>
    <nav>${tab('./', 'Overview')}${tab('./letters', 'Letters')}</nav>
    <span class="store" title="${store}"><span class="wide">Store: ${basename(store)} · times in </span>UTC</span>
  </header>
  <main><noscript>${problem('The console needs JavaScript.')}</noscript>${body}</main>
</body>
</html>`
}

/** Links to the same page in other forms, by their values. */
export const choices = (
  name: string,
  labels: Record<string, string>,
  chosen: string,
  href: (value: string) => string,
) =>
  html`<nav class="choices" aria-label="${name}">${Object.entries(labels).map(
    ([value, label]) => html`<a href="${href(value)}" aria-current="${String(value === chosen)}">${label}</a>`,
  )}</nav>`

/** Headline values by their labels. One that is false is left out. */
export const figures = (values: Record<string, Content>) =>
  html`<dl class="figures">${Object.entries(values).map(
    ([label, value]) => value !== false && html`<div><dt>${label}</dt><dd>${value}</dd></div>`,
  )}</dl>`
