import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { Fuzzer } from '../../support/fuzz/fuzzer.mjs'
import { describeWithPython, pythonPath } from '../../support/python.ts'

const FIRST_SEED = Number(process.env.SEED ?? 0)
const SCHEMAS = Number(process.env.SCHEMAS ?? 100)
const DIST = new URL('../../../dist/', import.meta.url)

/** Why Sluice refuses events that fastavro reads. Any other event that fastavro reads must be a row. */
const STRICTER = [
  'a block of -2^63 items, or whose size is negative or past the end',
  'a boolean over 1',
  'a decimal of no bytes',
  'a map with a key twice',
  'a negative index of a union or enum',
  'a value that does not fit its column',
  'a varint over 64 bits or 10 bytes',
  'an int, length or index over 32 bits',
  'bytes left over',
  'over 2^20 items that take no bytes',
]

async function startFuzzer(options = {}) {
  const fuzzer = new Fuzzer({ python: await pythonPath(), ...options })
  onTestFinished(() => fuzzer.stop())
  return fuzzer
}

/** Fails at the first problem, whose text has the seed, the schema and the event. */
async function runCases(kind, count, options = {}) {
  const fuzzer = await startFuzzer()
  const [totals, stricter] = [{ rows: 0, letters: 0 }, new Set()]
  for (let seed = FIRST_SEED; seed < FIRST_SEED + count; seed++) {
    const result = await fuzzer.run(kind, seed, { patience: 30_000, ...options })
    expect(result.problems.join('\n')).toBe('')
    totals.rows += result.counts.rows
    totals.letters += result.counts.letters
    for (const reason of Object.keys(result.stricter)) stricter.add(reason)
  }
  expect(STRICTER).toEqual(expect.arrayContaining([...stricter]))
  return { ...totals, stricter: [...stricter].sort() }
}

describeWithPython('mutated events between good ones', () => {
  it('are rows as fastavro reads them, or letters, for random schemas', { timeout: SCHEMAS * 2000 }, async () => {
    const { rows, letters, stricter } = await runCases('plain', SCHEMAS)
    expect(rows).toBeGreaterThan(SCHEMAS * 70)
    expect(letters).toBeGreaterThan(SCHEMAS * 30)
    expect(stricter).toEqual(STRICTER)
  })

  it('are so for each kind of bad UTF-8 at the edges of 16, 32 and 64 bytes', async () => {
    const { rows, letters } = await runCases('utf8', 1)
    expect(rows).toBeGreaterThan(2000)
    expect(letters).toBeGreaterThan(4000)
  })

  it('are so with several writers, keys, headers, partitions and files', { timeout: SCHEMAS * 2000 }, async () => {
    const { rows, letters } = await runCases('mixed', SCHEMAS / 4, { most: 300 })
    expect(rows).toBeGreaterThan(SCHEMAS * 10)
    expect(letters).toBeGreaterThan(SCHEMAS)
  })
})

describeWithPython('the check of mutated events', () => {
  const few = { places: [0] }

  it('finds changed values, wrong outcomes and lost events', async () => {
    const fuzzer = await startFuzzer()
    const problemsAfter = async (tamper) => (await fuzzer.run('utf8', 7, { ...few, tamper })).problems.join()
    // The first event's text is "a", and the second's the byte 0x80.
    const withText = (index, byte) => (plan) => {
      plan.events[index][1] = Buffer.from(plan.events[index][1], 'base64').fill(byte, 6, 7).toString('base64')
      return plan
    }

    expect(await problemsAfter(withText(0, 'z'))).toMatch(
      /^seed 7, offset 0: a is 'z', not 'a'\n.*"Texts".*\n.* 00000000010261/,
    )
    expect(await problemsAfter(withText(0, 0xff))).toMatch(/offset 0: it is a letter .*, not a row/)
    expect(await problemsAfter(withText(1, 'z'))).toMatch(/offset 1: it is a row, not a letter/)
    expect(await problemsAfter(withText(1, 0xff))).toMatch(/offset 1: its letter has other bytes/)
    expect(await problemsAfter((plan) => ({ ...plan, order: plan.order.slice(0, -1) }))).toMatch(/it is nowhere/)
  })

  /** This build, but for a statement that is run on each `letter` as it is read. */
  function buildThat(statement) {
    const folder = mkdtempSync(join(tmpdir(), 'sluice-'))
    onTestFinished(() => rmSync(folder, { recursive: true }))
    mkdirSync(join(folder, 'dist/letters'), { recursive: true })
    for (const name of readdirSync(DIST))
      if (name !== 'letters') symlinkSync(new URL(name, DIST), join(folder, 'dist', name))
    writeFileSync(join(folder, 'package.json'), '{ "type": "module" }')
    writeFileSync(
      join(folder, 'dist/letters/read.js'),
      `import * as real from '${DIST}letters/read.js'
      export async function* readLetters(...args) {
        for await (const letter of real.readLetters(...args)) { ${statement}; yield letter }
      }`,
    )
    return folder
  }

  it('finds a cause that differs from that of another build', async () => {
    const fuzzer = await startFuzzer({ against: buildThat("if (letter.offset === '2') letter.cause.byte++") })
    const { problems } = await fuzzer.run('utf8', 7, few)
    expect(problems).toEqual([
      expect.stringMatching(/^seed 7, offset 2: unlike in the other build, .*"byte": 5.*"byte": 6/),
    ])
  })

  const firstFour = (plan) => ({ ...plan, order: plan.order.slice(0, 4) })

  it('names the event at which a build fails', async () => {
    const fuzzer = await startFuzzer({ checkout: buildThat("if (letter.offset === '2') throw new Error('a trap')") })
    const { problems } = await fuzzer.run('utf8', 7, { ...few, tamper: firstFour })
    expect(problems).toEqual([expect.stringMatching(/^seed 7, offset 2: with the events up to this one, .*a trap/)])
  })

  it('stops a build that hangs', async () => {
    const fuzzer = await startFuzzer({ checkout: buildThat('for (;;);') })
    const { problems } = await fuzzer.run('utf8', 7, { ...few, tamper: firstFour, patience: 300 })
    expect(problems).toEqual([expect.stringMatching(/^seed 7, .* hangs/)])
  })
})
