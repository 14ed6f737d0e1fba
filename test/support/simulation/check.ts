import { parquetReadObjects } from 'hyparquet'
import { homeTableName } from '../../../src/config/routing.ts'
import { addedNames } from '../../../src/engine/added-columns.ts'
import { Dataset, Lake } from '../../../src/lake/lake.ts'
import { letterStore } from '../../../src/letters/location.ts'
import { readLetters } from '../../../src/letters/read.ts'
import { readPositions } from '../../../src/table/positions.ts'
import { log, type World } from './world.ts'

export function tableAt(world: World, name = homeTableName(world.config.datasets[0].name, 'events')) {
  const lake = new Lake(world.config, {
    store: world.disk,
    catalog: world.catalogThrough(world.disk),
    clock: world.clock,
    log,
  })
  return new Dataset(lake, name, world.config.datasets[0])
}

export const openTable = (world: World, name?: string) => tableAt(world, name).open()

/** How the stored rows, letters and tallies differ from what was produced. */
export async function check(world: World): Promise<string[]> {
  const problems = [...world.problems]
  const found = new Map<string, string[]>([...world.expected.keys()].map((id) => [id, []]))
  const note = (id, content, place) => {
    if (content !== id) problems.push(`${id} holds the content of ${content}`)
    found.set(id, [...(found.get(id) ?? []), place])
  }

  for (const name of ['Order', 'Refund']) {
    const table = await openTable(world, name)
    for (const path of table.files.keys()) {
      const bytes = await table.store.get(path)
      if (!bytes) problems.push(`the live file ${path} is missing`)
      const { partition, offset } = addedNames(world.config.datasets[0].addedPrefix)
      const columns = ['id', partition, offset]
      const rows = bytes ? await parquetReadObjects({ file: new Uint8Array(bytes).buffer, columns }) : []
      for (const row of rows) note(`${row[partition]}/${row[offset]}`, row.id, name)
    }
  }
  const home = await openTable(world)
  for await (const { partition, offset, key } of readLetters(home, letterStore(home).store))
    note(`${partition}/${offset}`, Buffer.from(key, 'base64').toString(), 'letter')

  for (const [id, places] of found) {
    const fate = world.expected.get(id)
    const wanted = fate === 'discarded' || fate === 'skipped' ? '' : fate
    if (places.length > 1) problems.push(`${id} is doubled: ${places}`)
    else if (`${places}` !== wanted)
      problems.push(places.length ? `${id} is a ${places}, not ${fate}` : `${id} is lost`)
  }

  const fates = [...world.expected.values()]
  const positions = [...readPositions(home).values()]
  for (const [tally, fate] of [['events'], ['letters', 'letter'], ['discarded', 'discarded'], ['skipped', 'skipped']]) {
    const counted = positions.reduce((sum, { tallies }) => sum + tallies[tally], 0)
    const wanted = fates.filter((each) => !fate || each === fate).length
    if (counted !== wanted) problems.push(`the table counts ${counted} ${tally}, not ${wanted}`)
  }
  return problems
}
