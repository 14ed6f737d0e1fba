import pLimit from 'p-limit'
import type { Config } from '../config/load.ts'
import { ConfigError } from '../core/errors.ts'
import { listLetters } from '../daemon/dlq/list.ts'
import { letterTables } from '../daemon/dlq/query.ts'
import { showLetter } from '../daemon/dlq/show.ts'
import { summarizeLetters } from '../daemon/dlq/summary.ts'
import type { Scope } from '../daemon/targets.ts'
import { LetterCache } from '../dead-letters/digest.ts'
import { filterOf, formOf } from './form.ts'
import { healthWatcher } from './health.ts'
import { type Html, html, link } from './html.ts'
import { chart } from './views/chart.ts'
import { healthView } from './views/health.ts'
import { kindsView } from './views/kinds.ts'
import { letterView } from './views/letter.ts'
import { filterForm, letterList } from './views/list.ts'
import { later, note } from './views/parts.ts'

export interface Visit {
  parameters: URLSearchParams
  seesLetters: boolean
  /** Aborts when the browser has gone. */
  signal: AbortSignal
}

export interface Page {
  /** Absent from a part, which a page fetches once it is shown. */
  title?: string
  holdsLetters: boolean
  render(visit: Visit): Promise<Html>
}

export const NO_LETTERS =
  'Dead letters hold users’ data, so on this address they are shown only when http.token is set.'

const PAGE_SIZE = 50
/** Each holds a few letter files in memory. */
const SCANS_AT_ONCE = 2

/** By path. */
export function createPages(config: Config, scope: Scope): Map<string, Page> {
  const { dataset: only, log } = scope
  const cache = new LetterCache()
  const health = healthWatcher(config, scope)
  const scans = pLimit(SCANS_AT_ONCE)
  const tableNames = async () => (await letterTables(config, only)).map(({ name }) => name)

  async function queryOf({ parameters, signal }: Visit) {
    const form = formOf(parameters)
    if (only && form.dataset && !(await tableNames()).includes(form.dataset))
      throw new ConfigError(`dataset: this console shows only ${only}`)
    return { dataset: form.dataset ?? only, filter: filterOf(form), cache, log, signal }
  }
  const summary = (visit: Visit) => scans(async () => summarizeLetters(config, await queryOf(visit)))

  async function overview({ seesLetters }: Visit) {
    return html`${later('parts/health', { every: 5 })}
      ${seesLetters ? later('parts/summary', { every: 15 }) : note(NO_LETTERS)}`
  }

  async function letters({ parameters }: Visit) {
    const form = formOf(parameters)
    const list = link('parts/list', { ...form, after: parameters.get('after') ?? undefined })
    return html`${filterForm(form, await tableNames())} ${later(link('parts/chart', form))} ${later(list)}`
  }

  async function letter(visit: Visit) {
    const id = visit.parameters.get('id') ?? ''
    return letterView(await scans(async () => showLetter(config, id, await queryOf(visit))))
  }

  async function summaryPart(visit: Visit) {
    const found = await summary(visit)
    return html`<section><h2>Dead letters</h2>${chart(found, {})}${kindsView(found.groups)}</section>`
  }

  async function chartPart(visit: Visit) {
    return html`<section>${chart(await summary(visit), formOf(visit.parameters))}</section>`
  }

  async function listPart(visit: Visit) {
    const after = visit.parameters.get('after') ?? undefined
    const page = await scans(async () => listLetters(config, { ...(await queryOf(visit)), after, limit: PAGE_SIZE }))
    return letterList(page, { ...(only && { dataset: only }), ...formOf(visit.parameters) }, after === undefined)
  }

  return new Map<string, Page>([
    ['/', { title: 'Overview', holdsLetters: false, render: overview }],
    ['/letters', { title: 'Letters', holdsLetters: true, render: letters }],
    ['/letter', { title: 'Letter', holdsLetters: true, render: letter }],
    ['/parts/health', { holdsLetters: false, render: async () => healthView(await health()) }],
    ['/parts/summary', { holdsLetters: true, render: summaryPart }],
    ['/parts/chart', { holdsLetters: true, render: chartPart }],
    ['/parts/list', { holdsLetters: true, render: listPart }],
  ])
}
