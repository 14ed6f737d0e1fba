import { expect, it } from 'vitest'
import { copyWithout } from '../../../src/tasks/rows/copy-rows.ts'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'

describeWithPython('a copy of a file', () => {
  it.each([1, 2, 3])('has exactly the other rows of random schema %i', async (seed) => {
    const lake = await createLake()
    const { schema, bodies } = await runPython(
      `from differential import *\nprint(json.dumps(make_case(input['folder'], 'case', input['seed'], 200)))`,
      { seed: seed * 2, folder: lake.folder },
    )
    const id = lake.registry.register('events-value', JSON.stringify(schema))
    lake.send(bodies.map((body) => framed(id, Buffer.from(body, 'base64'))))
    await lake.catchUp()
    const before = await lake.rows()
    const table = await lake.table()
    const [path] = table.files.keys()
    const isDropped = (row: number) => (row * row + seed) % 7 < 3
    const dropped = Uint32Array.from([...before.keys()].filter(isDropped))
    const add = await copyWithout(table, path, dropped, { compression: 'snappy' })
    await table.commit({ add, remove: [path], marks: [] })
    expect(await lake.rows()).toEqual(before.filter((_, row) => !isDropped(row)))
  })
})
