import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { expect } from 'vitest'
import { readFooter } from '../../../src/parquet/read/footer.ts'
import { at } from '../helpers.ts'

export const ACCEPT = { acceptMissing: true, apply: true }
export const REMEDY = 'sluice audit --dataset events --accept-missing --yes'

/** Overwrites the first column, and leaves those that tell where the rows came from. */
function spoilValues(path) {
  const bytes = readFileSync(path)
  const [{ start, end }] = readFooter(bytes).groups[0].chunks
  writeFileSync(path, bytes.fill(0xff, start, end))
}

export const HARMS = { missing: (path) => rmSync(path), cut: (path) => truncateSync(path, 100), spoilt: spoilValues }

/** Loses a file in each way, and has its rows come back by a reload or a rewind. */
export async function expectMended(lake, good, folder) {
  const ids = ['a', 'b', 'c', 'd']
  for (const batch of [ids.slice(0, 2), ids.slice(2)]) {
    lake.send(batch.map((id) => ({ value: good(id), timestamp: at('10:00') })))
    await lake.catchUp()
  }
  const reload = () => lake.reload('09:00', '11:00')
  const rewind = () => lake.rewind('earliest').then(() => lake.catchUp())
  for (const [harm, readAgain] of [
    [HARMS.missing, reload],
    [HARMS.cut, rewind],
    [HARMS.spoilt, reload],
  ]) {
    const [[path, { rows }]] = (await lake.table()).files
    harm(`${folder}/${path}`)
    expect(await lake.audit({ acceptMissing: true })).toMatchObject({ ok: false, remedies: [REMEDY] })
    expect(await lake.audit(ACCEPT)).toMatchObject({ ok: true, rows: 4 - rows })
    await readAgain()
    await lake.expectCounts({ rows: 4 })
  }
  expect((await lake.rows()).map(({ id }) => id).sort()).toEqual(ids)
}
