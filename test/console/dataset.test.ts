import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { commitPath } from '../../src/table/delta/log-files.ts'
import { record } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'
import { ask, consoleFor, textOf } from './helpers.ts'

async function lakeOf(dataset = {}) {
  const lake = await createLake({ dataset })
  lake.send([lake.writer(record('Event', { who: 'string' }))({ who: '<b>ada' })])
  await lake.catchUp()
  return lake
}

it('shows partitions as text, and only to those who may see letters', async () => {
  const lake = await lakeOf({ partitionBy: [{ type: 'identity', source: 'who', name: 'person' }] })
  expect((await ask(`${await consoleFor(lake)}parts/table?name=events`)).body).toContain('person=&#60;b&#62;ada')
  lake.json.http = { host: '0.0.0.0' }
  const text = await textOf(`${await consoleFor(lake)}parts/table?name=events`)
  expect(text).toContain('listed only when http.token is set')
  expect(text).not.toContain('ada')
})

it('shows a current table’s own state, and what to do for stale keys', async () => {
  const lake = await createLake({ dataset: { current: { name: 'now', changes: 'upsert' } } })
  const value = lake.writer(record('Event', { who: 'string' }))({ who: 'ada' })
  lake.send([value, value.subarray(0, -1)].map((value) => ({ key: Buffer.from('a'), value })))
  await lake.catchUp()
  const text = await textOf(`${await consoleFor(lake)}parts/health`)
  expect(text).toMatch(
    /events stale .*Current table .* now stale .*Needs attention stale now 1 change is a dead letter/,
  )
  expect(text).toMatch(/sluice dlq summary --dataset events/)
})

it('leads from a home table to the tables of its records, which can be queried', async () => {
  const url = await consoleFor(await lakeOf({ name: 'all/{record}' }))
  const home = (await ask(`${url}dataset?name=all/_home-table`)).body
  expect(home).not.toContain('How to query')
  const [, href] = /href="\.\/(dataset\?name=all%2F\w*Event)"/.exec(home)
  expect(await textOf(url + href)).toMatch(/One record’s table of all\/_home-table.*delta_scan/)
  expect(await textOf(url + href.replace('dataset', 'parts/table'))).toMatch(/Rows landed.*who string.*Rows 1 /)
})

it('explains bad input, keeps to its --dataset, and says what is wrong with a table', async () => {
  const lake = await lakeOf()
  lake.json.datasets.push({ name: 'later', topics: ['later'] })
  const [url, narrow] = [await consoleFor(lake), await consoleFor(lake, { dataset: 'later' })]
  writeFileSync(join(lake.path(), commitPath(0)), 'torn')
  const cases = [
    [`${url}dataset?name=event`, 400, 'did you mean &#34;events&#34;?'],
    [`${url}dataset`, 400, 'has no table'],
    [`${url}dataset?name=events&engine=excel`, 400, 'engine: must be one of duckdb,'],
    [`${url}parts/table?name=events&commits=9999999`, 400, 'commits: must be one of 120, 1000'],
    [`${url}parts/current?name=events`, 400, 'keeps no current table'],
    [`${url}parts/table?name=later`, 200, 'created by its first commit'],
    [`${url}parts/table?name=events`, 500, 'log is damaged'],
    [`${url}parts/state?name=events`, 200, 'parked'],
    [`${narrow}parts/table?name=events`, 400, 'has no table'],
  ]
  for (const [page, status, words] of cases)
    expect(await ask(page), page).toMatchObject({ status, body: expect.stringContaining(words) })
})
