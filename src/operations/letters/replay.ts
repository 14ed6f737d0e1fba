import { createHash } from 'node:crypto'
import type { Config } from '../../config/load.ts'
import { suggest } from '../../config/problems.ts'
import { soleCapacity } from '../../core/capacity/capacity.ts'
import { ConfigError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { readTextFile } from '../../core/text-file.ts'
import type { Dataset } from '../../lake/lake.ts'
import { importDefault } from '../../lake/plugins.ts'
import { readSchemaText } from '../../lake/schema-files.ts'
import { largestFirst } from '../../letters/cause-groups.ts'
import { noteIn } from '../../letters/letter-index.ts'
import { readLetterRuns } from '../../letters/read.ts'
import { finishMerges, type Unmerged } from '../../tasks/keep-current.ts'
import { canBeStored, replayKind, storedReplay } from '../../tasks/replay/kind.ts'
import {
  loadWriterSchema,
  previewTable,
  type ReplayCounts,
  type ReplayReport,
  replayTable,
  type TableReplay,
} from '../../tasks/replay/replay.ts'
import {
  BUILT_IN_TRANSFORMS,
  type BuiltInTransform,
  type LetterTransform,
  type Mending,
} from '../../tasks/replay/transform.ts'
import { Submitter } from '../../tasks/submitter.ts'
import type { Applying } from '../scope.ts'
import { LeftOut, type LetterQuery, type ResolvedQuery } from './query.ts'
import { resolveQuery } from './resolve-query.ts'
import { describeGroup, type SummaryGroup } from './summary.ts'

export interface ReplayQuery extends LetterQuery, Applying {
  /** A schema's file to read every value with, in place of the schema that it names. */
  writerSchema?: string
  /** A function, the path of a module whose default export is one, or a built-in's name such as `builtin:trim`. */
  transform?: string | LetterTransform
  /** Reads the values by their schemas, without the dataset's parser plugin. */
  bypassParser?: boolean
  /** Gets the number of letters tried so far. */
  onProgress?(letters: number): void
}

export interface ReplayResult extends ReplayCounts {
  applied: boolean
  /** Why letters failed this time, the largest group first. */
  failures: SummaryGroup[]
  /** The current tables that lack what has landed. */
  unmerged?: Unmerged[]
}

/**
 * Tries the matching letters again. Those that now parse become rows, exactly once, at their original positions.
 * Each table's replay is a durable task, unless it has a transform or looks for a key or a text. It goes on past what
 * cannot be read, and then rejects unless `onUnreadable` has heard of that.
 */
export async function replayLetters(config: Config, written: ReplayQuery = {}): Promise<ReplayResult> {
  const leftOut = new LeftOut(written)
  const query = await resolveQuery(config, { ...written, onUnreadable: leftOut.onUnreadable }, { searchesHidden: true })
  const { apply = false, datasets, signal, onProgress } = query
  await leftOut.checkFilter(query)
  const options = { filter: query.filter, signal, ...(await loadRemedies(query)) }
  // Tables commit one by one, so what a later one would refuse or throw must come now. Nor is a refused task stored.
  const mayThrow = ({ config }: Dataset, index: number) =>
    (query.transform && index > 0) || (query.writerSchema && !query.bypassParser && config.parser.type === 'plugin')
  for (const dataset of apply ? datasets.filter(mayThrow) : [])
    await leftOut.unless(dataset, () => previewTable(dataset, options))
  const replay = !apply ? previewTable : canBeStored(query) ? asTasks(query.writerSchema) : replayTable
  const reports = new Map<Dataset, ReplayReport>()
  let tried = 0
  for (const dataset of datasets) {
    const counted = { ...options, onProgress: (matched: number) => onProgress?.(tried + matched) }
    const report = await leftOut.unless(dataset, async () => {
      await dataset.current?.assertSettings()
      return replay(dataset, counted)
    })
    if (!report) continue
    leftOut.add(dataset, report.problems)
    reports.set(dataset, report)
    tried += report.matched
  }
  const merges = await finishMerges(apply ? [...reports.keys()] : [], signal)
  leftOut.throwUnlessHeard()
  return { ...resultOf(reports, query), ...merges }
}

/** Replays each table in a durable task, which a daemon may run. */
function asTasks(schemaFile: string | undefined) {
  const capacity = soleCapacity()
  let submitter: Submitter | undefined
  return async (dataset: Dataset, { filter, writerSchema, signal, onProgress }: TableReplay): Promise<ReplayReport> => {
    // This tries no letter. It finds what is wrong with the files, and delivers rows that a killed replay still owes.
    const nothing = await replayTable(dataset, { filter: { id: [] }, writerSchema, signal })
    const table = await dataset.open()
    const runs = readLetterRuns(table, await dataset.letters(table), filter, { signal, onUnreadable: noteIn(nothing) })
    for await (const _ of runs) {
      const parameters = storedReplay(
        filter,
        schemaFile ? await readSchemaText(schemaFile, '--writer-schema') : undefined,
      )
      const target = dataset.with({ capacity })
      submitter ??= new Submitter(target.lake)
      const finished = await submitter.run<ReplayReport>(target, { kind: replayKind, parameters, signal, onProgress })
      return finished?.report ?? nothing
    }
    return nothing
  }
}

function resultOf(reports: Map<Dataset, ReplayReport>, query: ResolvedQuery<ReplayQuery>): ReplayResult {
  const { apply: applied = false, writerSchema, transform, bypassParser } = query
  const given = { writerSchema, bypassParser, transform: typeof transform === 'string' ? transform : undefined }
  const sum = (count: keyof ReplayCounts) => sumOf(reports.values(), (report) => report[count] ?? 0)
  const failures = [...reports].flatMap(([dataset, { failures }]) =>
    failures.map((group) => describeGroup(group, dataset, given)),
  )
  const counts = {
    matched: sum('matched'),
    landed: sum('landed'),
    failed: sum('failed'),
    ...(sum('expired') > 0 && { expired: sum('expired') }),
  }
  return { applied, ...counts, skipped: sum('skipped'), untried: sum('untried'), failures: failures.sort(largestFirst) }
}

async function loadRemedies({ writerSchema, transform, bypassParser }: ReplayQuery) {
  return {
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
  if (typeof transform === 'function') return { transform: transform as LetterTransform, module: file }
  throw new ConfigError(`--transform: the default export of ${file} must be a function from an event to a mended one`)
}
