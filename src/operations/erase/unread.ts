import { mapLimited } from '../../core/concurrency.ts'
import { SluiceError, when } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { Dataset, Lake } from '../../lake/lake.ts'
import { TaskBoard } from '../../tasks/board.ts'
import { type Applying, type Broker, PARALLEL_PARTITIONS, type Scope, withBroker } from '../scope.ts'
import { Standing } from '../status/standing.ts'
import { waitThrough } from '../wait.ts'

/** For the commit of a batch that has reached its `maxAge`. */
const COMMIT_GRACE = 15_000

/**
 * How many offsets each dataset has yet to read, or why that is not known. Before an erase, a running daemon gets the
 * time to land its open batch. Nothing here stops the erase, which must also work without Kafka.
 */
export async function countUnread(
  lake: Lake,
  datasets: Dataset[],
  options: Scope & Applying & { signal?: AbortSignal },
): Promise<number[] | { problem: string }> {
  const { config, clock, store } = lake
  const { dataset, log, apply, signal } = options
  if (!options.broker && !config.kafka) return datasets.map(() => 0)
  async function count(broker: Broker): Promise<number[]> {
    const all = await broker.partitions()
    return mapLimited(datasets, 1, async (dataset) => {
      const standing = await Standing.of(dataset, await dataset.open())
      const sources = all.filter(({ topic }) => dataset.reads(topic))
      const logs = await mapLimited(sources, PARALLEL_PARTITIONS, (source) => standing.logOf(source))
      return sumOf(logs, ({ start, next, end }) => Math.max(end - Math.max(start, next), 0))
    })
  }
  return withBroker(lake, options, async (broker) => {
    const unread = await count(broker)
    if (!apply || !unread.some(Boolean) || !(await new TaskBoard(store).hasServer())) return unread
    const timeout = Math.max(...datasets.map((each) => each.config.batch.maxAge)) + COMMIT_GRACE
    log?.info({ events: sumOf(unread, Number) }, 'waiting for the daemon to land the events so far')
    const hasLanded = await waitThrough(config, { dataset, log, broker, signal, timeout, through: clock.now() }).catch(
      when(SluiceError, () => false),
    )
    return hasLanded ? datasets.map(() => 0) : count(broker)
  }).catch(when(SluiceError, ({ reason }) => ({ problem: reason })))
}
