import pLimit from 'p-limit'
import type { Config } from '../config/load.ts'
import { suggest } from '../config/problems.ts'
import { openLake } from '../lake/lake.ts'
import { LetterCache } from '../letters/digest.ts'
import { FilterError } from '../letters/filter.ts'
import { readHealth } from '../operations/health.ts'
import { placedPage } from '../operations/letters/list.ts'
import { letterTables } from '../operations/letters/query.ts'
import { resolveQuery } from '../operations/letters/resolve-query.ts'
import { showLetter } from '../operations/letters/show.ts'
import { summarizeLetters } from '../operations/letters/summary.ts'
import type { Scope } from '../operations/scope.ts'
import { datasetPages } from './dataset-pages.ts'
import { checkParameters, type Form, filterOf, formOf } from './form.ts'
import { html, link } from './html.ts'
import type { Page, Visit } from './page.ts'
import { sharedReadings } from './readings.ts'
import { healthView } from './views/health.ts'
import { letterView } from './views/letter.ts'
import { filterForm, letterList } from './views/list.ts'
import { ageOf, failure, later, note } from './views/parts.ts'
import { chart, kindsView } from './views/summary.ts'

export const NO_LETTERS =
  'Dead letters hold users’ data, so on this address they are shown only when http.token is set.'

const PAGE_SIZE = 50
/** Each holds a few letter files in memory. */
const SCANS_AT_ONCE = 2

/** By path. */
export function createPages(config: Config, scope: Scope): Map<string, Page> {
  const { dataset: only, log } = scope
  const cache = new LetterCache()
  const health = sharedReadings((signal) => readHealth(config, scope, signal))
  const scans = pLimit(SCANS_AT_ONCE)
  const tableNames = async () => (await letterTables(await openLake(config, { log }), only)).map(({ name }) => name)

  /** A table that cannot be read is put into `unreadable`, and the others are still shown. */
  async function queryOf(form: Form, signal: AbortSignal) {
    const { dataset = only } = form
    if (dataset !== undefined && dataset !== only) {
      const known = [...(await tableNames()), ...(only ? [] : config.datasets.map(({ name }) => name))]
      if (!known.includes(dataset))
        throw new FilterError(
          'dataset',
          `this console has no dataset "${dataset}"; ${suggest(dataset, [...new Set(known)])}`,
        )
    }
    const unreadable = new Map<string, unknown>()
    const onUnreadable = (table: string, error: unknown) => void unreadable.set(table, error)
    const filter = filterOf(form)
    return { unreadable, query: await resolveQuery(config, { dataset, filter, cache, log, signal, onUnreadable }) }
  }

  async function overview({ seesLetters }: Visit) {
    return html`${later('parts/health', { every: 5 })}
      ${seesLetters ? later('parts/summary', { every: 15 }) : note(NO_LETTERS)}`
  }

  async function letters({ parameters }: Visit) {
    return html`${filterForm(formOf(parameters), await tableNames())} ${later(link('parts/list', Object.fromEntries(parameters)))}`
  }

  async function letter({ parameters, signal }: Visit) {
    const { query } = await queryOf(formOf(parameters), signal)
    return letterView(await showLetter(config, parameters.get('id') ?? '', query))
  }

  async function summaryPart({ signal }: Visit) {
    const takenAt = Date.now()
    const { query, unreadable } = await queryOf({}, signal)
    const summary = await summarizeLetters(config, query)
    const none = unreadable.size === 0 && note('There are no dead letters.')
    return html`<section>
      <div class="heading"><h2>Dead letters</h2>${ageOf({ takenAt, lasts: 2 * (Date.now() - takenAt) })}</div>
      ${unreadableView(unreadable)}
      ${summary.total === 0 ? none : [chart(summary, {}), kindsView(summary.groups)]}
    </section>`
  }

  async function listPart({ parameters, signal }: Visit) {
    checkParameters(parameters)
    const form = formOf(parameters)
    const { query, unreadable } = await queryOf(form, signal)
    const summary = await summarizeLetters(config, query)
    const { total } = summary
    if (total === 0) {
      const none = Object.keys(form).length > 0 ? 'No dead letters match.' : 'There are no dead letters.'
      return html`<section>${unreadableView(unreadable)}${unreadable.size === 0 && note(none)}</section>`
    }
    const page = await placedPage(query, {
      after: parameters.get('after') ?? undefined,
      limit: PAGE_SIZE,
      total,
    })
    return html`<section>${unreadableView(unreadable)}${chart(summary, form)}</section>
      ${letterList(page, total, { ...(only && { dataset: only }), ...form })}`
  }

  const scan = (render: Page['render']) => (visit: Visit) => scans(() => render(visit))

  return new Map<string, Page>([
    ['/', { title: 'Overview', holdsLetters: false, render: overview }],
    ['/letters', { title: 'Letters', holdsLetters: true, render: letters }],
    ['/letter', { title: 'Letter', holdsLetters: true, render: scan(letter) }],
    ...datasetPages(config, scope),
    ['/parts/health', { holdsLetters: false, render: async () => healthView(await health()) }],
    ['/parts/summary', { holdsLetters: true, render: scan(summaryPart) }],
    ['/parts/list', { holdsLetters: true, render: scan(listPart) }],
  ])
}

const unreadableView = (errors: Map<string, unknown>) =>
  [...errors].map(([table, error]) => failure(error, `Some letters of ${table} are left out: `))
