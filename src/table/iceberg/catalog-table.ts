import { posix } from 'node:path'
import { NeedsAttentionError } from '../../core/errors.ts'
import { isAbsolute, pathWithin } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import type { Struct, TableMetadata, TableUpdate } from './metadata.ts'
import type { Answer, Request, RestClient } from './rest-client.ts'
import { type TableConfig, Warehouse, type WarehouseAccess } from './warehouse.ts'

type TableReply = TableConfig & { metadata?: TableMetadata }

/** A commit that the catalog has turned down. Another try of the same request may have landed all the same. */
export interface Rejection {
  /** Whether a try is unaccounted for. */
  isRepeat: boolean
  /** Whether the catalog blames another commit, and not the request. */
  isConflict: boolean
  error: Error
}

const ASKING_FOR_CREDENTIALS = { 'x-iceberg-access-delegation': 'vended-credentials' }

/** One table's requests to its catalog, and the place of its files. All of a thread's readers and writers share it. */
export class CatalogTable {
  /** For messages. */
  readonly name: string
  private readonly warehouse: Warehouse
  /** A catalog that tags its replies need not send the same one again. */
  private tagged: { etag: string; metadata: TableMetadata } | undefined
  private place: { uuid: string; location: string; store: Store } | undefined

  constructor(
    private readonly client: RestClient,
    private readonly identifier: string[],
    private readonly access: WarehouseAccess,
  ) {
    this.name = identifier.join('.')
    this.warehouse = new Warehouse(access, () => this.load({ withCredentials: true }))
  }

  /** Rooted at the table's location, once the table has been seen. */
  get store(): Store | undefined {
    return this.place?.store
  }

  get answeredAt(): number {
    return this.client.answeredAt
  }

  /** Undefined if there is no such table. */
  async load({ withCredentials = !this.place } = {}): Promise<TableMetadata | undefined> {
    const known = withCredentials ? undefined : this.tagged
    const headers = known ? { 'if-none-match': known.etag } : withCredentials ? this.delegation : undefined
    const answer = await this.request({ method: 'GET', headers, purpose: `load the table ${this.name}` })
    if (known && answer.status === 304) return known.metadata
    if (answer.isMissing) return undefined
    const metadata = await this.take(answer, withCredentials)
    // It has been dropped and created again, so the credentials are another table's.
    return metadata ?? this.load({ withCredentials: true })
  }

  /** Creates the table, and its namespace if need be. Gives the table that is there afterwards, whoever made it. */
  async create(schema: Struct, properties: Record<string, string>): Promise<TableMetadata> {
    const name = this.identifier.at(-1)
    const root = this.access.location?.replace(/^\//, 'file:///')
    const location = root && [root, ...this.identifier].join('/')
    const body = {
      name,
      location,
      schema: { ...schema, 'schema-id': 0 },
      properties: { 'format-version': '2', ...properties },
    }
    const path = `namespaces/${await this.client.escape(this.namespace)}/tables`
    const request = {
      method: 'POST',
      path,
      headers: this.delegation,
      body,
      purpose: `create the table ${this.name}`,
    } as const
    let answer = await this.client.request<TableReply>(request)
    if (answer.status === 404) {
      await createNamespace(this.client, this.namespace)
      answer = await this.client.request(request)
    }
    // Some catalogs answer the loser of a race with another status than 409.
    const metadata = answer.status === 200 ? await this.take(answer, true) : await this.load()
    if (metadata) return metadata
    throw answer.status === 400 ? new NeedsAttentionError(answer.error().reason) : answer.error()
  }

  /** Gives the table as it is afterwards. If this rejects, the commit may land yet. */
  async commit(update: TableUpdate): Promise<TableMetadata | Rejection> {
    const body = { identifier: { namespace: this.namespace, name: this.identifier.at(-1) }, ...update }
    const answer = await this.request({ method: 'POST', body, purpose: `commit to the table ${this.name}` })
    const { status, isRepeat, isMissing } = answer
    if (status === 200) return (await this.take(answer, false)) ?? Promise.reject(answer.error())
    const error = status === 400 || status === 422 ? new NeedsAttentionError(answer.error().reason) : answer.error()
    return { isRepeat, isConflict: status === 409 || isMissing, error }
  }

  /** With its files, where the catalog allows that. */
  async drop(): Promise<void> {
    const purpose = `drop the table ${this.name}`
    for (const purgeRequested of ['true', 'false']) {
      const answer = await this.request({ method: 'DELETE', query: { purgeRequested }, purpose })
      if (answer.status < 300 || answer.isMissing) return
      if (purgeRequested === 'false') throw answer.error()
    }
  }

  /** A file's path in `store`; or, if it lies elsewhere, its whole address. */
  pathOf(location: string): string {
    return pathWithin(this.place?.location ?? '', location)
  }

  /** Also reads what another engine has put outside the table's location. */
  async read(location: string): Promise<Buffer | null> {
    const path = this.pathOf(location)
    if (!isAbsolute(path)) return this.store?.get(path) ?? null
    return (await this.warehouse.open(posix.dirname(path))).get(posix.basename(path))
  }

  private get namespace(): string[] {
    return this.identifier.slice(0, -1)
  }

  private get delegation() {
    return this.access.vendedCredentials ? ASKING_FOR_CREDENTIALS : undefined
  }

  private async request(request: Omit<Request, 'path'>): Promise<Answer<TableReply>> {
    const name = encodeURIComponent(this.identifier.at(-1) as string)
    return this.client.request({
      ...request,
      path: `namespaces/${await this.client.escape(this.namespace)}/tables/${name}`,
    })
  }

  /** Undefined if the table is a new one, and the reply lacks its credentials. */
  private async take(answer: Answer<TableReply>, withCredentials: boolean): Promise<TableMetadata | undefined> {
    const { status, body = {}, etag } = answer
    const { metadata } = body
    if (status !== 200 || typeof metadata?.location !== 'string') throw answer.error()
    const { 'table-uuid': uuid, location } = metadata
    if (uuid !== this.place?.uuid && !withCredentials) return undefined
    if (withCredentials && this.access.vendedCredentials) this.warehouse.note(location, body)
    if (uuid !== this.place?.uuid || location !== this.place.location)
      this.place = { uuid, location, store: await this.warehouse.open(location) }
    this.tagged = etag ? { etag, metadata } : undefined
    return metadata
  }
}

/** With the levels above it. Says whether this call made it. */
export async function createNamespace(client: RestClient, namespace: string[]): Promise<boolean> {
  const purpose = `create the namespace ${namespace.join('.')}`
  const request = { method: 'POST', path: 'namespaces', body: { namespace, properties: {} }, purpose } as const
  let answer = await client.request(request)
  if ([400, 404].includes(answer.status) && namespace.length > 1) {
    await createNamespace(client, namespace.slice(0, -1))
    answer = await client.request(request)
  }
  if (answer.status !== 200 && answer.status !== 409) throw answer.error()
  return answer.status === 200
}
