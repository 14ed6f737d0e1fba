import { expect, it } from 'vitest'
import { describeWithPython } from '../../support/python.ts'
import { debezium, PLACEHOLDER } from '../../tasks/current/helpers.ts'
import { land, object, schemaWriter } from '../json/helpers.ts'
import { hashOf, KEY, ruledLake } from './helpers.ts'

const SPELLINGS = [
  PLACEHOLDER,
  btoa(PLACEHOLDER),
  JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER }),
  'b68a35a7-17ad-35b3-af2a-ae46edb4545a',
]

describeWithPython("Debezium's placeholder in a hashed field", () => {
  it('leaves the old hash in a current table, however it is spelt', async () => {
    const { emit, merged } = await debezium({}, { dataset: { fields: { 'after.text': 'hash' }, hashKey: KEY } })
    for (const [id, spelling] of SPELLINGS.entries()) {
      emit('c', 2 * id + 1, id, 'old', 'large')
      emit('u', 2 * id + 2, id, 'new', spelling)
    }
    expect(await merged('name', 'text')).toEqual(SPELLINGS.map(() => `new ${hashOf('large')}`))
  })

  it('stays in JSON text too, and nothing that is only like it does', async () => {
    const lake = await ruledLake({ fields: { any: 'hash', text: 'hash' } })
    const write = schemaWriter(lake, object({ any: {}, text: { type: 'string' } }))
    const alike = SPELLINGS.flatMap((each) => [`${each.slice(0, -1)}!`, `${each}!`])
    const { fields } = await land(
      lake,
      [...SPELLINGS, ...alike].map((text) => write({ any: text, text })),
    )
    expect(fields).toEqual(
      [...SPELLINGS, ...alike.map((text) => hashOf(text))].map((text) => ({ any: JSON.stringify(text), text })),
    )
  })
})
