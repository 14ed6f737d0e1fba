import { type Config, requireSection } from '../../config/load.ts'
import { suggest } from '../../config/problems.ts'
import { ConfigError } from '../../core/errors.ts'
import { printable } from '../../core/printable.ts'
import { type Lake, openLake } from '../../lake/lake.ts'
import { identifierOf, isCataloged } from '../../lake/places.ts'
import type { Selection } from '../scope.ts'
import { DIALECTS, type Engine, type Entry } from './dialects.ts'

export interface DdlOptions extends Selection {
  engine: Engine
}

export interface DdlReport {
  /** `table` is the folder in the store, `name` what the statement calls it, and `query` a first one to run after it. */
  statements: { table: string; name: string; sql: string; query: string }[]
}

/** The statements that register the tables with an engine. It reads the store only to list tables that the config cannot name. */
export async function ddl(config: Config, { engine, dataset, log }: DdlOptions): Promise<DdlReport> {
  if (!Object.hasOwn(DIALECTS, engine))
    throw new ConfigError(`--for: is not a known engine; ${suggest(engine, Object.keys(DIALECTS))}`)
  const dialect = DIALECTS[engine]
  const lake = await openLake(config, { log })
  const store = lake.store.url
  if (printable(store) !== store)
    throw new ConfigError('store.url: holds a control character, which a statement cannot')
  const tables = (await lake.tables(dataset)).filter((table) => !(table.isHome && table.dataset.isByRecord))
  if (tables.length === 0)
    throw new ConfigError(`${dataset ?? 'the config'} has no table with rows yet; let events land first`)

  const folders = new Map<string, string>()
  const statements = tables.map(({ name: folder, folder: place }) => {
    const name = dialect.name(folder)
    const rival = folders.get(name.toLowerCase())
    if (rival)
      throw new ConfigError(
        `the tables ${rival} and ${folder} would both be named ${name}; print each with --dataset, and change one name`,
      )
    folders.set(name.toLowerCase(), folder)
    const entry = isCataloged(place) ? entryOf(lake, identifierOf(place)) : undefined
    const lines = entry ? dialect.attachment(name, entry) : dialect.statement(name, { store, folder })
    const query = `SELECT * FROM ${dialect.reference(name, entry)} LIMIT 10;`
    return { table: folder, name, sql: lines.join('\n'), query }
  })
  return { statements }
}

function entryOf({ config, places }: Lake, identifier: string[]): Entry {
  const { warehouse, token, oauth, sigv4 } = requireSection(config, 'catalog')
  if (warehouse && printable(warehouse) !== warehouse)
    throw new ConfigError('catalog.warehouse: holds a control character, which a statement cannot')
  const [namespace, table] = [identifier.slice(0, -1), identifier.at(-1) as string]
  return { url: places.catalog?.url as string, warehouse, namespace, table, needsSignIn: !!(token ?? oauth ?? sigv4) }
}
