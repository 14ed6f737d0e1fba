import type { Config } from '../config/load.ts'
import { mapLimited } from '../core/concurrency.ts'
import { messageOf } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import { openLake } from '../lake/lake.ts'
import { SOURCE_MARK } from '../table/marks.ts'
import type { Table } from '../table/table.ts'
import type { TaskStatus } from '../tasks/list.ts'
import type { Scope } from './scope.ts'
import { type DatasetStatus, type StatusReport, status } from './status/status.ts'
import { listTasks, type TableFailure } from './tasks.ts'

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
  const [report, tasks, datasets] = await Promise.all([
    status(config, { ...scope, signal }),
    listTasks(config, { ...scope, ended: 1, onFailure }),
    openLake(config).then((lake) => lake.datasets()),
  ])

  async function rateOf({ dataset, version, state, hold, problem }: DatasetStatus) {
    if (report.kafkaError) return null
    if (state === 'stalled' || hold) return 0
    if (problem) return null
    const found = datasets.find(({ name }) => name === dataset)
    if (!found) return null
    return landingRate(found, version, Date.now(), found.config.batch.maxAge).catch(() => null)
  }
  const rates = await mapLimited(report.datasets, TABLES_AT_ONCE, rateOf)
  return { ...report, rates, tasks, taskErrors, asksKafka: !!(config.kafka || scope.broker) }
}

const WINDOW = 10 * 60_000
const MOST_COMMITS = 32
/** What a commit may take, beyond its batch's age. */
const COMMIT_TIME = 5000

const isEventTally = (key: string) => key.startsWith(SOURCE_MARK) && key.endsWith('/events')

/**
 * Events per second, from the tallies in a table's latest commits, so that it counts every daemon and needs none.
 * Null while there are too few recent commits to tell, and 0 once the next one is overdue.
 *
 * @param maxAge the longest that a batch stays open
 */
export async function landingRate(
  table: Pick<Table, 'history'>,
  version: number,
  now: number,
  maxAge = WINDOW,
): Promise<number | null> {
  const series = new Map<string, { time: number; events: number }[]>()
  let newest = -Infinity
  const latest = table.history({ since: version - MOST_COMMITS + 1, until: version, newestFirst: true })
  for await (const { time = 0, marks } of latest) {
    if (time < now - WINDOW) break
    for (const [key, events] of marks) {
      if (!isEventTally(key)) continue
      newest = Math.max(newest, time)
      series.set(key, [{ time, events }, ...(series.get(key) ?? [])])
    }
  }
  if (now - newest > maxAge + COMMIT_TIME) return 0
  const rates = [...series.values()].flatMap((points) => {
    const [first, last] = [points[0], points[points.length - 1]]
    if (last.time <= first.time) return []
    // The next batch is presumably filling, but a silence longer than the usual gap counts against the rate.
    const gap = (last.time - first.time) / (points.length - 1)
    if (now - last.time > 3 * gap + COMMIT_TIME) return 0
    return (1000 * (last.events - first.events)) / (Math.max(last.time, now - gap) - first.time)
  })
  return rates.length === 0 && series.size > 0 ? null : sumOf(rates, (rate) => rate)
}
