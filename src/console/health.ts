import type { Config } from '../config/load.ts'
import { mapLimited } from '../core/concurrency.ts'
import { messageOf } from '../core/errors.ts'
import type { Scope } from '../lake/targets.ts'
import { letterTables } from '../operations/letters/query.ts'
import type { TableFailure } from '../operations/maintenance/each-table.ts'
import { listTasks } from '../operations/maintenance/manage.ts'
import type { DatasetStatus } from '../operations/status/dataset-status.ts'
import { type StatusReport, status } from '../operations/status/status.ts'
import { openStore } from '../store/open.ts'
import type { TaskStatus } from '../tasks/list.ts'
import { landingRate } from './rate.ts'

export interface Health extends StatusReport {
  /** Events per second, in the order of `datasets`. */
  rates: (number | null)[]
  tasks: TaskStatus[]
  /** Why some tasks are not listed. */
  taskErrors: string[]
  /** Without Kafka, a dataset that falls behind cannot be told from an idle one. */
  asksKafka: boolean
}

const TABLES_AT_ONCE = 8

/** What cannot be read of one dataset costs nothing of the others. */
export async function readHealth(config: Config, scope: Scope, signal: AbortSignal): Promise<Health> {
  const taskErrors: string[] = []
  const onFailure = ({ table, error }: TableFailure) => void taskErrors.push(`${table}: ${messageOf(error)}`)
  const [report, tasks, tables, store] = await Promise.all([
    status(config, { ...scope, signal }),
    listTasks(config, { ...scope, ended: 1, onFailure }),
    letterTables(config),
    openStore(config.store.url, config.store),
  ])

  async function rateOf({ dataset, version, state, hold, problem }: DatasetStatus) {
    if (report.kafkaError) return null
    if (state === 'stalled' || hold) return 0
    if (problem) return null
    const maxAge = tables.find(({ name }) => name === dataset)?.dataset.batch.maxAge
    return landingRate(store.child(dataset), version, Date.now(), maxAge).catch(() => null)
  }
  const rates = await mapLimited(report.datasets, TABLES_AT_ONCE, rateOf)
  return { ...report, rates, tasks, taskErrors, asksKafka: !!(config.kafka || scope.broker) }
}
