import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { beforeAll, inject } from 'vitest'
import { systemClock } from '../../src/core/clock.ts'
import { HttpClient } from '../../src/core/http.ts'
import { Dataset, openLake } from '../../src/lake/lake.ts'
import { RestCatalog } from '../../src/table/iceberg/catalog.ts'
import { hasCatalogTools } from './catalog-tools.ts'
import { createLake } from './lake.ts'
import { describeNeeding } from './needing.ts'
import { hasPython, pythonPath, runPython } from './python.ts'

export const ICEBERG_READERS = fileURLToPath(new URL('python/iceberg-requirements.txt', import.meta.url))

/** A `describe` for tests of the shared catalog. Without its tools they are skipped loudly, or fail when CI=true. */
export function describeWithCatalog(name: string, body: () => void): void {
  describeNeeding({ isThere: hasCatalogTools && hasPython, named: 'Java 17, Maven and Python 3.10' }, name, () => {
    beforeAll(async () => void (await pythonPath(ICEBERG_READERS)))
    body()
  })
}

export const newNamespace = () => `test_${randomUUID().replaceAll('-', '')}`

export const http = new HttpClient(30_000)

/** It does not pause before it repeats a request. */
export function openTestCatalog(options = {}) {
  const clock = { now: Date.now, after: (_, callback) => systemClock.after(0, callback) }
  const defaults = { store: {}, vendedCredentials: false, maxSnapshots: 1000, clock, http }
  return new RestCatalog({ url: inject('catalog').url, ...defaults, ...options })
}

/** As `createLake`, with Iceberg tables in a namespace of their own. */
export async function createIcebergLake({ dataset = {}, catalog = {}, server = inject('catalog'), ...options } = {}) {
  const namespace = newNamespace()
  const config = { catalog: { url: server.url, namespace, ...catalog }, ...options.config }
  const lake = await createLake({ ...options, dataset: { format: 'iceberg', ...dataset }, config })
  const at = async (name = 'events') => {
    const config = lake.config()
    return new Dataset(await openLake(config, { log: lake.log }), name, config.datasets[0])
  }
  const table = async (name?) => (await at(name)).open()
  /** Runs source that has what iceberg.py defines, and `table` as one of its places. */
  const python = (script, input = {}, name = 'events') => {
    const place = { url: server.url, identifier: [namespace, ...name.split('/')] }
    return runPython(
      `from iceberg import *\ntable = Place(**input["place"])\n${script}`,
      { ...input, place },
      ICEBERG_READERS,
    )
  }
  return Object.assign(lake, {
    namespace,
    at,
    table,
    python,
    location: (name = 'events') => join(server.warehouse, namespace, name),
    metadata: async (name?) => (await (await at(name)).inspect()).format.snapshot.metadata,
    /** As another reader sees them, in offset order. */
    rows: ({ table = undefined, reader = 'pyiceberg', filter = undefined } = {}) =>
      python('print(json.dumps(table.rows(input["reader"], input.get("filter"))))', { reader, filter }, table),
  })
}
