import { expect } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { deletesContract, withDeletes } from '../deletes.ts'

const IDS = `from readers import *
print(json.dumps([sorted(read(input, reader, columns=["id"])["id"].to_pylist()) for reader in ["delta-rs", "duckdb"]]))`

async function newLake() {
  const lake = withDeletes(await createLake({ dataset: { maintenance: false } }))
  async function ids() {
    const [first, second] = await runPython(IDS, lake.path())
    expect(first).toEqual(second)
    return first
  }
  return Object.assign(lake, { ids })
}

describeWithPython('deletion vectors', () => {
  deletesContract(newLake)
})
