import { describe, it } from 'vitest'

/** `npm run test:quick` leaves out every test that needs more than Node. */
export const isQuick = process.env.SLUICE_QUICK_TESTS === 'true'

/** A `describe` for tests that need a tool. Without it they are skipped loudly, or fail when CI=true. */
export function describeNeeding(tool: { isThere: boolean; named: string }, name: string, body: () => void): void {
  const missing = `"${name}" needs ${tool.named}`
  if (isQuick) {
    describe.skip(name, body)
  } else if (tool.isThere) {
    describe(name, body)
  } else if (process.env.CI === 'true') {
    it(name, () => Promise.reject(new Error(missing)))
  } else {
    process.stderr.write(`SKIPPED: ${missing}\n`)
    describe.skip(name, body)
  }
}
