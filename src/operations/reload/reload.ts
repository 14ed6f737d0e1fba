import { type Config, policyAttemptsOf } from '../../config/load.ts'
import { ConfigError, type ErrorCode, NeedsAttentionError, SluiceError } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import type { PartitionName } from '../../core/source.ts'
import { type Dataset, openLake } from '../../lake/lake.ts'
import type { Hold } from '../../sink/attempts.ts'
import { DiscardPolicy, SavePolicy } from '../../sink/built-in-policies.ts'
import { runToEnd } from '../../sink/finite-run.ts'
import { POSITION_LOST } from '../../sink/holds.ts'
import type { CommitReport, SinkOptions } from '../../sink/options.ts'
import type { Reload, RepeatCounts } from '../../sink/repeats.ts'
import { MemoryStore } from '../../store/memory.ts'
import { partitionKey, startAt } from '../../table/positions.ts'
import { finishMerges, type Unmerged } from '../../tasks/keep-current.ts'
import { replacerFor, whyRowsStay } from '../../tasks/reload/replacer.ts'
import { TaskWidener } from '../../tasks/widen/widener.ts'
import {
  type Applying,
  chooseDatasets,
  isChosen,
  type OffsetSpan,
  type PartitionFilter,
  type Scope,
  spanOf,
  withBroker,
} from '../scope.ts'
import { findStretches, type Stretch, type TimeRange } from './stretches.ts'

export interface ReloadOptions extends Scope, PartitionFilter, Applying, TimeRange {
  /** Also replaces a row whose event now fails, by what the failure policy makes of that. Otherwise the row is `kept`. */
  replaceAll?: boolean
  /** Rejects with its reason, once what is open has been committed. */
  signal?: AbortSignal
  onProgress?(progress: { dataset: string; events: number }): void
}

export interface ReloadReport {
  applied: boolean
  datasets: DatasetReload[]
  /** The current tables that have yet to take in what was reloaded. */
  unmerged?: Unmerged[]
}

/** `rows`, `letters`, `discarded` and `skipped` are what the range's events have become. */
export interface DatasetReload
  extends RepeatCounts,
    Pick<CommitReport, 'rows' | 'letters' | 'discarded' | 'skipped' | 'causes'> {
  dataset: string
  /** What is read again. Those of its events whose timestamps lie outside the range stay as they are. */
  partitions: (PartitionName & OffsetSpan & { epoch: number })[]
}

const COUNTS = ['rows', 'letters', 'discarded', 'skipped'] as const
const REPEAT_COUNTS = ['replacedRows', 'replacedLetters', 'kept', 'erased', 'expired'] as const

/**
 * Reads the events of a range of time again under today's config, and replaces their rows and letters. Safe beside a
 * running daemon. It is no stored task: after a kill each event has its old outcome or its new, and it can be run again.
 */
export async function reload(config: Config, options: ReloadOptions): Promise<ReloadReport> {
  const { from, to, apply = false } = options
  if (!(Number.isFinite(from) && Number.isFinite(to) && from < to)) throw new ConfigError('--from: must be before --to')
  if (options.dataset === undefined && config.datasets.length > 1)
    throw new ConfigError(
      `--dataset: say which dataset to reload: ${config.datasets.map(({ name }) => name).join(', ')}`,
    )
  const lake = await openLake(config, { log: options.log, dryRun: !apply })
  return withBroker(lake, options, async (broker) => {
    // All are planned first, so that a refusal for one table changes none.
    const plans: { dataset: Dataset; stretches: Stretch[] }[] = []
    for (const { dataset, sources } of await chooseDatasets(lake, options, broker)) {
      const table = await dataset.open()
      table.assertWritable()
      const refusal = whyRowsStay(dataset, table)
      if (refusal) throw new ConfigError(`${dataset.config.name} cannot be reloaded: ${refusal}`)
      const chosen = sources.filter((source) => isChosen(options, source))
      plans.push({ dataset, stretches: await findStretches(dataset, table, chosen, options) })
    }
    const datasets: DatasetReload[] = []
    for (const { dataset, stretches } of plans) datasets.push(await reloadDataset(dataset, stretches, options))
    const reloaded = apply ? plans.map(({ dataset }) => dataset) : []
    return { applied: apply, datasets, ...(await finishMerges(reloaded, options.signal)) }
  })
}

async function reloadDataset(dataset: Dataset, stretches: Stretch[], options: ReloadOptions): Promise<DatasetReload> {
  const { from, to, apply, signal = new AbortController().signal } = options
  const result: DatasetReload = {
    dataset: dataset.name,
    partitions: stretches.map(({ source: { topic, partition }, epoch, start, end }) => ({
      topic,
      partition,
      epoch,
      ...(spanOf(start, end) as OffsetSpan),
    })),
    ...{ rows: 0, letters: 0, discarded: 0, skipped: 0, causes: {} },
    ...{ replacedRows: 0, replacedLetters: 0, kept: 0, erased: 0, expired: 0 },
  }
  if (stretches.length === 0) return result

  function committed(report: CommitReport) {
    for (const count of COUNTS) result[count] += report[count]
    for (const count of REPEAT_COUNTS) result[count] += report.repeats?.[count] ?? 0
    for (const [cause, letters] of Object.entries(report.causes))
      result.causes[cause] = (result.causes[cause] ?? 0) + letters
    options.onProgress?.({
      dataset: dataset.name,
      events: result.rows + result.letters + result.discarded + result.skipped,
    })
  }

  const loaded = await dataset.sinkOptions()
  const widener = new TaskWidener(dataset)
  const { failurePolicy } = dataset.config
  const sink: SinkOptions = {
    ...loaded,
    rows: apply ? { ...loaded.rows, widener } : { ...loaded.rows, widener: widener.preview(), compression: 'none' },
    // A plugin may act on what it is given, and `retry` would wait.
    ...(!apply && {
      policy: (context) => (failurePolicy.type === 'discard' ? new DiscardPolicy() : new SavePolicy(context)),
    }),
    // Its failures must not hold up the daemon's partitions, nor be held up by theirs.
    state: new MemoryStore(),
    log: forCommand(loaded.log),
    replacer: replacerFor(dataset, apply ? 'reload' : 'preview', options.replaceAll),
    committed,
  }
  const policyAttempts = policyAttemptsOf(dataset.config)
  try {
    for (const round of roundsOf(stretches)) {
      const positions = round.map(
        ({ source, epoch, start }) => [partitionKey(source), { ...startAt(source, start), epoch }] as const,
      )
      const reload: Reload = { stretches: new Map(positions), from, to, isPreview: !apply }
      const ends = new Map(round.map(({ source, end }) => [source, end]))
      const run = {
        rounds: [[...ends.keys()]],
        until: (source: Stretch['source']) => ends.get(source) ?? 0,
        policyAttempts,
        signal,
      }
      const [parked] = await runToEnd({ ...sink, reload }, run)
      if (parked) throw stoppedBy(parked.hold, apply)
      signal.throwIfAborted()
    }
  } finally {
    await widener.stop()
  }
  return result
}

/** A writer has one cursor for each partition, so a partition's stretches go into one round after another. */
function roundsOf(stretches: Stretch[]): Stretch[][] {
  const rounds: Stretch[][] = []
  let round = 0
  for (const [index, stretch] of stretches.entries()) {
    round = stretch.source === stretches[index - 1]?.source ? round + 1 : 0
    rounds[round] ??= []
    rounds[round].push(stretch)
  }
  return rounds
}

/** Keeps the warnings. The sink's errors say how to free a daemon's work, and the command has an error of its own. */
function forCommand(log: Log): Log {
  return {
    debug: (fields, message) => log.debug(fields, message),
    info: (fields, message) => log.debug(fields, message),
    warn: (fields, message) => log.warn(fields, message),
    error: (fields, message) => log.debug(fields, message),
    child: (fields) => forCommand(log.child(fields)),
  }
}

const OUTAGES: string[] = ['STORE_FAILED', 'SOURCE_FAILED', 'SCHEMA_UNAVAILABLE', 'INTERNAL'] satisfies ErrorCode[]

function stoppedBy({ code, error, remedy }: Hold, isApplied = false): SluiceError {
  const state = isApplied
    ? 'Each event has its old outcome or its new one, and the same command reloads them all'
    : 'Nothing has changed'
  const message = `the reload has stopped: ${error}\n${state}`
  if (OUTAGES.includes(code)) return new SluiceError(code as ErrorCode, message)
  // That remedy would move the daemon's position.
  return new NeedsAttentionError(message, { remedy: code === POSITION_LOST ? undefined : remedy })
}
