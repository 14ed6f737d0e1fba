import type { Catalog, CatalogedStore } from '../table-format.ts'
import { CatalogTable } from './catalog-table.ts'
import { IcebergFormat } from './iceberg-format.ts'
import { isScratchTable, probeCatalog } from './probe.ts'
import { type CatalogAccess, RestClient } from './rest-client.ts'
import { TableStore } from './table-store.ts'
import type { WarehouseAccess } from './warehouse.ts'

export interface CatalogOptions extends CatalogAccess, WarehouseAccess {
  maxSnapshots: number
}

/** An Iceberg REST catalog. */
export class RestCatalog implements Catalog {
  private readonly client: RestClient
  /** Each keeps its table's connections, credentials and newest metadata. */
  private readonly tables = new Map<string, CatalogTable>()
  private readonly probes = new Map<string, Promise<string | undefined>>()

  constructor(private readonly options: CatalogOptions) {
    this.client = new RestClient(options)
  }

  get url(): string {
    return this.client.url
  }

  storeOf(name: string[]): CatalogedStore {
    const key = JSON.stringify(name)
    const table = this.tables.get(key) ?? new CatalogTable(this.client, name, this.options)
    this.tables.set(key, table)
    const { maxSnapshots } = this.options
    const store = new TableStore(table, async () => void (await this.probe(name.slice(0, -1))))
    const openFormat: CatalogedStore['openFormat'] = (options) => new IcebergFormat(table, { ...options, maxSnapshots })
    return Object.assign(store, { openFormat })
  }

  async tablesIn(namespace: string[]): Promise<string[]> {
    const path = `namespaces/${await this.client.escape(namespace)}/tables`
    const purpose = `list the tables of ${namespace.join('.')}`
    const tables = await this.client.list<{ name: string }>({ method: 'GET', path, purpose }, 'identifiers')
    return tables.flatMap(({ name }) => (isScratchTable(name) ? [] : name)).sort()
  }

  async namespacesIn(namespace: string[]): Promise<string[]> {
    const query = { parent: decodeURIComponent(await this.client.escape(namespace)) }
    const purpose = `list the namespaces in ${namespace.join('.')}`
    const found = await this.client.list<string[]>({ method: 'GET', path: 'namespaces', query, purpose }, 'namespaces')
    return found.flatMap((levels) => levels[namespace.length] ?? []).sort()
  }

  /** One probe serves all tables. */
  probe(namespace: string[], { leavesNothing = false } = {}): Promise<string | undefined> {
    const key = namespace[0]
    const probing = this.probes.get(key) ?? probeCatalog(this.client, namespace, { ...this.options, leavesNothing })
    this.probes.set(key, probing)
    probing.catch(() => this.probes.delete(key))
    return probing
  }
}
