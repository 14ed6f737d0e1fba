import type { Store } from './store.ts'

const nothing = async () => {}

/** Reads as the store does, and forgets whatever is written. A preview runs the real writer over it. */
export function dryStore(store: Store): Store {
  const overrides: Partial<Store> = {
    put: nothing,
    delete: nothing,
    probe: nothing,
    putIfAbsent: async () => true,
    upload: async () => ({ write: nothing, finish: nothing, abort: nothing }),
    withReserve: undefined,
    child: (folder) => dryStore(store.child(folder)),
  }
  return Object.assign(Object.create(store), overrides)
}
