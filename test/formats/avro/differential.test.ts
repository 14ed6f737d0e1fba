import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, it } from 'vitest'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'

const FIRST_SEED = Number(process.env.SEED ?? 0)
const SCHEMAS = Number(process.env.SCHEMAS ?? 32)
const COMPRESSIONS = ['snappy', 'zstd', 'gzip', 'none']
const CORPUS = fileURLToPath(new URL('../../../../shared/avro-corpus', import.meta.url))

/** Lands each case in a table of its own, and compares rows and letters with those of a strict decoder. */
async function compare(cases, readers) {
  const lake = await createLake()
  const made = await runPython(
    'from differential import *\nprint(json.dumps([make_case(input[0], **case) for case in input[1]]))',
    [lake.folder, cases],
  )
  lake.json.datasets = cases.map(({ name, seed, pinned }, index) => {
    const { schema, bodies } = made[index]
    const text = JSON.stringify(schema)
    // A registry's framing leaves out the length of top-level bytes, so those go bare.
    const isBare = (schema.type ?? schema) === 'bytes'
    const id = lake.registry.register(`${name}-value`, text)
    const values = bodies.map((body) => Buffer.from(body, 'base64')).map((body) => (isBare ? body : framed(id, body)))
    const [partition] = lake.source.createTopic(name)
    partition.sliceSize = 37
    partition.append(values.map((value) => ({ value })))
    const file = lake.file(`${name}.avsc`, text)
    return {
      name,
      topics: [name],
      compression: COMPRESSIONS[seed % 4],
      ...(pinned && { schema: file }),
      ...(isBare && { parser: { type: 'avro', writerSchema: file } }),
      ...(seed % 3 === 1 && { partitionBy: [{ type: 'hash', source: '_offset', name: 'bucket', buckets: 3 }] }),
    }
  })
  await lake.catchUp()

  const differences = await runPython(
    `from differential import *
folder, names, readers = input
print(json.dumps([line for name in names for reader in readers for line in differences(folder, name, reader)]))`,
    [lake.folder, cases.map(({ name }) => name), readers],
  )
  expect(differences).toEqual([])
  for (const [index, { name }] of cases.entries()) {
    const letters = await lake.letters(name)
    expect(
      letters.map(({ offset }) => Number(offset)),
      name,
    ).toEqual(made[index].refused)
  }
  expect(made.flatMap(({ refused }) => refused).length).toBeGreaterThan(cases.length)
}

describeWithPython('events written by fastavro, a third of them mutated', () => {
  it('land as a strict decoder reads them, for random schemas', { timeout: SCHEMAS * 5000 }, async () => {
    const seeds = Array.from({ length: SCHEMAS }, (_, index) => FIRST_SEED + index)
    const cases = seeds.map((seed) => ({ name: `seed${seed}`, seed, events: 120, pinned: seed % 5 < 2 }))
    await compare(cases, ['delta-rs', 'duckdb'])
  })

  if (!existsSync(CORPUS)) process.stderr.write(`SKIPPED: there are no public schemas in ${CORPUS}\n`)
  it.skipIf(!existsSync(CORPUS))('land for every public schema', { timeout: 180_000 }, async () => {
    const files = readdirSync(CORPUS, { recursive: true }).filter((file) => file.endsWith('.avsc'))
    const cases = files.sort().map((file, seed) => ({
      name: file.replace(/\W/g, '_'),
      seed,
      events: 20,
      schema: JSON.parse(readFileSync(join(CORPUS, file), 'utf8')),
    }))
    await compare(cases, ['delta-rs'])
  })
})
