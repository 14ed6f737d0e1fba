import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { onTestFinished } from 'vitest'
import { systemClock } from '../../src/core/clock.ts'
import { field, structOf } from '../../src/engine/types.ts'
import { decodeCommit, encodeCommit } from '../../src/table/delta/actions.ts'
import { openCheckpoint } from '../../src/table/delta/checkpoint-reader.ts'
import { checkpointPath, commitPath } from '../../src/table/delta/log-files.ts'
import { Table } from '../../src/table/table.ts'

export const schema = structOf([field('id', 'long')])

export const open = (store, options = {}) =>
  Table.open(store, { clock: systemClock, log: pino({ level: 'silent' }), ...options })

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-table-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

/** The log entry of an empty data file; nothing is written. */
export const dataFile = (table, partitionValues = {}) => ({
  ...table.newDataFile(partitionValues),
  size: 0,
  partitionValues,
  stats: { rows: 1, columns: [] },
})

/** Adds a file and counts the mark `n` up. */
export function append(table, change = {}) {
  const expect = table.mark('n')
  return table.commit({
    schema,
    add: [dataFile(table)],
    marks: [{ key: 'n', expect, next: (expect ?? 0) + 1 }],
    ...change,
  })
}

/** The removals that the log remembers, by path. */
export async function removalsOf(table) {
  const removals = []
  for await (const some of table.format.removedFiles()) removals.push(...some)
  return removals.sort((a, b) => a.path.localeCompare(b.path))
}

export async function checkpointActions(store, version) {
  const actions = []
  const file = await openCheckpoint(store, checkpointPath(version))
  for await (const some of file.read(['protocol', 'metaData', 'txn', 'add', 'remove'])) actions.push(...some)
  return actions
}

export async function appendMany(table, count) {
  for (let done = 0; done < count; done++) await append(table)
}

/** Writes a commit as another engine would, over whatever holds that version. */
export const putCommit = (store, version, actions) =>
  store.put(commitPath(version), [
    encodeCommit([{ commitInfo: { operation: 'WRITE', engineInfo: 'Spark' } }, ...actions]),
  ])

export const commitActions = async (store, version) => decodeCommit(await store.get(commitPath(version)))

/** Has another engine change the table's protocol or properties. */
export async function alter(table, { protocol = undefined, properties = {} }) {
  const { id, schema, partitionColumns, createdAt: createdTime } = table.format.snapshot
  const configuration = { ...table.properties, ...properties }
  const format = { provider: 'parquet', options: {} }
  const metaData = { id, format, schemaString: JSON.stringify(schema), partitionColumns, configuration, createdTime }
  await putCommit(table.store, table.version + 1, [{ metaData }, ...(protocol ? [{ protocol }] : [])])
}

/** Makes the commits look as they did before they counted their actions and marks, and left copies. */
export async function asEarlyCommits({ store, state, version: latest }) {
  for (let version = 0; version <= latest; version++) {
    const [{ commitInfo }, ...rest] = await commitActions(store, version)
    const txns = rest.filter(({ txn }) => txn && txn.appId !== 'sluice/mark-count')
    const actions = [
      { commitInfo: { ...commitInfo, sluice: undefined } },
      ...rest.filter(({ txn, add }) => !txn && !add),
      ...txns,
      ...rest.filter(({ add }) => add),
    ]
    await store.put(commitPath(version), [encodeCommit(actions)])
  }
  for (const { path } of await state.list('commits')) await state.delete(path)
}
