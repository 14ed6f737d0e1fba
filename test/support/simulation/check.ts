import { isDeepStrictEqual } from 'node:util'
import { readEpochs } from '../../../src/table/positions.ts'
import { openTable, readDataset, readRows, type Stored } from './reader.ts'
import type { Produced } from './topic.ts'
import type { World } from './world.ts'

const nameOf = ({ partition, offset }: Produced | Stored) => `${partition}/${offset}`

const isStorable = ({ fate }: Produced) => fate !== 'discarded' && fate !== 'skipped'

function holds(stored: Stored, event: Produced): boolean {
  const isSame = nameOf(stored) === nameOf(event) && stored.key === event.key
  return isSame && (stored.value ? stored.value.equals(event.value) : isDeepStrictEqual(stored.fields, event.fields))
}

/**
 * How the rows and letters differ from what was produced.
 * @param due the events that must have landed
 */
export function* differences(world: World, stored: Stored[], due: Produced[], isReplayed = false) {
  const { events } = world.topic
  for (const each of stored)
    if (!events.some(({ timestamp }) => timestamp === each.timestamp)) yield `${nameOf(each)} was never produced`
  for (const event of events) {
    const name = nameOf(event)
    const copies = stored.filter(({ timestamp }) => timestamp === event.timestamp)
    const [copy] = copies
    const mayBeAbsent = !isStorable(event) || event.isCut || event.mayBeGone || !due.includes(event)
    const places = event.isEarly && !isReplayed ? [event.fate, 'letter'] : [event.fate]
    if (copies.length > 1) yield `${name} is doubled: ${copies.map(({ place }) => place)}`
    else if (!copy) yield* mayBeAbsent ? [] : [`${name} is lost`]
    else if (event.isErased) yield `${name} was erased, and is a ${copy.place}`
    else if (!places.includes(copy.place)) yield `${name} is a ${copy.place}, not ${event.fate}`
    else if (!holds(copy, event)) yield `${name} holds ${JSON.stringify(copy)}`
  }
}

/**
 * How the current table differs from the newest row of each key in the log.
 * @param due the events that it must have applied. It may have applied later ones
 */
export async function currentDifferences(world: World, stored: Stored[], due: Produced[]): Promise<string[]> {
  const rows = await readRows(world, 'Order', await openTable(world, 'Current'))
  const log = stored.filter(({ place }) => place === 'Order').sort((a, b) => a.timestamp - b.timestamp)
  const isDue = (row: Stored) => due.some(({ timestamp }) => timestamp === row.timestamp)
  return [...new Set([...log, ...rows].map(({ key }) => key))].flatMap((key) => {
    const versions = log.filter((row) => row.key === key)
    const states = [[], ...versions.map((row) => (row.fields.id ? [row] : []))].slice(versions.findLastIndex(isDue) + 1)
    const found = rows.filter((row) => row.key === key)
    if (states.some((state) => isDeepStrictEqual(found, state))) return []
    return `the current table has [${found.map(nameOf)}] for ${key}, not [${states.at(-1).map(nameOf)}]`
  })
}

/** All that went wrong in a schedule that has been played. */
export async function check(world: World): Promise<string[]> {
  const { events } = world.topic
  const stored = await readDataset(world)
  const delivered = stored.filter(({ isUndelivered }) => !isUndelivered)
  const problems = [...world.problems, ...differences(world, delivered, events, true)]
  if (world.has('current')) problems.push(...(await currentDifferences(world, stored, events)))

  const positions = [...readEpochs(await openTable(world)).values()].flat()
  for (const [tally, fate] of [['events'], ['letters', 'letter'], ['discarded', 'discarded'], ['skipped', 'skipped']]) {
    const counted = positions.reduce((sum, { tallies }) => sum + tallies[tally], 0)
    const certain = events.filter((each) => (!fate || each.fate === fate) && !each.isCut)
    const possible = events.filter((each) => !fate || each.fate === fate || (fate === 'letter' && each.isEarly))
    if (counted < certain.length || counted > possible.length)
      problems.push(`the table counts ${counted} ${tally}, not ${certain.length}`)
  }
  return problems
}
