import { parquetReadObjects } from 'hyparquet'
import { systemClock } from '../core/clock.ts'
import { silentLog } from '../core/log.ts'
import { letterStore } from '../letters/location.ts'
import { readLetters } from '../letters/read.ts'
import { LocalStore } from '../store/local.ts'
import { Table } from '../table/table.ts'
import type { DemoEvent } from './events.ts'

export interface Census {
  rows: number
  letters: number
  missing: number
  doubled: number
}

/** Looks for each event's key in the table's Parquet files and letters. */
export async function takeCensus(path: string, events: DemoEvent[]): Promise<Census> {
  const table = await Table.open(new LocalStore(path), { clock: systemClock, log: silentLog })
  const keys: string[] = []
  for (const name of table.files.keys()) {
    const file = new Uint8Array((await table.store.get(name)) ?? []).buffer
    for (const { _key } of await parquetReadObjects({ file, columns: ['_key'] })) keys.push(_key)
  }
  const rows = keys.length
  for await (const { key } of readLetters(table, letterStore(table).store))
    keys.push(Buffer.from(key ?? '', 'base64').toString())
  const found = new Set(keys)
  const missing = events.filter(({ key }) => !found.has(key.toString())).length
  return { rows, letters: keys.length - rows, missing, doubled: keys.length - found.size }
}
