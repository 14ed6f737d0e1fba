import { randomUUID } from 'node:crypto'
import { ConfigError, messageOf } from '../../core/errors.ts'
import { REQUESTS_AT_ONCE } from '../../core/http.ts'
import { CatalogTable, createNamespace } from './catalog-table.ts'
import { type Struct, sameSchema, type TableMetadata } from './metadata.ts'
import { CatalogError, type RestClient } from './rest-client.ts'
import type { WarehouseAccess } from './warehouse.ts'

const SCRATCH = 'sluice_probe_'

export const isScratchTable = (name: string) => name.startsWith(SCRATCH)

const schemaWith = (name: string): Struct => ({
  type: 'struct',
  fields: [{ id: 1, name, required: false, type: 'int' }],
})

/**
 * Has commits race for a scratch table, of which at most one may win. Resolves to why it could not, if the catalog
 * answers but lets Sluice create no table, as where somebody else makes them.
 */
export async function probeCatalog(
  client: RestClient,
  namespace: string[],
  options: WarehouseAccess & { leavesNothing: boolean },
): Promise<string | undefined> {
  const path = `namespaces/${await client.escape(namespace)}`
  const found = await client.request({ method: 'GET', path, purpose: `find the namespace ${namespace.join('.')}` })
  if (found.status !== 200 && found.status !== 403 && !found.isMissing) throw found.error()
  const isNew = found.isMissing && (await createNamespace(client, namespace))
  const name = SCRATCH + randomUUID().replaceAll('-', '')
  const table = new CatalogTable(client, [...namespace, name], { ...options, vendedCredentials: false })
  try {
    const base = await table.create(schemaWith('first'), {}).catch((error) => {
      if (error instanceof CatalogError && error.status === 403) return error
      throw error
    })
    if (base instanceof Error)
      return `${messageOf(base)}. So it is not known whether it lets only one of racing commits win`
    const winners = await race(table, base).finally(() => table.drop().catch(() => {}))
    if (winners <= 1) return undefined
    throw new ConfigError(
      `catalog.url: ${client.url} let ${winners} racing commits win where only one may, so it would lose rows; use another catalog`,
    )
  } finally {
    // It stays if another process has put a table in it.
    if (isNew && options.leavesNothing) await client.request({ method: 'DELETE', path, purpose: 'drop a namespace' })
  }
}

async function race(table: CatalogTable, base: TableMetadata): Promise<number> {
  const commits = Array.from({ length: REQUESTS_AT_ONCE }, (_, at) =>
    table.commit({
      requirements: [sameSchema(base)],
      updates: [
        { action: 'add-schema', schema: { ...schemaWith(`rival_${at}`), 'schema-id': 1 }, 'last-column-id': 1 },
        { action: 'set-current-schema', 'schema-id': -1 },
      ],
    }),
  )
  await Promise.allSettled(commits)
  const outcomes = await Promise.all(commits)
  for (const outcome of outcomes) if ('error' in outcome && !outcome.isConflict) throw outcome.error
  return outcomes.filter((outcome) => !('error' in outcome)).length
}
