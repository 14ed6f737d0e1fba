import { expect } from 'vitest'
import { compactTable } from '../../../src/tasks/compact/compact.ts'
import { runPython } from '../../support/python.ts'

export const compact = (table, options = {}) => compactTable(table, { compression: 'snappy', ...options })

/** Lands each list of messages in a commit of its own. */
export async function landEach(lake, batches) {
  for (const batch of batches) {
    lake.send(batch)
    await lake.catchUp()
  }
  return lake.table()
}

/** Compacts the tables, and has other readers confirm that no row has changed. Returns the results. */
export async function compactExactly(tables, { filter = 'true', ...options } = {}) {
  const before = tables.map((table) => [table.store.url, table.version, filter])
  const results = []
  for (const table of tables) results.push(await compact(table, options))
  const script = 'from compacted import *\nprint(json.dumps([line for each in input for line in changes(*each)]))'
  expect(await runPython(script, before)).toEqual([])
  return results
}

export const rowGroups = (table) =>
  runPython('from compacted import *\nprint(json.dumps(row_groups(input)))', table.store.url)

export const wrongStatistics = (table) =>
  runPython('from compacted import *\nprint(json.dumps(wrong_statistics(input)))', table.store.url)

export const logStatistics = (table) => Array.from(table.files.values(), ({ stats }) => stats)
