import { isDeepStrictEqual } from 'node:util'
import { expect, it } from 'vitest'
import { play } from './play.ts'
import { useProcesses } from './processes.ts'
import { nameOf, type Row } from './streams.ts'

type Played = Awaited<ReturnType<typeof play>>

/** Starting a reader takes longer than a seed does. */
const SEEDS_A_TEST = 10
const EVENTS_SHOWN = 12

/**
 * Declares the tests. SLUICE_SCHEDULES and SLUICE_FIRST_SEED choose other seeds.
 * @param read gives the rows of each lake's current table, or the error of its reader
 */
export function testAgainstModel(schedules: number, createLake, read: (lakes) => Promise<(Row[] | string)[]>): void {
  const first = Number(process.env.SLUICE_FIRST_SEED ?? 0)
  const end = first + Number(process.env.SLUICE_SCHEDULES ?? schedules)
  for (let from = first; from < end; from += SEEDS_A_TEST) {
    const to = Math.min(from + SEEDS_A_TEST, end)
    it(`ends equal to the model, with the seeds ${from} to ${to - 1}`, { timeout: 600_000 }, async () => {
      useProcesses()
      const played: Played[] = []
      for (let seed = from; seed < to; seed++) played.push(await play(seed, createLake))
      const tables = await read(played.map(({ lake }) => lake))
      const faults = played.flatMap((each, at) => faultOf(each, tables[at]) ?? [])
      expect(faults.join('\n\n')).toBe('')
    })
  }
}

function faultOf(played: Played, table: Row[] | string): string | undefined {
  const { seed, scenario, failure } = played
  const fault = failure ? failure.stack : typeof table === 'string' ? table : difference(played, table)
  return fault && `seed ${seed}: ${JSON.stringify(scenario)}\n${fault}`
}

/** Of the wrong keys, the one with the fewest events, which are the smallest case. */
function difference({ scenario, rows, events }: Played, table: Row[]): string | undefined {
  const found = (name: string) => table.filter((row) => nameOf(scenario, row) === name).map(comparable)
  const wanted = (name: string) => (rows.has(name) ? [comparable(rows.get(name))] : [])
  const eventsOf = (name: string) => events.filter((each) => (each.name ?? name) === name)
  const names = new Set([...rows.keys(), ...table.map((row) => nameOf(scenario, row))])
  const wrong = [...names].filter((name) => !isDeepStrictEqual(found(name), wanted(name)))
  const [name] = wrong.sort((a, b) => eventsOf(a).length - eventsOf(b).length)
  if (name === undefined) return undefined
  const sent = eventsOf(name)
    .slice(-EVENTS_SHOWN)
    .map(({ partition, timestamp, value }) => [partition, timestamp, brief(value)])
  const lines = [{ wrongKeys: wrong.length, name }, { found: found(name) }, { wanted: wanted(name) }, ...sent]
  return lines.map((line) => JSON.stringify(line).replaceAll(/x{300}/g, 'x…')).join('\n')
}

function brief(value) {
  const { op, source: { lsn, file, pos, row, ts_ms } = {}, after = value } = value ?? {}
  return { op, lsn, file, pos, row, ts_ms, version: after?.version, body: after?.body, tags: after?.tags }
}

/** Without the added columns and the nulls, and with numbers as text. */
function comparable(cell) {
  if (Array.isArray(cell)) return cell.map(comparable)
  if (typeof cell !== 'object') return `${cell}`
  const own = Object.entries(cell).filter(([name, value]) => value !== null && !name.startsWith('_'))
  return Object.fromEntries(own.map(([name, value]) => [name, comparable(value)]))
}
