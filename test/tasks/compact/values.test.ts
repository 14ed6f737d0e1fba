import { expect, it } from 'vitest'
import { array, map, record } from '../../formats/avro/helpers.ts'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { compactExactly, landEach } from './helpers.ts'

const FIRST_SEED = Number(process.env.SEED ?? 0)
const TABLES = Number(process.env.SCHEMAS ?? 10)

describeWithPython('compaction', () => {
  it('changes no row of random schemas and their versions', { timeout: TABLES * 12_000 }, async () => {
    const lake = await createLake()
    const seeds = Array.from({ length: TABLES }, (_, index) => FIRST_SEED + index)
    const made = await runPython(
      `from differential import *
one = lambda seed: [make_case(input['folder'], 'case', seed, 60)]
print(json.dumps([make_versions(seed, 8) if seed % 2 else one(seed) for seed in input['seeds']]))`,
      { seeds, folder: lake.folder },
    )
    lake.json.datasets = seeds.map((seed, index) => {
      const name = `seed${seed}`
      const [partition] = lake.source.createTopic(name)
      for (const { schema, bodies } of made[index]) {
        const id = lake.registry.register(`${name}-value`, JSON.stringify(schema))
        partition.append(bodies.map((body) => ({ value: framed(id, Buffer.from(body, 'base64')) })))
      }
      const compression = ['snappy', 'zstd', 'gzip', 'none'][(seed >> 1) % 4]
      return { name, topics: [name], compression, batch: { maxEvents: 7 } }
    })
    await lake.catchUp()
    const tables = await Promise.all(seeds.map((seed) => lake.table(`seed${seed}`)))
    for (const result of await compactExactly(tables)) {
      expect(result).toMatchObject({ outcome: 'landed', addedFiles: 1, leftAlone: [] })
    }
  })

  it('keeps null, empty and filled parents apart where old files lack a nested field', async () => {
    const lake = await createLake()
    const version = (more) => {
      const item = record('Item', { sizes: array('int'), ...more })
      const fields = { one: ['null', item], list: ['null', array(['null', 'Item'])], byKey: map('Item') }
      return lake.writer(record('Event', { ...fields, ...more }))
    }
    const events = (write, more) => {
      const [empty, full] = [[], [1, 2, 3]].map((sizes) => ({ sizes, ...more }))
      return [
        write({ one: null, list: null, byKey: {}, ...more }),
        write({ one: empty, list: [], byKey: { a: empty }, ...more }),
        write({ one: full, list: [full, null, empty, full], byKey: { a: full, b: full }, ...more }),
      ]
    }
    const table = await landEach(lake, [
      events(version({}), {}),
      events(version({ name: 'string' }), { name: 'n' }),
      events(version({ name: 'string', tags: array('string') }), { name: 'm', tags: ['x', 'y'] }),
    ])
    expect(await compactExactly([table])).toMatchObject([{ removedFiles: 3, addedFiles: 1 }])
  })
})
