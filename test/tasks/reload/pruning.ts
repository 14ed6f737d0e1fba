import { expect } from 'vitest'
import { record } from '../../formats/avro/helpers.ts'
import { at } from '../../operations/helpers.ts'
import { withOperations } from './helpers.ts'

/** The newer file is spoilt, so any read of it shows. */
export async function expectOtherFilesUnread(create) {
  const lake = withOperations(await create({ dataset: { maintenance: false } }))
  const write = lake.writer(record('Row', { id: 'string' }))
  async function land(id) {
    lake.send([{ value: write({ id }), timestamp: at(id) }])
    await lake.catchUp()
    return [...(await lake.table()).files.keys()]
  }
  const [older] = await land('09:00')
  const newer = (await land('12:00')).find((path) => path !== older)
  await (await lake.table()).store.put(newer, [Buffer.from('no Parquet')])

  expect(await lake.reload('08:00', '10:00')).toMatchObject({ rows: 1, replacedRows: 1 })
  const [expired] = await lake.expireBefore('10:00')
  expect([expired.rows, expired.problems]).toEqual([1, undefined])
}
