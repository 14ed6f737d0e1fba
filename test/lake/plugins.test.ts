import { join } from 'node:path'
import { expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'
import { retryPlan } from '../../src/core/retry.ts'
import { loadPlugin } from '../../src/lake/plugins.ts'
import { loadRetryLevel } from '../../src/lake/policies.ts'
import { folderWith } from '../support/folder-with.ts'

async function delaysOf(retry, files) {
  const config = parseConfig({ store: { url: '.' }, datasets: [{ name: 'a' }], retry }, folderWith(files))
  const plan = retryPlan([await loadRetryLevel(config.retry, { dataset: 'a' })])
  return (attempts, code = 'SOURCE_FAILED', message = '') => plan.delay({ code, message, attempts })
}

it("returns a module's default export", async () => {
  const module = join(folderWith({ 'my plugin.mjs': 'export default () => 42' }), 'my plugin.mjs')
  expect((await loadPlugin({ module }, 'key'))()).toBe(42)
})

it.each([
  [{}, /^datasets\[0\].parser: there is no module at .*p.mjs/],
  [{ 'p.mjs': 'export default {}' }, /^datasets\[0\].parser: the default export .* must be a function/],
  [{ 'p.mjs': 'throw new Error("boom")' }, /^datasets\[0\].parser: cannot load .*boom/],
])('names the key of a plugin that cannot be used: %j', async (files, message) => {
  const loading = loadPlugin({ module: join(folderWith(files), 'p.mjs') }, 'datasets[0].parser')
  await expect(loading).rejects.toMatchObject({ name: 'ConfigError', message: expect.stringMatching(message) })
})

it.each([
  [{ type: 'exponential', initial: '100ms', factor: 3, max: '500ms' }, [100, 300, 500]],
  [{ type: 'periodic', interval: '5s', attempts: 3 }, [5000, 5000, null]],
  [{ type: 'none' }, [null, null, null]],
])('builds the backoff %j', async (backoff, expected) => {
  const delay = await delaysOf({ backoff })
  expect([delay(1), delay(2), delay(3)]).toEqual(expected)
})

it('limits only the failures that a rule covers', async () => {
  const delay = await delaysOf({
    rules: [
      { code: 'STORE_FAILED', attempts: 1 },
      { code: ['SOURCE_FAILED'], message: 'dis[ck]', attempts: 2 },
    ],
  })
  expect([
    delay(1, 'STORE_FAILED'),
    delay(1, 'SOURCE_FAILED', 'bad disk'),
    delay(2, 'SOURCE_FAILED', 'bad disk'),
  ]).toEqual([null, 1000, null])
  expect([delay(2, 'SOURCE_FAILED', 'other'), delay(2, 'OTHER', 'bad disk')]).toEqual([2000, 2000])
})

it('builds backoffs and rules from plugins', async () => {
  const delay = await delaysOf(
    { backoff: { module: 'b.mjs', options: { step: 7 } }, rules: [{ module: 'r.mjs' }] },
    {
      'b.mjs': 'export default ({ options }) => ({ delay: (failures) => failures * options.step })',
      'r.mjs': 'export default async ({ dataset }) => ({ code }) => code !== dataset',
    },
  )
  expect([delay(3), delay(3, 'a')]).toEqual([21, null])
})

it('refuses a retry plugin of the wrong shape', async () => {
  const files = { 'p.mjs': 'export default () => 1' }
  await expect(delaysOf({ backoff: { module: 'p.mjs' } }, files)).rejects.toThrow(/^retry.backoff: .*delay/)
  await expect(delaysOf({ rules: [{ module: 'p.mjs' }] }, files)).rejects.toThrow(/^retry.rules\[0\]: .*function/)
})
