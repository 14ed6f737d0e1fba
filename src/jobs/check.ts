import { parseSchema } from '../avro/parse-schema.ts'
import type { AvroType } from '../avro/schema.ts'
import { within } from '../core/concurrency.ts'
import { messageOf } from '../core/errors.ts'
import type { SchemaLookup } from '../core/schema-lookup.ts'
import type { Source } from '../core/source.ts'
import { letterStore } from '../dead-letters/location.ts'
import type { SinkOptions } from '../sink/options.ts'
import type { Store } from '../store/store.ts'
import { Table } from '../table/table.ts'
import { checkTable, type ExpectedSchema, type TableReport } from './check-table.ts'

export interface DatasetToCheck {
  name: string
  /** The topics that the config names. */
  topics: string[]
  reads(topic: string): boolean
  sinkOptions(topic: string): SinkOptions
  /** For a dataset with a table for each record name. */
  recordTable?(topic: string, record: string): string
}

export interface CheckOptions {
  store: Store
  kafka?: { address: string; source: Source }
  registry?: { address: string; lookup: SchemaLookup }
  datasets: DatasetToCheck[]
  /** Milliseconds for each service to answer. */
  timeout: number
}

export interface ServiceReport {
  name: 'kafka' | 'registry' | 'store'
  address: string
  problem?: string
}

export interface DatasetReport {
  name: string
  topics: string[]
  tables: TableReport[]
  problems: string[]
  /** What is missing, but need not be there yet. */
  notes: string[]
}

export interface CheckReport {
  ok: boolean
  services: ServiceReport[]
  datasets: DatasetReport[]
}

/** Reaches each service, and works out each dataset's columns. It leaves nothing behind, and joins no consumer group. */
export async function checkSetup(options: CheckOptions): Promise<CheckReport> {
  const { store, kafka, registry, timeout } = options
  const reach = (name: ServiceReport['name'], address: string, probe: Promise<unknown>): Promise<ServiceReport> =>
    answerOf(timeout, probe).then(
      () => ({ name, address }),
      (error) => ({ name, address, problem: messageOf(error) }),
    )
  let existing: string[] | undefined
  const listTopics = async (source: Source) => {
    existing = [...new Set((await source.partitions()).map(({ topic }) => topic))]
  }
  const services = await Promise.all([
    ...(kafka ? [reach('kafka', kafka.address, listTopics(kafka.source))] : []),
    ...(registry ? [reach('registry', registry.address, registry.lookup.latest('sluice-check'))] : []),
    reach('store', store.url, store.probe()),
  ])
  const answers = (name: ServiceReport['name']) => services.some((each) => each.name === name && !each.problem)
  const isStoreSilent = services.some(({ name, problem }) => name === 'store' && problem === silence(timeout))
  const world = { ...options, existing, registry: answers('registry') ? registry : undefined, isStoreSilent }
  const datasets: DatasetReport[] = []
  for (const dataset of options.datasets) datasets.push(await checkDataset(dataset, world))
  const problems = datasets.flatMap(({ problems, tables }) => [...problems, ...tables.flatMap((each) => each.problems)])
  return { ok: problems.length === 0 && services.every(({ problem }) => !problem), services, datasets }
}

/** What is expected to land in one table. */
interface Intake {
  sink: SinkOptions
  values: ExpectedSchema[]
  key?: AvroType
}

async function checkDataset(
  dataset: DatasetToCheck,
  world: CheckOptions & { existing?: string[]; isStoreSilent: boolean },
) {
  const { existing, registry, timeout } = world
  const topics = [...new Set([...dataset.topics, ...(existing ?? []).filter(dataset.reads)])]
  const missing = existing ? topics.filter((topic) => !existing.includes(topic)) : []
  const problems = missing.map((topic) => `the topic ${topic} does not exist`)
  const notes = existing && topics.length === 0 ? ['no topic matches its pattern yet'] : []

  async function newest(subject: string): Promise<ExpectedSchema | undefined> {
    if (!registry) return undefined
    try {
      const schema = await answerOf(timeout, registry.lookup.latest(subject))
      if (schema)
        return { source: `the newest schema of ${subject}`, type: parseSchema(schema.text, schema.references) }
      notes.push(`the registry has no Avro schema under the subject ${subject}`)
    } catch (error) {
      problems.push(`the subject ${subject}: ${messageOf(error)}`)
    }
    return undefined
  }

  const intakes = new Map<string, Intake>()
  // A dataset that only files feed has no topic, but still its table.
  for (const topic of topics.length > 0 || dataset.name.includes('{topic}') ? topics : ['']) {
    const sink = dataset.sinkOptions(topic)
    const { writerSchema, parser, shape } = sink.rows
    const bare = writerSchema && { source: 'parser.writerSchema', type: writerSchema.type }
    const value = bare ?? (topic && !parser ? await newest(`${topic}-value`) : undefined)
    const key = topic && shape.key === 'avro' ? (await newest(`${topic}-key`))?.type : undefined
    const intakeOf = (name: string) => {
      const intake = intakes.get(name) ?? { sink, values: [], key }
      intakes.set(name, intake)
      return intake
    }
    intakeOf(sink.name)
    for (const type of value ? writersOf(value.type) : []) {
      const name = dataset.recordTable?.(topic, type.kind === 'record' ? type.name : 'value') ?? sink.name
      intakeOf(name).values.push({ source: (value as ExpectedSchema).source, type })
    }
  }

  const tables: TableReport[] = []
  for (const [name, { sink, values, key }] of world.isStoreSilent ? [] : intakes) {
    try {
      const table = await Table.open(world.store.child(name), sink)
      if (name === sink.name) letterStore(table, sink.letterStore)
      if (name === sink.name && sink.letterStore) await answerOf(timeout, sink.letterStore.probe())
      // The home table of a dataset that is routed by record has no rows.
      if (name !== sink.name || !dataset.recordTable) tables.push(checkTable(name, table, sink.rows.shape, values, key))
    } catch (error) {
      problems.push(`the table ${name}: ${messageOf(error)}`)
    }
  }
  return { name: dataset.name, topics, tables, problems, notes }
}

/** A subject that is a union of records lists those that the topic may carry. */
const writersOf = (type: AvroType) =>
  type.kind === 'union' && type.branches.every(({ kind }) => kind === 'record') ? type.branches : [type]

const silence = (timeout: number) => `no answer within ${timeout / 1000} s`

const answerOf = <T>(timeout: number, work: Promise<T>) =>
  within(timeout, work, () => Promise.reject(new Error(silence(timeout))))
