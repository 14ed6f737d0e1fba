import { expect, it } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'

const record = (name, ...fields) => ({ type: 'record', name, fields })
const SCHEMA = 'from deltalake import DeltaTable\nprint(DeltaTable(input).schema().to_json())'

const commentsOf = ({ fields }, parent = '') =>
  fields.flatMap(({ name, type, metadata }) => [
    ...('comment' in metadata ? [[parent + name, metadata.comment]] : []),
    ...(type.fields ? commentsOf(type, `${parent}${name}.`) : []),
  ])

describeWithPython("a field's doc", () => {
  it('becomes the comment of its new column, at any depth', async () => {
    const lake = await createLake()
    const customer = { name: 'customer', type: record('Customer', { name: 'city', type: 'string', doc: 'Città' }) }
    const id = { name: 'id', type: 'int', doc: `The order's "number"` }
    lake.send([lake.writer(record('Order', id, customer))({ id: 1, customer: { city: 'a' } })])
    await lake.catchUp()
    const added = [
      // The cut falls inside a character, half of which delta-rs would refuse.
      { name: 'long', type: 'int', doc: `${'x'.repeat(999)}😀 and more` },
      { name: 'blank', type: 'int', doc: '' },
      { name: 'odd', type: 'int', doc: { en: 'no text' } },
    ]
    lake.send([
      lake.writer(record('Order', { ...id, doc: 'reworded' }, ...added))({ id: 2, long: 0, blank: 0, odd: 0 }),
    ])
    await lake.catchUp()
    expect(Object.fromEntries(commentsOf(await runPython(SCHEMA, lake.path())))).toEqual({
      id: id.doc,
      'customer.city': 'Città',
      long: `${'x'.repeat(999)}\ufffd`,
    })
    expect(await lake.rows({ reader: 'duckdb' })).toHaveLength(2)
  })
})
