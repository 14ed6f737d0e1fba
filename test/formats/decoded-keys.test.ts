import { expect, it } from 'vitest'
import { seededRandom } from '../sources/kafka/batches.ts'
import { CONVERTERS, converterFor, keyOf } from '../support/change-events.ts'
import { createLake, framed } from '../support/lake.ts'
import { describeWithPython } from '../support/python.ts'
import { body, rawWriter, record } from './avro/helpers.ts'

const ROW = { name: 'Row', fields: { id: 'int32' } }

describeWithPython('decoded keys', () => {
  it.each(CONVERTERS)('in %s land in a run as they do one by one', async (converter) => {
    const outcomes = []
    for (const sliceSize of [1, 500]) {
      const lake = await createLake({ dataset: { key: 'decoded', parser: 'json' } })
      lake.topic[0].sliceSize = sliceSize
      const write = converterFor(lake, converter)
      const value = write('events-value', ROW)
      const usual = write('events-key', keyOf({ id: 'int32', name: 'string?' }))
      const swapped = write('events-key', keyOf({ name: 'string?', id: 'int32' }))
      const idHeader = { key: '__key_schema_id', value: Buffer.from('00000000ff', 'hex') }
      const odd = [
        (key) => ({ key: swapped(key) }),
        () => ({ key: null }),
        () => ({ key: Buffer.alloc(0) }),
        (key) => ({ key: usual(key).subarray(0, -1) }),
        (key) => ({ key: Buffer.concat([usual(key), Buffer.from('!')]) }),
        (key) => ({ key: usual(key), headers: [idHeader] }),
        (key) => ({ key: usual(key), value: null }),
        (key) => ({ key: usual(key), value: value(key).subarray(0, -1) }),
        (key) => ({ key: Buffer.from(JSON.stringify({ schema: null, payload: key })) }),
      ]
      const below = seededRandom(1)
      const eventOf = (id) => {
        const key = { id, name: 'n'.repeat(1 + below(5)) }
        return { value: value(key), timestamp: 0, key: usual(key), ...(id > 0 && odd[below(40)]?.(key)) }
      }
      lake.send(Array.from({ length: 300 }, (_, id) => eventOf(id)))
      await lake.catchUp()
      const letters = (await lake.letters()).map(({ offset, cause }) => ({ offset, cause }))
      outcomes.push({ rows: await lake.rows(), letters })
    }
    const [{ rows, letters }] = outcomes
    expect(rows.filter(({ _key, _offset }) => _key && _key.id !== _offset)).toEqual([])
    expect([rows.length > 240, letters.length > 20]).toEqual([true, true])
    expect(outcomes[1]).toEqual(outcomes[0])
  })
})

it("blames the key, and no byte of the value, for a key's unknown schema id", async () => {
  const lake = await createLake({ dataset: { key: 'decoded' } })
  const value = rawWriter(lake, record('Order', { id: 'int' }))(1)
  lake.send([{ key: framed(999, body(1)), value, timestamp: 1 }])
  await lake.catchUp()
  const [{ cause }] = await lake.letters()
  expect(cause).toMatchObject({ kind: 'unknown-schema-id', schemaId: '999', path: '_key' })
  expect(cause.byte).toBeUndefined()
})
