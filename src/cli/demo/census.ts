import { parquetReadObjects } from 'hyparquet'
import type { Config } from '../../config/load.ts'
import { openLake } from '../../lake/lake.ts'
import { readLetters } from '../../letters/read.ts'
import { type DemoEvent, ORDERS_TOPIC } from './events.ts'

/** A table's rows, as a Parquet reader that is not Sluice's finds them in its files. */
export async function readRows(config: Config, name: string, columns: string[]) {
  const [found] = await (await openLake(config)).tables(name)
  const table = await found.open()
  const files: Record<string, unknown>[][] = []
  for (const path of table.files.keys()) {
    const file = new Uint8Array((await table.store.get(path)) ?? []).buffer
    const deleted = new Set(await table.deletedIn(path))
    files.push((await parquetReadObjects({ file, columns })).filter((_, position) => !deleted.has(position)))
  }
  return files.flat()
}

/** Looks for each order's key among the table's rows and letters. */
export async function takeCensus(config: Config, events: DemoEvent[]) {
  const keys = (await readRows(config, ORDERS_TOPIC, ['_key'])).map(({ _key }) => _key)
  const rows = keys.length
  const [dataset] = await (await openLake(config)).datasets(ORDERS_TOPIC)
  const table = await dataset.open()
  for await (const { key } of readLetters(table, await dataset.letters(table)))
    keys.push(Buffer.from(key ?? '', 'base64').toString())
  const found = new Set(keys)
  const missing = events.filter(({ key }) => !found.has(key.toString())).length
  return { rows, letters: keys.length - rows, missing, doubled: keys.length - found.size }
}
