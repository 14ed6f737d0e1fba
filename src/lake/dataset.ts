import type { Config, DatasetConfig } from '../config/load.ts'
import type { Capacity } from '../core/capacity/capacity.ts'
import type { Log } from '../core/log.ts'
import type { Store } from '../store/store.ts'
import { Lake, openLake } from './lake.ts'

export interface Shared {
  config: Config
  log: Log
  store: Store
  capacity: Capacity
}

export async function loadShared(config: Config, log: Log): Promise<Shared> {
  const lake = await openLake(config, { log })
  await lake.schemas()
  return { config, log, store: lake.store, capacity: await lake.capacity() }
}

export async function loadDataset(shared: Shared, config: DatasetConfig) {
  const lake = new Lake(shared.config, shared)
  const sinkFor = await lake.load(config)
  return { sinkOptions: (topic: string) => sinkFor(lake.dataset(config, topic)) }
}
