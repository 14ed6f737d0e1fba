import { describeWithCatalog, http, newNamespace, openTestCatalog } from '../../support/catalog.ts'
import { tableFormatContract } from '../contract.ts'

/** By a table's side state, which all that open the table share. */
const namespaces = new WeakMap()

// The manifests are in the contract's store, and the catalog's requests meet that store's faults.
describeWithCatalog('Iceberg', () =>
  tableFormatContract((store, options) => {
    if (!namespaces.has(options.state())) namespaces.set(options.state(), newNamespace())
    const send = (method, ...rest) => {
      const run = () => http.send(method, ...rest)
      return store.perform?.(method === 'POST' ? 'putIfAbsent' : 'get', 'catalog', run) ?? run()
    }
    const catalog = openTestCatalog({ http: { send }, openStore: () => store })
    return catalog.storeOf([namespaces.get(options.state()), 'table']).openFormat(options)
  }),
)
