import { spawnSync } from 'node:child_process'
import { resolve } from 'node:path'
import { expect, it } from 'vitest'
import { dlqLake } from './helpers.ts'

const BUFFER_MIB = 64
const BOUND_MIB = BUFFER_MIB + 200
const REPORT = `data:text/javascript,process.on('exit', () => console.error('peak', process.resourceUsage().maxRSS))`

it.each([
  ['value', 250],
  ['headers', 10],
])('keeps the memory bound with a letter of a huge %s', { timeout: 240_000 }, async (part, batchMib) => {
  const lake = await dlqLake({ config: { bufferMemory: `${BUFFER_MIB}MiB` } })
  lake.file('sluice.json', lake.json)
  function peakMib(script: string, words: string, status = 0) {
    const args = ['--import', REPORT, resolve(script), ...words.split(' ')]
    const run = spawnSync(process.execPath, args, { cwd: lake.folder, stdio: ['ignore', 'ignore', 'pipe'] })
    expect(run.status, String(run.stderr)).toBe(status)
    return Number(/peak (\d+)/.exec(String(run.stderr))[1]) / 1024
  }
  expect.soft(peakMib('test/operations/letters/land-large.mjs', part)).toBeLessThan(BOUND_MIB + batchMib)
  for (const words of ['summary', 'export', 'show', 'show --json', 'replay --yes'])
    expect
      .soft(peakMib('dist/cli/main.js', `dlq ${words}`, words.endsWith('--yes') ? 3 : 0), words)
      .toBeLessThan(BOUND_MIB)
  expect(await lake.audit()).toMatchObject({ letters: 1 })
})
