import { expect, it } from 'vitest'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { enumOf, land, rawWriter, record } from './avro/helpers.ts'
import { object, schemaWriter } from './json/helpers.ts'
import { proto3, protoWriter } from './protobuf/helpers.ts'

const SCHEMA = 'from deltalake import DeltaTable\nprint(DeltaTable(input).schema().to_json())'
const HALF = '\ud83d'

const commented = {
  'JSON Schema': (lake, description) => schemaWriter(lake, object({ a: { type: 'string', description } }))({ a: 'x' }),
  Protobuf: (lake, doc) => protoWriter(lake, proto3(`message Order {\n// ${doc}\nstring a = 1; }`))({ 1: 'x' }),
  "Connect's envelope": (_, doc) => {
    const schema = { type: 'struct', fields: [{ field: 'a', type: 'string', doc }] }
    return Buffer.from(JSON.stringify({ schema, payload: { a: 'x' } }))
  },
}

describeWithPython("what a schema puts into a column's metadata", () => {
  it.each(Object.keys(commented))('is a short comment of whole characters, from %s', async (format) => {
    const lake = await createLake({ dataset: { parser: 'json' } })
    await land(lake, [commented[format](lake, HALF + 'x'.repeat(2000))])
    const { fields } = await runPython(SCHEMA, lake.path())
    expect(fields[0].metadata.comment).toBe(`\ufffd${'x'.repeat(999)}`)
  })

  it.each([
    ['a field', record('Order', { [HALF]: 'int' })],
    ['a type', record('Order', { a: enumOf('AB', { name: HALF }), b: HALF })],
    ['a branch', record('Order', { a: ['null', 'int', enumOf('AB', { name: HALF })] })],
  ])('is whole characters of the name of %s', async (_, schema) => {
    const lake = await createLake()
    const { rows, causes } = await land(lake, [rawWriter(lake, schema)(...schema.fields.map(() => 0))])
    expect(causes).toEqual([])
    expect(rows).toHaveLength(1)
    expect(JSON.stringify(await runPython(SCHEMA, lake.path()))).toContain('\ufffd')
  })
})
