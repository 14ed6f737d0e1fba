import { startLocalCatalog } from '../../sandbox/local-catalog.mjs'
import { hasCatalogTools } from './catalog-tools.ts'

/** Starts the one catalog that all *.iceberg.test.ts files share. */
export default async function setup(project) {
  if (!hasCatalogTools) return
  const { url, warehouse, stop } = await startLocalCatalog()
  project.provide('catalog', { url, warehouse })
  return stop
}
