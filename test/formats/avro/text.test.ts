import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, enumOf, land, raw, rawWriter, record, sized } from './helpers.ts'

const SCHEMA = record('Note', { group: 'string', text: 'string', tags: array('string') })
const LEAD_BYTE = Buffer.concat([Buffer.from('secret'), raw(0xc3)])

// Text is checked in bulk, with the values side by side as they are stored.
describeWithPython('text that is not UTF-8', () => {
  it.each([
    ['repeated', (index) => `text ${index % 7}`, 'x'],
    ['unique', (index) => `text ${index}`, 'x'],
    // Its length, 0x82, would complete the character before it.
    ['repeated, before a long one', (index) => `text ${index % 7}`, 'y'.repeat(0x82)],
    ['unique, before a long one', (index) => `text ${index}`, 'y'.repeat(0x82)],
  ])('is found among values that are %s, and leaves no trace', async (_, textOf, next) => {
    const partitionBy = [{ type: 'identity', source: 'group', name: 'part' }]
    const lake = await createLake({ dataset: { compression: 'none', partitionBy } })
    const note = rawWriter(lake, SCHEMA)
    const good = Array.from({ length: 6000 }, (_, index) => ({
      group: `g${index % 2}`,
      text: index === 5000 ? next : textOf(index),
      tags: [`é${index % 3}`],
    }))
    const messages = good.map(({ group, text, tags }) => note(group, text, 1, ...tags, 0))
    messages.splice(5000, 0, note('secret group', sized(LEAD_BYTE), 1, 'secret tag', 0))

    const { fields, causes } = await land(lake, messages)
    expect(causes).toEqual(['5000 MALFORMED_BODY text: string is not valid UTF-8'])
    expect(fields).toEqual(good.map((row) => ({ ...row, part: row.group })))
    const files = [...(await lake.table()).files.keys()]
    expect(files).toHaveLength(2)
    for (const file of files) expect(readFileSync(join(lake.path(), file)).includes('secret')).toBe(false)
  })

  it('is not made of enum symbols that each hold half a character', async () => {
    const lake = await createLake()
    const write = rawWriter(lake, record('Note', { kind: enumOf(['a\ud83d', '\ude00b']) }))
    const { fields } = await land(lake, [write(0), write(1)])
    expect(fields).toEqual([{ kind: 'a\ufffd' }, { kind: '\ufffdb' }])
  })

  it('is the cause, when a later field is at fault too', async () => {
    const lake = await createLake()
    const note = rawWriter(lake, SCHEMA)
    const good = note('a', 'b', 0)
    const { causes } = await land(lake, [good, good, good, note('a', sized(LEAD_BYTE), 1, 9), good])
    expect(causes).toEqual(['3 MALFORMED_BODY text: string is not valid UTF-8'])
  })
})
