import type { Config } from '../config/load.ts'
import { suggest } from '../config/problems.ts'
import { ConfigError } from '../core/errors.ts'
import { type Dataset, type LakeTable, openLake } from '../lake/lake.ts'
import { ddl } from '../operations/ddl/ddl.ts'
import type { Engine } from '../operations/ddl/dialects.ts'
import { DEFAULT_COMMITS, describeTable, type TableDescription } from '../operations/describe/describe.ts'
import { readHealth } from '../operations/health.ts'
import type { Scope } from '../operations/scope.ts'
import { html, link } from './html.ts'
import type { Page, Visit } from './page.ts'
import { readingsByKey } from './readings.ts'
import { currentView, ENGINES, queryView, tableView, titleView } from './views/dataset.ts'
import { healthView } from './views/health.ts'
import { choices, failure, later } from './views/parts.ts'

/** A visitor cannot ask for a longer read than these. */
const COMMIT_COUNTS = [DEFAULT_COMMITS, 1000].map(String)

/** The page of one of a dataset's tables, and its parts, by path. */
export function datasetPages(config: Config, scope: Scope): [string, Page][] {
  const { dataset: only, log } = scope
  const states = readingsByKey((dataset: string) => (signal) => readHealth(config, { ...scope, dataset }, signal))
  const descriptions = readingsByKey<[name: string, commits: number], TableDescription>(
    ([name, commits]) =>
      (_, earlier) =>
        describeTable(config, name, { commits, earlier, log }),
  )

  async function choiceOf({ parameters }: Visit) {
    const name = parameters.get('name') ?? ''
    const all = await (await openLake(config, { log })).tables(only)
    const tables = [...new Set(all.flatMap((each) => [each, each.dataset.current ?? []].flat()))]
    const table = tables.find((each) => each.name === name)
    if (!table) throw new ConfigError(`This console has no table "${name}"; ${suggest(name, namesOf(tables))}`)
    const commits = oneOf(parameters, 'commits', COMMIT_COUNTS)
    const engine = oneOf(parameters, 'engine', Object.keys(ENGINES)) as Engine
    const related = namesOf(tables.filter(({ dataset }) => dataset.name === table.dataset.name))
    return { table, related, address: { name, commits, engine } }
  }

  async function page(visit: Visit) {
    const { table, related, address } = await choiceOf(visit)
    const { name, commits, engine } = address
    const engines = choices('Engine', ENGINES, engine, (engine) => `${link('dataset', { ...address, engine })}#query`)
    const query = () =>
      ddl(config, { dataset: name, engine, log }).then(
        ({ statements }) => queryView(table, statements, engines),
        failure,
      )
    return html`${titleView(table, related)}
      ${later(link('parts/state', { name }), { every: 5 })}
      ${table.isHome && table.dataset.current && later(link('parts/current', { name }), { every: 15 })}
      ${later(link('parts/table', { name, commits, engine }), { every: 15 })}
      ${holdsRows(table) && (await query())}`
  }

  async function statePart(visit: Visit) {
    const { table } = await choiceOf(visit)
    return healthView(await states(table.dataset.name), 'State')
  }

  async function tablePart(visit: Visit) {
    const { table, address } = await choiceOf(visit)
    const counts = Object.fromEntries(COMMIT_COUNTS.map((count) => [count, `Latest ${count}`]))
    const ranges = choices('Commits', counts, address.commits, (commits) => link('dataset', { ...address, commits }))
    const reading = await descriptions([table.name, Number(address.commits)])
    return tableView(reading, { ranges, holdsRows: holdsRows(table), seesValues: visit.seesLetters })
  }

  async function currentPart(visit: Visit) {
    const { name, current }: Dataset = (await choiceOf(visit)).table.dataset
    if (!current) throw new ConfigError(`${name} keeps no current table`)
    return currentView(current.config, await descriptions([current.name, 1]))
  }

  return [
    ['/dataset', { title: 'Dataset', holdsLetters: false, render: page }],
    ['/parts/state', { holdsLetters: false, render: statePart }],
    ['/parts/table', { holdsLetters: false, render: tablePart }],
    ['/parts/current', { holdsLetters: false, render: currentPart }],
  ]
}

const namesOf = (tables: LakeTable[]) => tables.map(({ name }) => name)

const holdsRows = ({ isHome, dataset }: LakeTable) => !(isHome && dataset.isByRecord)

/** The first is the default. */
function oneOf(parameters: URLSearchParams, name: string, values: string[]): string {
  const value = parameters.get(name) ?? values[0]
  if (!values.includes(value)) throw new ConfigError(`${name}: must be one of ${values.join(', ')}`)
  return value
}
