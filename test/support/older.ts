import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, rmSync } from 'node:fs'
import { resolve } from 'node:path'
import { afterAll, beforeAll, describe } from 'vitest'
import { isQuick } from './needing.ts'

/** The last release that wrote format 1. */
const COMMIT = '60ab559'

/** A `describe` that runs that release from the project's history. Without the history it is skipped loudly. */
export function describeWithOlder(name: string, body: (load: (path: string) => Promise<never>) => void): void {
  // Its imports of packages are resolved from here.
  const folder = resolve(`.cache/sluice-${COMMIT}-${process.pid}`)
  const hasHistory = spawnSync('git', ['cat-file', '-e', `${COMMIT}^{commit}`]).status === 0
  if (!hasHistory) process.stderr.write(`SKIPPED: "${name}" needs the commit ${COMMIT} in git's history\n`)
  describe.skipIf(!hasHistory || isQuick)(name, () => {
    beforeAll(() => {
      mkdirSync(folder, { recursive: true })
      const input = execFileSync('git', ['archive', COMMIT, 'src', 'tsconfig.json', 'package.json'], {
        maxBuffer: 2 ** 28,
      })
      execFileSync('tar', ['-x', '-C', folder], { input })
    })
    afterAll(() => rmSync(folder, { recursive: true, force: true }))
    body((path) => import(`${folder}/src/${path}`))
  })
}
