import type { Config, DatasetConfig } from '../config/load.ts'
import { aborted, within } from '../core/concurrency.ts'
import { messageOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Source } from '../core/source.ts'
import { kafkaSource } from '../lake/kafka.ts'
import { type Dataset, type Lake, openLake } from '../lake/lake.ts'
import { likelyRenames } from '../lake/renames.ts'
import { selectDatasets } from '../lake/tables.ts'
import type { SinkOptions } from '../sink/options.ts'
import { CatchUp } from './catch-up.ts'
import type { Observer } from './monitor/state.ts'
import { type Shares, Sinks } from './sinks.ts'
import { TaskService } from './task-service.ts'

/** What a run is to land. */
export interface Scope {
  /** Only this dataset. */
  dataset?: string
  /** Stops at the log ends seen at start. */
  untilCaughtUp?: boolean
  /** Stops each partition at its first event of this time or later. Milliseconds since 1970. */
  until?: number
}

export interface MemberOptions extends Scope {
  log: Log
  /** Asks for a clean stop: what is open is committed first. */
  signal: AbortSignal
  /** In place of the config's Kafka. */
  source?: Source
  observer?: Observer
  /** For a member that is one `of` a process's workers. */
  seat?: { number: number; of: number; formerId: string | undefined; joined(memberId: string | undefined): void }
}

/** One member of the group, on this thread, until it is stopped or, if asked, caught up. */
export async function runMember(config: Config, options: MemberOptions): Promise<void> {
  const { log, observer, seat } = options
  const selected = selectDatasets(config, options.dataset)
  const lake = await openLake(config, { log, threads: seat?.of })
  const capacity = await lake.capacity()
  const entries = new Map<DatasetConfig, (dataset: Dataset) => SinkOptions>()
  for (const entry of selected) entries.set(entry, await lake.load(entry))
  const source: Source = options.source ?? (await kafkaSource(lake, selected, capacity))
  // One worker is enough to follow the partitions that the process does not read.
  const followed = (seat?.number ?? 1) === 1 ? selected : undefined
  const watch = observer && new (await import('./monitor/watch.ts')).MemberWatch(source, capacity, followed)

  const ending = new AbortController()
  const ends = options.untilCaughtUp || options.until !== undefined
  const catchUp = ends ? new CatchUp(log, ending.signal, options) : undefined
  const merges = selected.some(({ current }) => current)
    ? await (await import('./merge-service.ts')).MergeService.open(lake, selected, source, {
        observer,
        compacts: !ends,
      })
    : undefined
  const sinks = new Sinks(lake, entries, source, catchUp, {
    committed(table, commit) {
      observer?.committed(table, commit)
      merges?.committed(table)
    },
    rolledBack: (table, code) => observer?.rolledBack(table, code),
  })
  if (watch) observer.started(async () => ({ ...(await watch.look(sinks)), currents: merges?.states }))
  // A run with an end would leave tasks half done.
  const tasks = ends ? undefined : new TaskService(lake, selected, source)
  let assigned: Shares = new Map()
  async function work() {
    await catchUp?.findEnds(source)
    if (followed) await warnOfRenames(lake, followed)
    if (ending.signal.aborted) return
    await source.start((partitions) => {
      log.info({ partitions: partitions.length }, 'assigned')
      seat?.joined(source.membership?.self)
      const shares = sinks.share(partitions)
      assigned = watch?.partitions(shares) ?? shares
      sinks.assign(catchUp?.bound(assigned) ?? assigned)
      merges?.assign(sinks.datasetsIn(shares))
      catchUp?.recheck()
    }, seat?.formerId)
    await (catchUp ? catchUp.reached(sinks, () => assigned, merges) : aborted(ending.signal))
  }

  log.info({ datasets: selected.map(({ name }) => name), store: lake.store.url }, 'starting')
  try {
    await Promise.race([work(), sinks.failure, source.failure ?? sinks.failure, aborted(options.signal)])
  } finally {
    ending.abort()
    // The group is left last, so that the next owners find the final commit.
    const tasksStopped = tasks?.stop()
    const mergesEnd = lake.clock.now() + Math.min(LAST_MERGE, config.shutdownTimeout / 4)
    await sinks.close().finally(async () => {
      await Promise.all([tasksStopped, merges?.stop(mergesEnd - lake.clock.now())])
      await source.stop()
    })
  }
}

/** How long a stop may be drawn out for merging the last commits. The next start merges what is left. */
const LAST_MERGE = 5000
const RENAMES_WAIT = 5000

/** Comes before the first commit makes the new table. A failing store is for the sinks to report. */
async function warnOfRenames(lake: Lake, entries: DatasetConfig[]): Promise<void> {
  const warned = likelyRenames(lake, entries).then(
    (renames) => {
      for (const { dataset, note } of renames) lake.log.warn({ dataset }, note)
    },
    (error) => lake.log.debug({ reason: messageOf(error) }, 'could not look for renamed datasets'),
  )
  await within(RENAMES_WAIT, warned, () => {})
}
