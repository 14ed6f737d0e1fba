import { type Clock, sleep } from '../../core/clock.ts'
import { messageOf, StoreError } from '../../core/errors.ts'
import { HttpClient } from '../../core/http.ts'
import { jsonOf } from '../../core/json.ts'
import { printable } from '../../core/printable.ts'
import { exponentialBackoff } from '../../core/retry.ts'
import type { Tls } from '../../core/tls.ts'
import type { TokenCache } from '../../core/tokens.ts'
import { isPassingStatus } from '../../store/bucket-client.ts'
import { quoteSnapshotIds, withExactIds } from './metadata.ts'

interface HttpRequest {
  method: string
  url: URL
  headers: Record<string, string>
  body?: string
}

export interface CatalogAccess {
  url: string
  warehouse?: string
  headers?: Record<string, string>
  token?: string
  tokens?: TokenCache
  /** Gives the request's headers, with its signature. */
  sign?(request: HttpRequest): Promise<Record<string, string>>
  tls?: Tls
  clock: Clock
  /** In place of the network. */
  http?: Pick<HttpClient, 'send'>
}

export interface Request {
  method: 'GET' | 'POST' | 'DELETE'
  /** Below the prefix, escaped. */
  path: string
  query?: Record<string, string | undefined>
  headers?: Record<string, string>
  body?: unknown
  /** For messages, as in "load the table a.b". */
  purpose: string
}

export interface Answer<Body> {
  status: number
  body: Body | undefined
  etag: string | undefined
  /** Whether the catalog itself says that something does not exist. A proxy's 404 says nothing of a table. */
  isMissing: boolean
  /** Whether an earlier try failed without saying if it took effect. */
  isRepeat: boolean
  /** What to throw, for a status that the caller cannot use. */
  error(): StoreError
}

/** It counts as the store's outages do. */
export class CatalogError extends StoreError {
  constructor(
    reason: string,
    readonly status: number | undefined,
  ) {
    super(reason)
  }
}

interface Routes {
  prefix: string
  /** Between a namespace's levels, escaped. */
  separator: string
}

const TIMEOUT = 30_000
const MAX_REPLY_BYTES = 256 << 20
const MOST_QUOTED = 500
const backoff = exponentialBackoff({ initial: 100, attempts: 4, jitter: 0.5 })

const ADVICE: Record<number, string> = {
  401: 'check catalog.token, catalog.oauth or catalog.sigv4',
  403: 'docs/iceberg.md lists the rights that Sluice needs',
}

/** Requests to a REST catalog: the prefix, signing in, and repeating what fails in passing. */
export class RestClient {
  /** By the catalog's own clock, to the second. NaN if it does not tell. */
  answeredAt = Number.NaN
  /** Without the user and password that the config's may hold. */
  readonly url: string
  private readonly http: Pick<HttpClient, 'send'>
  private routing: Promise<Routes> | undefined

  constructor(private readonly access: CatalogAccess) {
    const { origin, pathname } = new URL(access.url)
    this.url = origin + pathname.replace(/(\/v1)?\/*$/, '')
    this.http = access.http ?? new HttpClient(TIMEOUT, { tls: access.tls, key: 'catalog.ssl' })
  }

  /** It must be safe to repeat. Rejects if no try gets an answer that is final. */
  async request<Body>(request: Request): Promise<Answer<Body>> {
    return this.repeat({ ...request, path: (await this.routes()).prefix + request.path })
  }

  /** As a path or a query has it. */
  async escape(namespace: string[]): Promise<string> {
    return namespace.map(encodeURIComponent).join((await this.routes()).separator)
  }

  /** The items of every page. Nothing if what holds them does not exist. */
  async list<Item>(request: Request, key: string): Promise<Item[]> {
    const items: Item[] = []
    // An empty token asks for pages.
    for (let pageToken = ''; ; ) {
      const answer = await this.request<Record<string, unknown>>({ ...request, query: { ...request.query, pageToken } })
      if (answer.isMissing) return []
      const { [key]: page, 'next-page-token': next } = answer.body ?? {}
      if (answer.status !== 200 || !Array.isArray(page) || (next && next === pageToken)) throw answer.error()
      for (const item of page) items.push(item)
      if (!next) return items
      pageToken = String(next)
    }
  }

  private routes(): Promise<Routes> {
    this.routing ??= this.askRoutes().catch((error) => {
      this.routing = undefined
      throw error
    })
    return this.routing
  }

  private async askRoutes(): Promise<Routes> {
    const { warehouse } = this.access
    const purpose = 'read its settings, under catalog.url and catalog.warehouse'
    type Settings = Partial<Record<'defaults' | 'overrides', Record<string, string>>>
    const answer = await this.repeat<Settings>({ method: 'GET', path: 'config', query: { warehouse }, purpose })
    if (answer.status !== 200 || !answer.body) throw answer.error()
    const { prefix, 'namespace-separator': separator = '%1F' } = { ...answer.body.defaults, ...answer.body.overrides }
    return { prefix: prefix ? `${prefix.replace(/\/$/, '')}/` : '', separator }
  }

  private async repeat<Body>(request: Request): Promise<Answer<Body>> {
    const { tokens, clock } = this.access
    for (let tries = 1, isRepeat = false; ; tries++) {
      const pause = backoff.delay(tries)
      try {
        const answer = await this.send<Body>(request, isRepeat)
        if (isPassingStatus(answer.status)) throw answer.error()
        // The token that it refused has been discarded.
        if (answer.status !== 401 || !tokens || pause === null) return answer
      } catch (error) {
        if (pause === null) throw error instanceof CatalogError ? error : this.failure(request, messageOf(error))
        isRepeat = true
      }
      await sleep(clock, pause)
    }
  }

  private async send<Body>(request: Request, isRepeat: boolean): Promise<Answer<Body>> {
    const { method, path, query = {} } = request
    const { tokens, sign } = this.access
    const url = new URL(`${this.url}/v1/${path}`)
    const pairs = Object.entries(query).flatMap(([key, value]) =>
      value === undefined ? [] : `${key}=${encodeURIComponent(value)}`,
    )
    url.search = pairs.join('&')
    const body = request.body === undefined ? undefined : withExactIds(request.body)
    const token = this.access.token ?? (await tokens?.get())
    const plain = {
      ...this.access.headers,
      accept: 'application/json',
      ...(body && { 'content-type': 'application/json' }),
      ...(token && { authorization: `Bearer ${token}` }),
      ...request.headers,
    }
    const headers = (await sign?.({ method, url, headers: plain, body })) ?? plain
    const { status, etag, date, body: bytes } = await this.http.send(method, url, headers, body, MAX_REPLY_BYTES)
    this.answeredAt = Date.parse(date ?? '')
    if (!bytes) throw new Error(`its reply is longer than ${MAX_REPLY_BYTES >> 20} MiB`)
    if (status === 401 && token) tokens?.discard(token)
    const parsed = jsonOf(quoteSnapshotIds(bytes.toString()))
    const json = Object(parsed)
    const error = () => {
      // A refusal to sign in may repeat the credentials.
      const said = ADVICE[status] ?? printable(String(json.error?.message ?? '').slice(0, MOST_QUOTED))
      const what = status === 200 ? 'its reply is not that of an Iceberg REST catalog' : `HTTP ${status}`
      return this.failure(
        request,
        [what, token ? said.replaceAll(token, '[hidden]') : said].filter(Boolean).join('; '),
        status,
      )
    }
    // These two are about a table's metadata file and about the whole catalog, so the table may well exist.
    const isMissing = status === 404 && !!json.error?.type && !/^NotFoundException$|Warehouse/i.test(json.error.type)
    return { status, body: json === parsed ? json : undefined, etag, isMissing, isRepeat, error }
  }

  private failure({ purpose }: Request, why: string, status?: number): CatalogError {
    return new CatalogError(`the catalog ${this.url} could not ${purpose}: ${why}`, status)
  }
}
