import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { systemClock } from '../../dist/core/clock.js'
import { silentLog as log } from '../../dist/core/log.js'
import { LocalStore } from '../../dist/store/local.js'
import { planCommit } from '../../dist/table/change.js'
import { decodeCommit, encodeCommit } from '../../dist/table/delta/actions.js'
import { Checkpointer, checkpointInterval } from '../../dist/table/delta/checkpointer.js'
import { commitPath } from '../../dist/table/delta/log-files.js'
import { LogReader } from '../../dist/table/delta/log-reader.js'
import { actionsOf } from '../../dist/table/delta/log-writer.js'
import { Table } from '../../dist/table/table.js'

export function marksAt(path, last) {
  const marks = new Set()
  for (let version = 0; version <= last; version++) {
    for (const { txn } of decodeCommit(readFileSync(join(path, commitPath(version))))) if (txn) marks.add(txn.appId)
  }
  return marks.size
}

/**
 * Lengthens a table's log with commits that each replace its oldest file. It ends at its worst: no removed file has
 * expired, no entry has been cleaned up, and the next commit would write a checkpoint. Only the log is written.
 */
export async function lengthenLog(path, commits) {
  const store = new LocalStore(path)
  const table = await Table.open(store, { clock: systemClock, log })
  const reader = new LogReader(store, { log, state: () => table.state })
  await reader.refresh()
  const { snapshot } = reader
  const oldest = snapshot.files.entries()
  let isCheckpointed = false
  while (snapshot.version < commits) {
    if (!isCheckpointed && commits - snapshot.version < checkpointInterval(snapshot)) {
      const checkpointer = new Checkpointer(store, reader, { clock: systemClock, log })
      snapshot.needsCheckpoint = true
      await checkpointer.writeIfDue()
      await checkpointer.writing
      isCheckpointed = true
    }
    const [removed, { size, stats }] = oldest.next().value
    const add = [{ ...table.newDataFile({}), partitionValues: {}, size, stats }]
    const commit = planCommit(snapshot, { add, remove: [removed], marks: [] }, table.id, Date.now())
    const bytes = encodeCommit(actionsOf(commit, snapshot))
    await reader.accept(bytes)
    writeFileSync(join(path, commitPath(snapshot.version)), bytes)
  }
}
