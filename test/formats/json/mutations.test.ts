import { expect, it, onTestFinished } from 'vitest'
import { Fuzzer } from '../../support/fuzz/fuzzer.mjs'
import { describeWithPython, pythonPath } from '../../support/python.ts'

const FIRST_SEED = Number(process.env.SEED ?? 0)
const SCHEMAS = Number(process.env.SCHEMAS ?? 60)

/** Why Sluice refuses texts that Python's json reads. Any other must be a row, unless its columns cannot hold it. */
const STRICTER = ['NaN or Infinity', 'a key twice', 'a lone surrogate']

async function startFuzzer() {
  const fuzzer = new Fuzzer({ python: await pythonPath() })
  onTestFinished(() => fuzzer.stop())
  return fuzzer
}

describeWithPython('reordered and mutated JSON of random types', () => {
  it("is rows as Python's json reads it, or letters", { timeout: SCHEMAS * 2000 }, async () => {
    const fuzzer = await startFuzzer()
    const [totals, reasons] = [{ rows: 0, letters: 0 }, new Set()]
    for (let seed = FIRST_SEED; seed < FIRST_SEED + SCHEMAS; seed++) {
      const { problems, counts, stricter } = await fuzzer.run('json', seed, { patience: 30_000, most: 150 })
      expect(problems.join('\n')).toBe('')
      for (const reason of Object.keys(stricter)) reasons.add(reason)
      totals.rows += counts.rows
      totals.letters += counts.letters
    }
    expect([...reasons].sort()).toEqual(STRICTER)
    expect(totals.rows).toBeGreaterThan(SCHEMAS * 40)
    expect(totals.letters).toBeGreaterThan(SCHEMAS * 10)
  })

  it('is judged by a check that finds wrong values and needless letters', async () => {
    const fuzzer = await startFuzzer()
    const problemsWith = async (change) => {
      const tamper = (plan) => {
        for (const event of plan.events) event[1] = btoa(change(atob(event[1])))
        return plan
      }
      return (await fuzzer.run('json', 1, { most: 50, tamper })).problems.join()
    }
    expect(await problemsWith((text) => text.replaceAll('7', '8'))).toMatch(/it is a row, not right: /)
    expect(await problemsWith((text) => `${text},`)).toMatch(/it is a letter .*, not a row/)
  })
})
