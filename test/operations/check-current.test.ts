import { describe, expect, it } from 'vitest'
import { check } from '../../src/index.ts'
import { converterFor, envelopeOf, keyOf } from '../support/change-events.ts'
import { createLake } from '../support/lake.ts'

const FIELDS = { id: 'int32', version: 'int64?', tags: 'strings' }
const ROW = { name: 'Row', fields: FIELDS }

async function lakeWith(value) {
  const lake = await createLake({ dataset: { key: 'decoded' } })
  const write = converterFor(lake, 'avro')
  return Object.assign(lake, {
    key: write('events-key', keyOf({ id: 'int32' })),
    value: write('events-value', value),
    async checked(current) {
      lake.json.datasets[0].current = { name: 'now', ...current }
      const { ok, datasets } = await check(lake.config())
      return { ok, ...datasets[0] }
    },
  })
}

describe('check, with a current table', () => {
  it.each([
    [ROW, { changes: 'debezium' }, "the values are not Debezium's envelopes"],
    [ROW, { changes: 'upsert', keyFields: ['id', 'idd'] }, 'current.keyFields: the rows have no field idd'],
    [ROW, { changes: 'upsert', orderBy: 'versoin' }, 'current.orderBy: the events have no field versoin'],
    [ROW, { changes: 'upsert', orderBy: 'tags' }, 'current.orderBy: tags must be a single value'],
    [envelopeOf(FIELDS), { changes: 'debezium', keyFields: 'after.id' }, 'the rows have no field after.id'],
    [envelopeOf(FIELDS), { changes: 'debezium', orderBy: 'after.version' }, 'must lie outside before and after'],
  ])('finds settings that the schema cannot serve (%#)', async (value, current, problem) => {
    const report = await (await lakeWith(value)).checked(current)
    expect(report).toMatchObject({ ok: false, problems: [expect.stringContaining(problem)] })
  })

  it('warns of a key field that only a full image of the deleted row has', async () => {
    const lake = await lakeWith(envelopeOf(FIELDS))
    expect(await lake.checked({ changes: 'debezium', keyFields: 'id' })).toMatchObject({ ok: true, notes: [] })
    const { notes } = await lake.checked({ changes: 'debezium', keyFields: 'version' })
    expect(notes).toEqual([expect.stringContaining('REPLICA IDENTITY FULL')])
  })

  it('finds rows in the history that would stop the merge, and settings that have changed since', async () => {
    const lake = await lakeWith(ROW)
    const row = lake.value({ id: 1, tags: [] })
    lake.send([{ key: lake.key({ id: 1 }), value: row }, { value: row }])
    await lake.catchUp()
    const problemsWith = async (current) => (await lake.checked({ changes: 'upsert', ...current })).problems.join()
    expect(await problemsWith({})).toMatch(/events\/0, offset 1, .* has no key/)
    expect(await problemsWith({ orderBy: 'version' })).toMatch(/offset 0, .* has no value for current.orderBy/)
    expect(await problemsWith({ keyless: 'skip' })).toBe('')
    expect(await problemsWith({ keyFields: 'id' })).toBe('')
    await lake.catchUp()
    expect(await problemsWith({ keyFields: 'version' })).toContain('the table now')
  })
})
