import type { Config } from '../config/load.ts'
import { systemClock } from '../core/clock.ts'
import type { Log } from '../core/log.ts'
import { type CatalogOptions, openCatalog } from '../table/formats.ts'
import type { Catalog } from '../table/table-format.ts'
import { loadTls, loadTokens } from './security.ts'

type CatalogConfig = NonNullable<Config['catalog']>

const opened = new WeakMap<CatalogConfig, Promise<Catalog>>()

/** One for each config, so that a process which opens lakes again and again keeps its sockets and tokens. */
export function loadCatalog(config: CatalogConfig, store: Config['store'], log: Log): Promise<Catalog> {
  const catalog = opened.get(config) ?? optionsOf(config, store, log).then(openCatalog)
  opened.set(config, catalog)
  return catalog
}

async function optionsOf(config: CatalogConfig, store: Config['store'], log: Log): Promise<CatalogOptions> {
  const { namespace, oauth, sigv4, ssl, ...plain } = config
  return {
    ...plain,
    store,
    clock: systemClock,
    tokens: oauth && (await loadTokens(oauth, 'catalog.oauth', log)),
    sign: sigv4 && (await signerFor(sigv4)),
    tls: ssl && (await loadTls(ssl, 'catalog.ssl')),
  }
}

async function signerFor({ service, region }: NonNullable<CatalogConfig['sigv4']>): Promise<CatalogOptions['sign']> {
  const signer = (await import('../core/aws.ts')).awsSigner(service, region)
  return async ({ method, url, headers, body }) => {
    const { protocol, hostname, host, pathname: path, searchParams } = url
    const query = Object.fromEntries(searchParams)
    return (await signer.sign({ method, protocol, hostname, path, query, headers: { ...headers, host }, body })).headers
  }
}
