import { expect, it, onTestFinished } from 'vitest'
import { Fuzzer } from '../../support/fuzz/fuzzer.mjs'
import { describeWithPython, pythonPath } from '../../support/python.ts'

const FIRST_SEED = Number(process.env.SEED ?? 0)
const SCHEMAS = Number(process.env.SCHEMAS ?? 50)

/** Why Sluice refuses events that Python's protobuf reads. Any other that it reads must be a row. */
const STRICTER = [
  'a 32-bit integer with more bits',
  'a boolean over 1',
  'a required field that is missing',
  'a string that is not UTF-8',
  'a value that does not fit its column',
  'a varint over 64 bits',
  'a wrong wire type',
  'an unknown field where no column can keep it',
  'the field number 0 in an unknown group',
]

describeWithPython('reordered, merged and mutated events of random .proto files', () => {
  it("are rows as Python's protobuf reads them, or letters", { timeout: SCHEMAS * 2000 }, async () => {
    const fuzzer = new Fuzzer({ python: await pythonPath() })
    onTestFinished(() => fuzzer.stop())
    const totals = { rows: 0, letters: 0 }
    for (let seed = FIRST_SEED; seed < FIRST_SEED + SCHEMAS; seed++) {
      const { problems, counts, stricter } = await fuzzer.run('protobuf', seed, { patience: 30_000, most: 100 })
      expect(problems.join('\n')).toBe('')
      expect(STRICTER).toEqual(expect.arrayContaining(Object.keys(stricter)))
      totals.rows += counts.rows
      totals.letters += counts.letters
    }
    expect(totals.rows).toBeGreaterThan(SCHEMAS * 80)
    expect(totals.letters).toBeGreaterThan(SCHEMAS * 15)
  })
})
