import { expect } from 'vitest'
import { paste, sluice } from '../operations/helpers.ts'
import { filesUnder } from '../operations/letters/helpers.ts'

/** Checks that fresh processes report the cause and delete nothing. Returns the remedy that they print. */
export async function expectParked(lake, cause) {
  const before = filesUnder(lake.path(''))
  const [{ state, hold, problem }] = (await sluice(lake, 'status --no-kafka --json')).json.datasets
  const { reason, remedy } = hold ?? problem ?? {}
  expect([state, reason]).toEqual(['parked', expect.stringContaining(cause)])
  expect((await sluice(lake, 'audit')).status).not.toBe(0)
  const vacuum = await sluice(lake, 'vacuum --retention 0s --yes')
  expect([vacuum.status, vacuum.err]).toEqual([3, expect.stringContaining(cause)])
  expect(filesUnder(lake.path(''))).toEqual(expect.arrayContaining(before))
  return remedy
}

export async function runRemedy(remedy) {
  const result = await paste(`: ${remedy}`)
  expect(result, remedy).toMatchObject({ status: 0 })
  return result.out
}
