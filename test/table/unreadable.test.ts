import { expect, it } from 'vitest'
import { sluice } from '../operations/helpers.ts'
import { smallLake } from '../tasks/helpers.ts'
import { alter } from './helpers.ts'

const withFeature = (name) => ({
  protocol: { minReaderVersion: 3, minWriterVersion: 7, readerFeatures: [name], writerFeatures: [name] },
})

it.each([
  ['variantType', withFeature('variantType')],
  ['sluice.formatVersion 3', { properties: { 'sluice.formatVersion': '3' } }],
  ['delta.columnMapping.mode', { properties: { 'delta.columnMapping.mode': 'name' } }],
  ['somethingNew', withFeature('somethingNew')],
])('no command reads a table with %s, and status shows it as parked', async (cause, change) => {
  const lake = await smallLake()
  await alter(await lake.table(), change)
  for (const command of ['audit', 'offsets show', 'dlq list']) {
    const { status, out, err } = await sluice(lake, command)
    expect([command, status === 0, out + err]).toEqual([command, false, expect.stringContaining(cause)])
  }
  const [{ state, hold }] = (await sluice(lake, 'status --no-kafka --json')).json.datasets
  expect([state, hold.reason]).toEqual(['parked', expect.stringContaining(cause)])
})

it('reads a table that it only cannot write to', async () => {
  const lake = await smallLake()
  await alter(await lake.table(), { properties: { 'delta.constraints.positive': '_offset >= 0' } })
  expect(await lake.letterIds()).toHaveLength(6)
  expect((await sluice(lake, 'offsets show')).status).toBe(0)
})
