import { rmSync } from 'node:fs'
import { expect, it } from 'vitest'
import { acceptLostLetters, purgeLetters } from '../../../src/index.ts'
import { sluice } from '../../operations/helpers.ts'
import { lost } from '../../operations/letters/helpers.ts'
import { keyedLake } from '../../tasks/reload/helpers.ts'

async function staleLake() {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', ['a 09:30', lost('change')], 'b 11:00')
  return lake
}

it('is called stale by the audit while a change is a letter, and a purge says what it accepts', async () => {
  const lake = await staleLake()
  expect((await lake.audit()).current).toMatchObject({ stale: { code: 'STALE_KEYS' } })
  expect((await sluice(lake, 'audit')).out).toMatch(/^events: clean .* is STALE\n.*STALE: 1 change is a dead letter/s)
  expect(await purgeLetters(lake.config(), { filter: { key: 'b' } })).not.toHaveProperty('outdated')
  for (const words of ['dlq purge --key a', 'dlq purge --key a --yes'])
    expect((await sluice(lake, words)).out).toContain('In the current table now, ')
  expect((await lake.audit()).current.stale).toBeUndefined()
})

it('is named when lost letters are given up', async () => {
  const lake = await staleLake()
  rmSync(lake.statePath('letters'), { recursive: true })
  expect(await acceptLostLetters(lake.config())).toMatchObject({ outdated: ['now'] })
})
