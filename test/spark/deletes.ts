import { expect } from 'vitest'
import { audit, vacuum } from '../../src/index.ts'
import { deleteRows, pathsOf, range, without } from '../table/deletes.ts'
import { compact } from '../tasks/compact/helpers.ts'

const ROWS = 200_000

/**
 * Sluice and Spark take turns at deleting rows of the same files by position, and both must see the same rows after each.
 * @param spark `run` takes a statement about `$table`; `maintain` keeps the deletes, and `applyDeletes` rewrites the files
 */
export async function deleteInTurns(lake, spark) {
  const before = (await lake.table()).files.size
  const table = await lake.land(ROWS, 10)
  const [large, small] = pathsOf(table).slice(before)
  let ids = range(0, before + ROWS + 10)
  async function expectGone(...gone) {
    ids = without(ids, ...gone)
    const [{ seen }] = await spark.run('select to_json(sort_array(collect_list(id))) as seen from $table')
    expect(JSON.parse(seen)).toEqual(ids)
    const [{ rows, problems }] = (await audit(lake.config())).datasets
    expect([rows, problems]).toEqual([ids.length, []])
    await table.refresh()
  }

  const scattered = range(0, ROWS).filter((position) => position % 7 > 0 && position < 160_000)
  await deleteRows(table, { [large]: scattered, [small]: [0] })
  await expectGone(
    scattered.map((position) => before + position),
    before + ROWS,
  )

  await spark.run('delete from $table where id % 5 = 3')
  const bySpark = ids.filter((id) => id % 5 === 3)
  await expectGone(bySpark)
  expect(pathsOf(table).slice(before)).toEqual(expect.arrayContaining([large, small]))
  expect((await audit(lake.config())).datasets[0].deletions).toMatchObject([{ rows: bySpark.length, isNamed: true }])

  for (const position of range(170_000, 170_012)) await deleteRows(table, { [large]: [position] })
  await spark.maintain()
  await vacuum(lake.config(), { apply: true, retention: 0, force: true })
  await expectGone(range(before + 170_000, before + 170_012))

  const beforeLast = () => spark.run('delete from $table where id = 199000')
  expect(await compact(table, { beforeLast })).toMatchObject({ outcome: 'landed', leftAlone: [] })
  expect([...table.files.values()]).toMatchObject([{ deletedRows: 1 }])
  await expectGone(199_000)

  await spark.applyDeletes()
  await expectGone()
  expect([...table.files.values()].map(({ deletedRows }) => deletedRows)).toEqual([undefined])
}
