import type { StoredObject } from '../../store/store.ts'
import type { Table } from '../../table/table.ts'
import { TaskQueue } from '../queue.ts'
import { parseTaskPath, taskPath } from '../task.ts'
import type { Window } from './data-files.ts'

/** A command that waits for a task has yet to read how it ended. */
const LEAST_AGE = 3_600_000

/** The files of the tasks that have ended, and that nothing has touched within retention. */
export function endedTaskFiles(table: Table, listing: StoredObject[], { now, cutoff }: Window): StoredObject[] {
  const kept = new Set<string>()
  const files = listing.flatMap((file) => {
    const name = parseTaskPath(file.path)
    if (!name) return []
    const task = taskPath(name)
    const isPending = typeof name.key === 'number' && !new TaskQueue(table, name.kind).hasEnded(name.key)
    if (isPending || file.modifiedAt > Math.min(cutoff, now - LEAST_AGE)) kept.add(task)
    return { file, task }
  })
  return files.filter(({ task }) => !kept.has(task)).map(({ file }) => file)
}
