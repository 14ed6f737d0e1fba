import { parquetReadObjects } from 'hyparquet'
import { homeTableName } from '../../../src/config/routing.ts'
import { addedNames } from '../../../src/engine/added-columns.ts'
import { Dataset, Lake } from '../../../src/lake/lake.ts'
import { letterStore } from '../../../src/letters/location.ts'
import { readLetters } from '../../../src/letters/read.ts'
import { readOutboxes } from '../../../src/sink/rows/outbox.ts'
import type { World } from './world.ts'

/** A row or a letter. */
export interface Stored {
  /** A table's name, or 'letter'. */
  place: string
  timestamp: number
  partition: number
  offset: number
  epoch: number
  key: string
  /** A row's, but for the nulls. */
  fields?: object
  /** A letter's. */
  value?: Buffer
  /** It has landed, and has yet to reach its record's table. */
  isUndelivered?: boolean
}

/** Without the faults. */
export function tableAt(world: World, name = homeTableName(world.config.datasets[0].name, 'events')) {
  const { config, disk, clock } = world
  const lake = new Lake(config, { store: disk, catalog: world.catalogThrough(disk), clock })
  return new Dataset(lake, name, config.datasets[0])
}

export const openTable = (world: World, name?: string) => tableAt(world, name).open()

/** Sluice says which files are live, and hyparquet reads them. */
export async function readRows(world: World, place: string, table, paths = [...table.files.keys()]): Promise<Stored[]> {
  const added = addedNames(world.config.datasets[0].addedPrefix)
  const stored: Stored[] = []
  for (const path of paths) {
    const bytes = await table.store.get(path)
    if (!bytes) throw new Error(`the live file ${path} is missing`)
    const rows = await parquetReadObjects({ file: new Uint8Array(bytes).buffer })
    const deleted = table.files.get(path)?.deletedRows ? await table.deletedIn(path) : []
    for (const row of rows.filter((_, position) => !deleted.includes(position))) {
      const [timestamp, partition, offset, epoch] = [added.timestamp, added.partition, added.offset, added.epoch].map(
        (column) => Number(row[column]),
      )
      const fields = { ...(row.id != null && { id: row.id }), ...(row.qty != null && { qty: Number(row.qty) }) }
      stored.push({ place, timestamp, partition, offset, epoch, key: row[added.key], fields })
    }
  }
  return stored
}

/** Every row and letter of the dataset. Nothing may write meanwhile. */
export async function readDataset(world: World): Promise<Stored[]> {
  const home = await openTable(world)
  const outboxes = world.isRouted ? await readOutboxes(home) : []
  const stored: Stored[] = []
  for (const name of world.isRouted ? ['Order', 'Refund'] : ['Order']) {
    const table = world.isRouted ? await openTable(world, name) : home
    stored.push(...(await readRows(world, name, table)))
    for (const { outbox, isOwedTo } of outboxes) {
      const delivery = outbox.find(({ record }) => record === name)
      const paths = delivery && (await isOwedTo(table, delivery)) ? delivery.add.map(({ path }) => path) : []
      stored.push(...(await readRows(world, name, table, paths)).map((row) => ({ ...row, isUndelivered: true })))
    }
  }
  for await (const { timestamp, partition, offset, epoch, key, value } of readLetters(home, letterStore(home).store)) {
    const bytes = { key: `${Buffer.from(key, 'base64')}`, value: Buffer.from(value ?? '', 'base64') }
    stored.push({
      place: 'letter',
      timestamp: Date.parse(timestamp),
      partition,
      offset: Number(offset),
      epoch,
      ...bytes,
    })
  }
  return stored
}
