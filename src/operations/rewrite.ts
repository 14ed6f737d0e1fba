import type { Config } from '../config/load.ts'
import { isFileTopic } from '../core/source.ts'
import { type StructType, structOf } from '../engine/types.ts'
import { ON_REQUEST, retype, SPLIT_NUMBERS, WHEN_NEEDED } from '../engine/widening.ts'
import type { EventType } from '../formats/format.ts'
import type { Dataset, LakeTable } from '../lake/lake.ts'
import { guessMarker } from '../sink/rows/guesses.ts'
import { openLayout } from '../sink/rows/recorded-rules.ts'
import type { RowSettings } from '../sink/rows/row-writer.ts'
import { RECORD_NAME_PROPERTY } from '../table/marks.ts'
import { readPositions } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { repartitionKind } from '../tasks/repartition/kind.ts'
import { previewTable } from '../tasks/replay/replay.ts'
import type { RewriteReport } from '../tasks/rewrite/report.ts'
import { widenKind } from '../tasks/widen/kind.ts'
import { hasLargeLongs } from '../tasks/widen/large-longs.ts'
import { type WidenParameters, widenParameters } from '../tasks/widen/widen.ts'
import { resume } from './resume.ts'
import { type MaintenanceOptions, type MaintenanceResult, maintain, type Previewable } from './tasks.ts'

/** Each table comes with the name of its `dataset`, by which its letters go. */
export type RewriteResult = MaintenanceResult<RewriteReport & { dataset: string }>

export interface WidenOptions extends MaintenanceOptions {
  /** Where longs meet floats or doubles, makes a union's struct and not a double, which does not hold every long. */
  split?: boolean
}

/** Rewrites tables with the types that their newest schemas and their dead letters need. */
export function widen(config: Config, options: WidenOptions = {}): Promise<RewriteResult> {
  const schemasOf = onceForEach((dataset) => widerSchemas(dataset, options))
  return rewrite(widenKind, config, options, async (target) => {
    const wider = (await schemasOf(target.dataset)).get(target.store.url)
    return wider ?? { from: structOf([]), to: structOf([]) }
  })
}

/** Rewrites tables under their datasets' `partitionBy`. */
export function repartition(config: Config, options: MaintenanceOptions = {}): Promise<RewriteResult> {
  // No config suits a dataset whose tables differ, so what one of them would refuse stops them all.
  const checked = onceForEach(async (dataset) => {
    const parameters = repartitionKind.defaults(dataset.config)
    for (const target of await dataset.recordTables())
      await repartitionKind.preview({ target, table: await target.open(), parameters })
    return parameters
  })
  return rewrite(repartitionKind, config, options, ({ dataset }) => checked(dataset))
}

async function rewrite<Parameters>(
  kind: Previewable<Parameters, RewriteReport>,
  config: Config,
  options: MaintenanceOptions,
  parametersOf: (target: LakeTable) => Promise<Parameters>,
) {
  const { log } = options
  const homeOf = new Map<string, string>()
  const planned = (target: LakeTable) => {
    homeOf.set(target.name, target.dataset.name)
    return parametersOf(target)
  }
  const { applied, tables } = await maintain(kind, config, options, planned, {
    isIdle: ({ changes }) => changes.length === 0,
    withRecordTables: true,
  })
  const result = { applied, tables: tables.map((each) => ({ ...each, dataset: homeOf.get(each.table) as string })) }
  // What the old layout has parked or held can go on.
  for (const { dataset, task } of result.tables) if (task) await resume(config, { dataset, log })
  return result
}

function onceForEach<Result>(work: (dataset: Dataset) => Promise<Result>) {
  const results = new Map<string, Promise<Result>>()
  return (dataset: Dataset) => {
    const result = results.get(dataset.name) ?? work(dataset)
    results.set(dataset.name, result)
    return result
  }
}

/** The task's parameters for each of a dataset's tables that needs one, by its URL. */
async function widerSchemas(
  dataset: Dataset,
  { split, signal }: WidenOptions,
): Promise<Map<string, WidenParameters | undefined>> {
  const { rows } = await dataset.sinkOptions({ forLetters: true })
  const home = await dataset.open()
  if (home.version < 0) return new Map()
  const newest = await newestTypes(home, rows)
  const schemas = new Map<string, StructType>()
  const tables: Table[] = []
  for (const target of dataset.isByRecord ? await dataset.recordTables() : [dataset]) {
    const table = target === dataset ? home : await target.open()
    if (!table.schema) continue
    const recordName = table.properties[RECORD_NAME_PROPERTY]
    const isFor = (type: EventType) =>
      dataset.isByRecord
        ? dataset.recordTable(type.name).name === target.name
        : !recordName || type.answersTo(recordName)
    const types = rows.shape.pinned
      ? [rows.shape.pinned.type]
      : dataset.isByRecord
        ? newest.flatMap((type) => type.members())
        : newest
    let layout = openLayout(table, rows.shape, true)
    const withGuesses = guessMarker(table)
    for (const type of rows.shape.pinned ? types : types.filter(isFor))
      layout = layout.widenedAhead(type, 'value', split ? SPLIT_NUMBERS : ON_REQUEST, withGuesses(layout.buffer.schema))
    tables.push(table)
    schemas.set(table.store.url, layout.schema)
  }
  const preview = {
    least: split ? SPLIT_NUMBERS : WHEN_NEEDED,
    refusal: () => undefined,
    schemas,
  } as const
  const { landed } = await previewTable(dataset, { filter: { cause: 'SCHEMA_MISMATCH' }, signal }, preview)
  const parameters = new Map<string, WidenParameters | undefined>()
  for (const table of tables) {
    const wider = schemas.get(table.store.url) as StructType
    if (!split && (await hasLargeLongs(table, wider))) return widerSchemas(dataset, { split: true, signal })
    const stored = table.schema as StructType
    // The letters' new columns come now too, or the first letter would make them too narrow for the next.
    parameters.set(table.store.url, widenParameters(stored, landed > 0 ? wider : retype(stored, wider).schema))
  }
  return parameters
}

/** Those of the topics that the table has read. A parser plugin names its own schemas. */
async function newestTypes(home: Table, { writerSchema, parser, resolver, shape }: RowSettings): Promise<EventType[]> {
  if (shape.pinned || parser) return []
  if (writerSchema) return [writerSchema.type]
  const topics = new Set(Array.from(readPositions(home).values(), ({ topic }) => topic))
  const types = await Promise.all(
    [...topics]
      .filter((topic) => !isFileTopic(topic))
      .map((topic) => resolver.latest(topic, home.properties[RECORD_NAME_PROPERTY])),
  )
  return types.filter((type) => type !== undefined)
}
