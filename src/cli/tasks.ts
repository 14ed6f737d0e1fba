import { loadConfig } from '../config/load.ts'
import { explain } from '../core/errors.ts'
import type { TableFailure } from '../operations/maintenance/each-table.ts'
import { cancelTask, listTasks } from '../operations/maintenance/manage.ts'
import type { TaskStatus } from '../tasks/list.ts'
import type { GlobalOptions } from './program.ts'
import { reportTableFailures } from './table-failures.ts'
import { alignColumns, printResult } from './wording.ts'

type Options = GlobalOptions & { json?: boolean }

export async function tasksList({ config: file, dataset, all, json }: Options & { all?: boolean }): Promise<void> {
  const config = await loadConfig(file)
  const failures: TableFailure[] = []
  const onFailure = (failure: TableFailure) => failures.push(failure)
  const tasks = await listTasks(config, { dataset, ended: all ? Infinity : undefined, onFailure })
  printResult(tasks, false, () => {
    if (json) return tasks.map((task) => JSON.stringify(task))
    if (tasks.length === 0) return failures.length > 0 ? [] : [`No tasks in ${config.store.url}`]
    const rows = tasks.map((task) => [task.id, task.state, task.node ?? '', `${task.attempts.length}`, detailOf(task)])
    return alignColumns([['ID', 'STATE', 'NODE', 'FAILED ATTEMPTS', 'DETAIL'], ...rows])
  })
  reportTableFailures('list the tasks of', failures)
}

export async function tasksCancel(id: string, { config, dataset, yes, json }: Options & { yes?: boolean }) {
  const result = await cancelTask(await loadConfig(config), id, { dataset, apply: yes })
  printResult(result, json, ({ applied, task }) => {
    const effect = task.recurring ? 'The runs after it go ahead.' : 'What it has committed stays.'
    if (applied || task.state === 'cancelled') return [`${task.id} is cancelled. ${effect}`]
    const where = task.state === 'running' ? ` on ${task.node}` : ''
    return [
      `${task.id} is ${task.state}${where}.`,
      'This was a preview, and nothing has changed. To cancel it, add --yes.',
    ]
  })
}

function detailOf(task: TaskStatus) {
  const { state, submittedAt, submittedBy, startedAt, progress, retryAt, endedAt, code = '', remedy } = task
  const error = task.error && explain({ code, reason: task.error, remedy })
  if (state === 'pending') return submittedAt ? `submitted at ${submittedAt} by ${submittedBy}` : ''
  if (state === 'running') return `since ${startedAt}, ${progress} done`
  if (state === 'retrying') return `next at ${retryAt}: ${error}`
  return [endedAt && `at ${endedAt}`, error].filter(Boolean).join(': ')
}
