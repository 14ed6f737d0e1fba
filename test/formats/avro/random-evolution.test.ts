import { expect, it } from 'vitest'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'

const FIRST_SEED = Number(process.env.SEED ?? 0)
const TABLES = Number(process.env.SCHEMAS ?? 16)
const VERSIONS = 25

describeWithPython('a field whose type changes in any way at all', () => {
  it('gives each event a row or a mismatch, in a table that stays readable', { timeout: TABLES * 5000 }, async () => {
    const lake = await createLake()
    const seeds = Array.from({ length: TABLES }, (_, index) => FIRST_SEED + index)
    const made = await runPython(
      `from differential import *\nprint(json.dumps([make_versions(seed, ${VERSIONS}) for seed in input]))`,
      seeds,
    )
    lake.json.datasets = seeds.map((seed, index) => {
      const name = `seed${seed}`
      const [partition] = lake.source.createTopic(name)
      for (const { schema, bodies } of made[index]) {
        const id = lake.registry.register(`${name}-value`, schema)
        partition.append(bodies.map((body) => ({ value: framed(id, Buffer.from(body, 'base64')) })))
      }
      return {
        name,
        topics: [name],
        ...(seed % 4 === 3 && { schema: lake.file(name, made[index][0].schema), unknownFields: 'ignore' }),
      }
    })
    await lake.catchUp()

    const landed = await runPython(
      `from readers import read
print(json.dumps([read(path, 'duckdb')['_offset'].to_pylist() for path in input]))`,
      seeds.map((seed) => lake.path(`seed${seed}`)),
    )
    for (const [index, seed] of seeds.entries()) {
      const letters = await lake.letters(`seed${seed}`)
      const offsets = [...landed[index], ...letters.map(({ offset }) => Number(offset))].sort((a, b) => a - b)
      expect(offsets).toEqual(made[index].flatMap(({ bodies }) => bodies).map((_, offset) => offset))
      expect(letters.filter(({ cause, offset }) => cause.code !== 'SCHEMA_MISMATCH' || offset < 10)).toEqual([])
    }
    expect(landed.flat().length).toBeGreaterThan(TABLES * 20)
  })

  it('gives the same rows whether they meet the new columns in the buffer or in files', async () => {
    const lake = await createLake()
    const seeds = Array.from({ length: TABLES / 2 }, (_, index) => FIRST_SEED + index)
    const made = await runPython(
      'from differential import *\nprint(json.dumps([make_versions(seed, 12) for seed in input]))',
      seeds,
    )
    for (const [index, seed] of seeds.entries()) {
      const topic = `seed${seed}`
      const [partition] = lake.source.createTopic(topic)
      for (const { schema, bodies } of made[index]) {
        const id = lake.registry.register(`${topic}-value`, schema)
        partition.append(bodies.map((body) => ({ value: framed(id, Buffer.from(body, 'base64')) })))
      }
    }
    // Each version has ten events.
    for (const [name, maxEvents] of Object.entries({ whole: 1000, each: 10 })) {
      lake.json.datasets = seeds.map((seed) => ({
        name: `seed${seed}_${name}`,
        topics: [`seed${seed}`],
        partitionBy: [{ type: 'hash', source: '_offset', buckets: 1 + (seed % 2) }],
        batch: { maxEvents },
      }))
      await lake.catchUp()
    }

    const differing = await runPython(
      `from readers import *
rows = lambda path: sorted(lossless_rows(read(path, 'duckdb')), key=lambda row: int(row['_offset']))
print(json.dumps([path for path in input if rows(path + '_whole') != rows(path + '_each')]))`,
      seeds.map((seed) => lake.path(`seed${seed}`)),
    )
    expect(differing).toEqual([])
  })
})
