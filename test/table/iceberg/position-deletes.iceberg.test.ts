import { expect } from 'vitest'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { deletesContract, withDeletes } from '../deletes.ts'

const IDS = 'print(json.dumps([sorted(table.arrow(reader)["id"].to_pylist()) for reader in READERS]))'

async function newLake(dataset = {}) {
  const lake = withDeletes(await createIcebergLake({ dataset: { maintenance: false, ...dataset } }))
  async function ids() {
    const [first, ...others] = await lake.python(IDS)
    expect(others).toEqual([first, first])
    return first
  }
  return Object.assign(lake, { ids })
}

describeWithCatalog('position deletes', () => {
  deletesContract(newLake)
})
