import { spawnSync } from 'node:child_process'
import { expect, it } from 'vitest'

it.each([
  ['--help', 0, 'Usage: npm run kafka'],
  ['--port', 1, "unknown option '--port'"],
])('answers %s without starting a broker', (option, status, text) => {
  const run = spawnSync(process.execPath, ['sandbox/main.mjs', option], { encoding: 'utf8', timeout: 20_000 })
  expect([run.status, run.stdout + run.stderr]).toEqual([status, expect.stringContaining(text)])
})
