import { execFile } from 'node:child_process'
import { resolve } from 'node:path'
import { promisify } from 'node:util'
import { expect } from 'vitest'

const sluice = (args, options) => promisify(execFile)(process.execPath, [resolve('dist/cli/main.js'), ...args], options)

/** Runs the real command with its home, temporary and working folder in `folder`, and checks the story that it tells. */
export async function runDemo(folder, env) {
  const { stdout, stderr } = await sluice(['demo'], {
    cwd: folder,
    env: { HOME: folder, TMPDIR: folder, ...env },
  })
  expect(stderr).not.toContain('Warning')
  expect(stdout).toMatch(/kill -9 \d+\n.* [1-9]\d* still to come, 0 doubled/)
  expect(stdout).toContain('22500 rows, 9 letters, 0 lost, 0 doubled')
  expect(stdout).toMatch(/dlq replay.*22501 rows, 8 letters, 0 lost, 0 doubled.*sluice audit/s)
  for (const code of ['MALFORMED_BODY', 'SCHEMA_MISMATCH', 'MISSING_SCHEMA']) expect(stdout).toContain(code)
  expect(stdout).toMatch(/customer.name +<- cannot be read.*orders: clean/s)
  expect(stdout).toMatch(/adds the column carrier \(string\).*23501 rows, 8 letters, 0 lost, 0 doubled/s)
  expect(stdout).toContain('sku (string), units (long), shelf.aisle (long)')
  expect(stdout).toMatch(/stock +610 rows.*: 90, 65, 40\n +stock_now +190 rows.*: 40\n.*stock: clean/s)
  const table = /delta_scan\('(.*)'\)/.exec(stdout)[1]
  const afterwards = await sluice(['dlq', 'replay'], { cwd: resolve(table, '../..') })
  expect(afterwards.stdout).toContain('Of 8 letters, 0 would land')
  return { stdout }
}
