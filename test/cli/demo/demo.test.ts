import { readdirSync } from 'node:fs'
import { expect, it } from 'vitest'
import { folderWith } from '../../support/folder-with.ts'
import { describeWithPython, readTable } from '../../support/python.ts'
import { runDemo } from './run-demo.ts'

describeWithPython('the demo with nothing but Node', () => {
  it('says so, runs twice, and leaves only a table that others can read', { timeout: 180_000 }, async () => {
    const folder = folderWith()
    await runDemo(folder, { PATH: folder })
    const { stdout, table } = await runDemo(folder, { PATH: folder })
    expect(stdout).toContain('Running without Kafka, on an in-process source: java is not on the PATH')
    expect(readdirSync(folder)).toEqual(Array(2).fill(expect.stringMatching(/^sluice-demo-/)))
    expect(await readTable(table, { reader: 'duckdb', columns: ['status'] })).toHaveLength(22_501)
  })
})
