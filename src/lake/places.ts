import { posix } from 'node:path'
import { type Config, type DatasetConfig, requireSection } from '../config/load.ts'
import { mapLimited } from '../core/concurrency.ts'
import { ConfigError, StoreError, when } from '../core/errors.ts'
import type { Store } from '../store/store.ts'
import { holdsTable } from '../table/formats.ts'
import { CATALOGED_FOLDER, SLUICE_FOLDER } from '../table/side-paths.ts'
import type { Catalog } from '../table/table-format.ts'

const LISTINGS_AT_ONCE = 16
/** Only root can list the second, which is at the top of most mounted disks. */
const NEVER_TABLES = [SLUICE_FOLDER, 'lost+found']

export const isCataloged = (folder: string) => folder.startsWith(`${CATALOGED_FOLDER}/`)

/** The namespace's levels, then the folders of the dataset's name as further levels, and last the table. */
export function identifierOf(folder: string): string[] {
  const [namespace, ...rest] = folder.slice(CATALOGED_FOLDER.length + 1).split('/')
  return [...namespace.split('.'), ...rest]
}

/**
 * Where tables are. Each has a *folder* in the store, by which its side state knows it. A Delta table is in that folder.
 * For a table in a catalog it only stands in, and spells the table's name there.
 */
export class Places {
  /** @param restrict does to a table's store what has been done to the root */
  constructor(
    private readonly config: Config,
    private readonly store: Store,
    readonly catalog?: Catalog,
    private readonly restrict = (store: Store) => store,
  ) {}

  folderOf({ format }: Pick<DatasetConfig, 'format'>, name: string): string {
    return format === 'iceberg' ? posix.join(this.catalogFolder, name) : name
  }

  /** Rooted at the table's files. */
  storeAt(folder: string): Store {
    if (!isCataloged(folder)) return this.store.child(folder)
    return this.restrict(this.catalogOf(folder).storeOf(identifierOf(folder)))
  }

  async hasTable(folder: string): Promise<boolean> {
    if (!isCataloged(folder)) return holdsTable(await this.store.listFolders(folder))
    return (await this.namesIn(posix.dirname(folder), 'tables')).includes(posix.basename(folder))
  }

  /** The tables that a dataset's name may stand for. It walks down the name, so that no table's files are listed. */
  async stored(dataset: DatasetConfig): Promise<string[]> {
    const segments = dataset.name.split('/')
    let paths = ['']
    for (const [at, segment] of segments.entries()) {
      const kind = at === segments.length - 1 ? 'tables' : 'namespaces'
      const below = async (path: string) => {
        const folder = this.folderOf(dataset, path)
        const isKnown = !segment.includes('{') && !(isCataloged(folder) && kind === 'tables')
        const names = isKnown ? [segment] : await this.namesIn(folder, kind)
        return names.filter((name) => name.startsWith(segment.split('{')[0])).map((name) => posix.join(path, name))
      }
      paths = (await mapLimited(paths, LISTINGS_AT_ONCE, below)).flat().filter((path) => path !== SLUICE_FOLDER)
    }
    if (dataset.format === 'iceberg') return paths
    const folders = await mapLimited(paths, LISTINGS_AT_ONCE, (path) => this.store.listFolders(path).catch(outOfReach))
    // A table that has yet to be created may already have failed attempts.
    const isTable = (names?: string[]) => !names || holdsTable(names) || names.includes(SLUICE_FOLDER)
    return paths.filter((_, index) => isTable(folders[index]))
  }

  /** The folder of every table in the store and in the config's namespace, whether the config has it or not. */
  async *all(): AsyncIterable<string> {
    yield* this.inStore('')
    if (this.catalog) yield* this.inCatalog(this.catalogFolder)
  }

  /** It does not look inside tables. */
  private async *inStore(path: string): AsyncIterable<string> {
    const folders = await this.store.listFolders(path)
    if (path && holdsTable(folders)) return yield path
    for (const folder of folders) if (!NEVER_TABLES.includes(folder)) yield* this.inStore(posix.join(path, folder))
  }

  private async *inCatalog(folder: string): AsyncIterable<string> {
    for (const name of await this.namesIn(folder, 'tables')) yield `${folder}/${name}`
    for (const name of await this.namesIn(folder, 'namespaces')) yield* this.inCatalog(`${folder}/${name}`)
  }

  private namesIn(folder: string, kind: 'tables' | 'namespaces'): Promise<string[]> {
    if (!isCataloged(folder)) return this.store.listFolders(folder)
    const [catalog, namespace] = [this.catalogOf(folder), identifierOf(folder)]
    return kind === 'tables' ? catalog.tablesIn(namespace) : catalog.namespacesIn(namespace)
  }

  private get catalogFolder(): string {
    return `${CATALOGED_FOLDER}/${requireSection(this.config, 'catalog').namespace}`
  }

  private catalogOf(folder: string): Catalog {
    if (this.catalog) return this.catalog
    throw new ConfigError(
      `catalog: the store has side state of the table ${identifierOf(folder).join('.')}, so this needs its catalog`,
    )
  }
}

/** Such a table is listed by its name, so that only the work on it fails. */
export const outOfReach = when(StoreError, () => undefined)
