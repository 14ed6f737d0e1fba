import { randomUUID } from 'node:crypto'
import type { Config, DatasetConfig } from '../config/load.ts'
import { homeTableName, readsTopic } from '../config/routing.ts'
import { systemClock as clock } from '../core/clock.ts'
import { StoreError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Deployment } from '../sources/kafka/group/admission.ts'
import { openStore } from '../store/open.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import { readPositions } from '../table/positions.ts'
import { Table } from '../table/table.ts'

const ID_PATH = '_sluice/store-id'

const tokenPath = (token: string) => `_sluice/joining/${escapeSegment(token)}`

/** Where these datasets land, for the group to compare with its other members. It asks the store nothing until then. */
export function deploymentOf(config: Config, datasets: DatasetConfig[], log: Log): Deployment {
  let opening: Promise<Store> | undefined
  const store = () => (opening ??= openStore(config.store.url, config.store))
  const tableOf = (topic: string) =>
    homeTableName(datasets.find((dataset) => readsTopic(dataset, topic))?.name ?? '', topic)
  return {
    storeId: async () => storeId(await store()),
    tableOf,
    async hasRead(topic) {
      const table = await Table.inspect((await store()).child(tableOf(topic)), { clock, log })
      // A damaged table cannot tell. It parks, and so takes no events.
      return table.isDamaged || [...readPositions(table).values()].some((position) => position.topic === topic)
    },
    tokens: {
      put: async (token) => (await store()).put(tokenPath(token), []),
      has: async (token) => (await (await store()).get(tokenPath(token))) !== null,
      delete: async (token) => (await store()).delete(tokenPath(token)),
    },
  }
}

/** A store's path differs from host to host, and a table has no id before its first commit. */
async function storeId(store: Store): Promise<string> {
  const known = await store.get(ID_PATH)
  if (known) return String(known)
  await store.probe()
  await store.putIfAbsent(ID_PATH, Buffer.from(randomUUID()))
  const made = await store.get(ID_PATH)
  if (!made) throw new StoreError(`${store.url}/${ID_PATH} was written, but cannot be read back`)
  return String(made)
}
