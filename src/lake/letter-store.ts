import type { Config, DatasetConfig } from '../config/load.ts'
import { openStore } from '../store/open.ts'

/** The store at the dataset's `deadLetters.url`, if it has one. */
export async function externalStore(config: Config, { deadLetters: { url } }: DatasetConfig) {
  return url === undefined ? undefined : openStore(url, config.store)
}
