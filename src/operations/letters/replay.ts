import { createHash } from 'node:crypto'
import { type Config, readTextFile } from '../../config/load.ts'
import { suggest } from '../../config/problems.ts'
import { ConfigError } from '../../core/errors.ts'
import { silentLog } from '../../core/log.ts'
import { loadShared, type Shared } from '../../lake/dataset.ts'
import { importDefault } from '../../lake/plugins.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { largestFirst } from '../../letters/cause-groups.ts'
import type { LetterFilter } from '../../letters/filter.ts'
import { readLetterRuns } from '../../letters/read.ts'
import { noteIn } from '../../letters/unreadable.ts'
import { dryStore } from '../../store/store.ts'
import { commandContext, submitterFor, type TaskContext } from '../../tasks/context.ts'
import { BUILT_IN_TRANSFORMS, type BuiltInTransform, type Mending } from '../../tasks/replay/built-in-transforms.ts'
import { previewTable, replayTable } from '../../tasks/replay/replay.ts'
import { canBeStored, storedReplay } from '../../tasks/replay/replay-work.ts'
import type { ReplayCounts, ReplayReport } from '../../tasks/replay/replayer.ts'
import { loadWriterSchema, sinkForLetters } from '../../tasks/replay/sink.ts'
import type { LetterTransform } from '../../tasks/replay/transform.ts'
import { LeftOut } from './left-out.ts'
import { type LetterQuery, letterTables, openLetters } from './query.ts'
import { resolveQuery } from './resolve-query.ts'
import type { ResolvedQuery } from './runs.ts'
import { describeGroup, type SummaryGroup } from './summary.ts'

type Progress = Pick<ReplayReport, 'matched'>

/** What to replay in one table. */
export interface ReplayParameters {
  filter?: LetterFilter
  /** An `.avsc` file to read every value with, in place of the schema that it names. */
  writerSchema?: string
  /** A function, the path of a module whose default export is one, or a built-in's name such as `builtin:trim`. */
  transform?: string | LetterTransform
  /** Reads the values as Avro, without the dataset's parser plugin. */
  bypassParser?: boolean
}

export interface ReplayQuery extends LetterQuery, Omit<ReplayParameters, 'filter'> {
  /** Without it, nothing is written and the result is a preview. */
  apply?: boolean
  /** Gets the number of letters tried so far. */
  onProgress?(letters: number): void
}

export interface ReplayResult extends ReplayCounts {
  applied: boolean
  /** Why letters failed this time, the largest group first. */
  failures: SummaryGroup[]
}

/**
 * Tries the matching letters again. Those that now parse become rows, exactly once, at their original positions.
 * Each table's replay is a durable task, unless it has a transform or looks for a key or a text. It goes on past what
 * cannot be read, and then rejects unless `onUnreadable` has heard of that.
 */
export async function replayLetters(config: Config, written: ReplayQuery = {}): Promise<ReplayResult> {
  const leftOut = new LeftOut(written)
  const query = await resolveQuery(config, { ...written, onUnreadable: leftOut.onUnreadable })
  const { apply = false, signal, onProgress } = query
  await leftOut.checkFilter(config, query)
  const shared = await loadShared(config, query.log ?? silentLog)
  const tables = await letterTables(config, query.dataset)
  // Tables commit one by one, so what a later one would refuse or throw must come now. Nor is a refused task stored.
  const mayThrow = ({ dataset }: ConfiguredTable, index: number) =>
    (query.transform && index > 0) || (query.writerSchema && !query.bypassParser && dataset.parser.type === 'plugin')
  for (const table of apply ? tables.filter(mayThrow) : [])
    await leftOut.unless(table, () => previewIn(shared, table, query, { signal }))
  const replay = !apply ? previewIn : canBeStored(query) ? asTasks(await commandContext(config, query)) : replayIn
  const reports: [ConfiguredTable, ReplayReport][] = []
  let tried = 0
  for (const table of tables) {
    const steps = { signal, onProgress: ({ matched }: Progress) => onProgress?.(tried + matched) }
    const report = await leftOut.unless(table, () => replay(shared, table, query, steps))
    if (!report) continue
    leftOut.add(table, report.problems)
    reports.push([table, report])
    tried += report.matched
  }
  leftOut.throwUnlessHeard()
  return replayResultOf(reports, query)
}

async function replayIn(
  shared: Shared,
  table: ConfiguredTable,
  parameters: ReplayParameters,
  steps: { signal?: AbortSignal; onProgress?(progress: Progress): void },
): Promise<ReplayReport> {
  return replayTable(await sinkForLetters(shared, table), { ...(await load(parameters)), ...steps })
}

const previewIn: typeof replayIn = async (shared, table, parameters, steps) => {
  const sink = await sinkForLetters({ ...shared, store: dryStore(shared.store) }, table)
  return previewTable(sink, { ...(await load(parameters)), ...steps })
}

function asTasks(context: TaskContext): typeof replayIn {
  const submit = submitterFor(context)
  return async (shared, target, { filter = {}, writerSchema }, { signal, onProgress }) => {
    // This tries no letter. It finds what is wrong with the files, and delivers rows that a killed replay still owes.
    const nothing = await replayIn(shared, target, { filter: { id: [] }, writerSchema }, { signal })
    const { table, store } = await openLetters(context.config, target, context.log)
    for await (const _ of readLetterRuns(table, store, filter, { signal, onUnreadable: noteIn(nothing) })) {
      const parameters = storedReplay(filter, writerSchema && (await readTextFile(writerSchema, '--writer-schema')))
      const request = {
        kind: 'replay' as const,
        parameters,
        signal,
        onProgress: (matched: number) => onProgress?.({ matched }),
      }
      return (await submit<ReplayReport>(target, request))?.report ?? nothing
    }
    return nothing
  }
}

function replayResultOf(reports: [ConfiguredTable, ReplayReport][], query: ResolvedQuery<ReplayQuery>): ReplayResult {
  const { apply: applied = false, writerSchema, transform, bypassParser } = query
  const given = { writerSchema, bypassParser, transform: typeof transform === 'string' ? transform : undefined }
  const sum = (count: keyof ReplayCounts) => reports.reduce((total, [, report]) => total + report[count], 0)
  const failures = reports.flatMap(([table, { failures }]) =>
    failures.map((group) => describeGroup(group, table, given)),
  )
  const counts = { matched: sum('matched'), landed: sum('landed'), failed: sum('failed') }
  return { applied, ...counts, skipped: sum('skipped'), untried: sum('untried'), failures: failures.sort(largestFirst) }
}

async function load({ filter = {}, writerSchema, transform, bypassParser }: ReplayParameters) {
  return {
    filter,
    writerSchema: await loadWriterSchema(writerSchema),
    bypassParser,
    ...(typeof transform === 'string' ? await loadTransform(transform) : { transform }),
  }
}

async function loadTransform(file: string): Promise<Mending> {
  if (Object.hasOwn(BUILT_IN_TRANSFORMS, file)) return BUILT_IN_TRANSFORMS[file as BuiltInTransform]
  if (file.startsWith('builtin:'))
    throw new ConfigError(`--transform: there is no ${file}; ${suggest(file, Object.keys(BUILT_IN_TRANSFORMS))}`)
  // A process that lives long would otherwise keep the first version that it has met.
  const version = createHash('sha256')
    .update(await readTextFile(file, '--transform'))
    .digest('hex')
  const transform = await importDefault(file, '--transform', version)
  if (typeof transform === 'function') return { transform: transform as LetterTransform }
  throw new ConfigError(`--transform: the default export of ${file} must be a function from an event to a mended one`)
}
