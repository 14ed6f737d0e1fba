import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'
import { describeNeeding } from '../support/needing.ts'
import { ALL_SERVERS } from '../support/servers.ts'

describeNeeding(ALL_SERVERS, 'a short fault campaign', () => {
  it('meets faults, and finds all events where they belong', { timeout: 900_000 }, async ({ signal }) => {
    const args = 'soak/main.mjs --only daemons --store disk --minutes 0.2 --rate 50 --seed 1'.split(' ')
    const { stdout } = await promisify(execFile)(process.execPath, args, { signal })
    for (const count of ['faults met', 'rows', 'current rows'])
      expect(stdout).toMatch(new RegExp(`\\| ${count} +\\| +[1-9]`))
  })
})
