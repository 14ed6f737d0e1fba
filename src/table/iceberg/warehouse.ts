import type { Clock } from '../../core/clock.ts'
import type { StoreAccess, StoreCredentials } from '../../store/access.ts'
import { LocalStore } from '../../store/local.ts'
import { openStore } from '../../store/open.ts'
import { canonical } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'

export interface WarehouseAccess {
  /** How buckets are reached, unless the catalog says. */
  store: StoreAccess
  /** Below which new tables go, unless the catalog is to choose. */
  location?: string
  /** Whether to ask the catalog for each table's credentials. */
  vendedCredentials: boolean
  clock: Clock
  /** In place of the store at a location. */
  openStore?(location: string): Store
}

/** What a catalog says of a table beside its metadata. */
export interface TableConfig {
  config?: Record<string, string>
  'storage-credentials'?: { prefix: string; config: Record<string, string> }[]
}

interface Vended {
  credentials: StoreCredentials
  expiresAt: number
  access: Pick<StoreAccess, 'endpoint' | 'region' | 'forcePathStyle'>
}

/** For credentials that do not say. A refusal renews them sooner. */
const ASSUMED_LIFE = 15 * 60_000
const RENEW_AT = 0.75
/** However many requests the store refuses, the catalog is asked no more often. */
const LEAST_INTERVAL = 1000

/** Reaches one table's files, with the credentials that its catalog gives or else with Sluice's own. */
export class Warehouse {
  private access: StoreAccess
  private held: (Vended & { renewAt: number; askedAt: number }) | undefined
  private renewal: Promise<unknown> | undefined

  /** @param ask has the catalog give new credentials, which come to `note` */
  constructor(
    private readonly options: WarehouseAccess,
    private readonly ask: () => Promise<unknown>,
  ) {
    this.access = options.store
  }

  /** Takes the catalog's reply to a request that asked for credentials. */
  note(location: string, reply: TableConfig): void {
    const now = this.options.clock.now()
    const vended = vendedIn(location, reply, now)
    if (!vended) return
    const { store } = this.options
    const credentials: StoreAccess['credentials'] = (asked) => this.credentials(asked)
    // The config's endpoint is for its own cloud, and the catalog's for whichever the table is in.
    if (!this.held)
      this.access = { ...store, ...(vended.access.endpoint && { url: location }), ...vended.access, credentials }
    this.held = { ...vended, askedAt: now, renewAt: now + (vended.expiresAt - now) * RENEW_AT }
  }

  async open(location: string): Promise<Store> {
    const place = canonical(location)
    // Only the root of Sluice's own store keeps a reserve.
    return (
      this.options.openStore?.(place) ?? (place.startsWith('/') ? new LocalStore(place) : openStore(place, this.access))
    )
  }

  private async credentials({ isRefused }: { isRefused: boolean }): Promise<StoreCredentials> {
    const { clock } = this.options
    const held = this.held as NonNullable<typeof this.held>
    const isDue = isRefused || clock.now() >= held.renewAt
    if (isDue && clock.now() - held.askedAt >= LEAST_INTERVAL) {
      held.askedAt = clock.now()
      this.renewal ??= this.ask().finally(() => {
        this.renewal = undefined
      })
    }
    if (isDue) await this.renewal?.catch((error) => (clock.now() < held.expiresAt ? undefined : Promise.reject(error)))
    return (this.held ?? held).credentials
  }
}

function vendedIn(location: string, reply: TableConfig, now: number): Vended | undefined {
  const [closest] = (reply['storage-credentials'] ?? [])
    .filter(({ prefix }) => canonical(location).startsWith(canonical(prefix)))
    .sort((a, b) => b.prefix.length - a.prefix.length)
  const config = { ...reply.config, ...closest?.config }
  const account = /@([^/]+)/.exec(location)?.[1] ?? ''
  const ofAccount = (key: string) =>
    config[`${key}.${account}`] ?? config[`${key}.${account.split('.')[0]}`] ?? config[key]
  const credentials = {
    accessKeyId: config['s3.access-key-id'],
    secretAccessKey: config['s3.secret-access-key'],
    sessionToken: config['s3.session-token'],
    sasToken: ofAccount('adls.sas-token'),
    accessToken: config['gcs.oauth2.token'],
  }
  if (!(credentials.accessKeyId ?? credentials.sasToken ?? credentials.accessToken)) return undefined
  const expiry =
    config['s3.session-token-expires-at-ms'] ??
    ofAccount('adls.sas-token-expires-at-ms') ??
    config['gcs.oauth2.token-expires-at']
  const { 's3.endpoint': endpoint, 's3.path-style-access': pathStyle } = config
  const region = config['s3.region'] ?? config['client.region']
  const access = {
    ...(endpoint && { endpoint }),
    ...(region && { region }),
    ...(pathStyle && { forcePathStyle: pathStyle === 'true' }),
  }
  return { credentials, access, expiresAt: Number(expiry) || now + ASSUMED_LIFE }
}
