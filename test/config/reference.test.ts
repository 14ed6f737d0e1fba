import { readFileSync } from 'node:fs'
import { expect, it } from 'vitest'
import { configReference } from '../../scripts/config-reference.mjs'
import { parseConfig } from '../../src/config/load.ts'

const page = readFileSync('docs/configuration.md', 'utf8').replaceAll('\r\n', '\n')

it('is current; "npm run config-schema" writes it', () => {
  expect(page).toBe(configReference(page))
})

it('lists nested keys with their values and defaults', () => {
  const reference = configReference('')
  expect(reference).toContain('| `datasets[].tombstones` | `row`, `skip` | `row` |')
  expect(reference).toContain('| `kafka.sasl.provider.module` | string | required |')
})

it('opens with a valid config', () => {
  expect(parseConfig(JSON.parse(/```json\n(.*?)```/s.exec(page)[1]), '.').datasets).toMatchObject([{ name: 'orders' }])
})
