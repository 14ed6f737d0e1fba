import { expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'
import { Places } from '../../src/lake/places.ts'
import { listTables, selectDatasets } from '../../src/lake/tables.ts'
import { openStore } from '../../src/store/open.ts'
import { folderWith } from '../support/folder-with.ts'

const config = parseConfig(
  {
    store: { url: '.' },
    datasets: [
      { name: 'orders', topics: ['orders'] },
      { name: 'by-{topic}', topics: ['a', 'b'] },
      { name: 'raw/{topic}', topicPattern: 'log.*', exclude: 'log.debug' },
      { name: '{record}', topics: ['mixed'] },
    ],
  },
  '/',
)
const STORED = ['orders', 'raw/log.web', 'raw/log.debug', 'raw/other', '_home-table', 'Refund']

async function tables(only) {
  const store = await openStore(folderWith(Object.fromEntries(STORED.map((name) => [`${name}/_delta_log/0.json`, '']))))
  return (await listTables(config, new Places(config, store), only)).map(({ name, isHome }) =>
    isHome ? name : `${name} (rows)`,
  )
}

it('lists named tables, and the stored ones that routing made', async () => {
  expect(await tables()).toEqual(['orders', 'by-a', 'by-b', 'raw/log.web', '_home-table', 'Refund (rows)'])
})

it("narrows to a dataset's or a table's name", async () => {
  expect(await tables('by-{topic}')).toEqual(['by-a', 'by-b'])
  expect(await tables('raw/log.web')).toEqual(['raw/log.web'])
  expect(selectDatasets(config, 'orders')).toEqual([config.datasets[0]])
  await expect(tables('order')).rejects.toThrow('did you mean "orders"?')
  expect(() => selectDatasets(config, 'order')).toThrow('did you mean "orders"?')
})
