import { readdirSync } from 'node:fs'
import { expect, it } from 'vitest'
import { folderWith } from '../../support/folder-with.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { runDemo } from './run-demo.ts'

describeWithPython('the demo with nothing but Node', () => {
  it('says so, runs twice, and leaves only tables that others can read', { timeout: 180_000 }, async () => {
    const folder = folderWith()
    await runDemo(folder, { PATH: folder })
    const { stdout } = await runDemo(folder, { PATH: folder })
    expect(stdout).toContain('Running without Kafka, on an in-process source: java is not on the PATH')
    expect(readdirSync(folder)).toEqual(Array(2).fill(expect.stringMatching(/^sluice-demo-/)))
    const script =
      'from readers import *\nprint(json.dumps([connect_duckdb().execute(each).fetchall() for each in input]))'
    const [carriers, [[units]]] = await runPython(script, stdout.match(/SELECT .*;/g))
    expect(carriers).toContainEqual([null, 22_501])
    expect(carriers).toHaveLength(4)
    const kept = Array.from({ length: 200 }, (_, product) => product).filter((product) => product % 20 < 19)
    expect(units).toBe(kept.reduce((sum, product) => sum + 40 + (product % 7), 0))
  })
})
