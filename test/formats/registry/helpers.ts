import { expect } from 'vitest'
import { start } from '../../operations/letters/helpers.ts'
import { eventually } from '../../sink/helpers.ts'

export const LOOKS_LIKE_GUID = Buffer.from('\x01garbage of more than seventeen bytes')

export const reference = (subject, version = 1) => ({ name: subject, subject, version })
export const status = (...symbols) => ({ type: 'enum', name: 'Status', symbols })

/** Runs the real command on the lake's config. */
export function sluice(lake, ...words) {
  lake.file('sluice.json', lake.json)
  return start(lake, ...words).done
}

export async function checkReport(lake) {
  const { status, out } = await sluice(lake, 'check --json')
  return { status, ...JSON.parse(out) }
}

/** Waits until the registry has turned the daemon away three more times, and gives the last reason. */
export async function stalled(lake) {
  const asked = lake.registry.requests.length
  const waits = () => lake.logs.filter(({ code }) => code === 'SCHEMA_UNAVAILABLE')
  await eventually(() => {
    const paths = lake.registry.requests.slice(asked).map(({ path }) => path)
    expect(paths.filter((path) => path === paths.at(-1)).length).toBeGreaterThan(3)
    expect(waits()).not.toEqual([])
  })
  return waits().at(-1).reason
}
