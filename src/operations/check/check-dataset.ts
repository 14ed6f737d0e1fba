import { type SchemaLookup, subjectOf } from '../../core/schema-lookup.ts'
import type { SourcePartition } from '../../core/source.ts'
import type { AvroType } from '../../formats/avro/schema.ts'
import { letterStore } from '../../letters/location.ts'
import type { SinkOptions } from '../../sink/options.ts'
import { KNOWN_SCHEMA_ID } from '../../sink/rows/table-settings.ts'
import type { Store } from '../../store/store.ts'
import { Table } from '../../table/table.ts'
import { addProblem, type Findings } from './check-findings.ts'
import { checkSubject } from './check-subject.ts'
import { checkTable, type ExpectedSchema, type TableReport } from './check-table.ts'

export interface DatasetToCheck {
  name: string
  /** The topics that the config names. */
  topics: string[]
  reads(topic: string): boolean
  sinkOptions(topic: string): SinkOptions
  /** For a dataset with a table for each record name. */
  records?: {
    tableOf(topic: string, record: string): string
    /** Those that exist, and the name of each one's home table. */
    tables(): Promise<{ name: string; home: string }[]>
  }
}

export interface DatasetReport extends Findings {
  name: string
  topics: string[]
  tables: TableReport[]
  /** What is missing, but need not be there yet. */
  notes: string[]
}

/** The services that have answered. */
export interface Services {
  store?: Store
  partitions?: SourcePartition[]
  registry?: {
    lookup: SchemaLookup
    /** Whether it has let the credentials see anything. */
    isOpen: boolean
  }
  /** Rejects if a service takes too long. */
  inTime<T>(work: Promise<T>): Promise<T>
}

/** What is expected to land in one table. */
interface Intake {
  values: ExpectedSchema[]
  key?: AvroType
}

export async function checkDataset(dataset: DatasetToCheck, services: Services): Promise<DatasetReport> {
  const existing = services.partitions?.map(({ topic }) => topic)
  const topics = [...new Set([...dataset.topics, ...(existing ?? []).filter(dataset.reads)])]
  const missing = existing ? topics.filter((topic) => !existing.includes(topic)) : []
  const report: DatasetReport = {
    name: dataset.name,
    topics,
    tables: [],
    problems: missing.map((topic) => `the topic ${topic} does not exist`),
    remedies: [],
    notes: existing && topics.length === 0 ? ['no topic matches its pattern yet'] : [],
  }

  const homes = new Map<string, { sink: SinkOptions; topics: string[] }>()
  // A dataset that only files feed has no topic, but still its table.
  for (const topic of topics.length > 0 || dataset.name.includes('{topic}') ? topics : ['']) {
    const sink = dataset.sinkOptions(topic)
    if (!homes.has(sink.name)) homes.set(sink.name, { sink, topics: [] })
    homes.get(sink.name)?.topics.push(topic)
  }
  const stored = services.store && (await dataset.records?.tables().catch((error) => addProblem(report, error)))
  for (const { sink, topics } of homes.values()) {
    const recordTables = (stored || []).filter(({ home }) => home === sink.name).map(({ name }) => name)
    await new HomeCheck(dataset, sink, services, report).run(topics, recordTables)
  }
  return report
}

/** Checks a table that holds offsets, the tables of its records if it has any, and the topics that feed them. */
class HomeCheck {
  private readonly intakes = new Map<string, Intake>()
  private home: Table | undefined

  constructor(
    private readonly dataset: DatasetToCheck,
    private readonly sink: SinkOptions,
    private readonly services: Services,
    private readonly report: DatasetReport,
  ) {}

  async run(topics: string[], recordTables: string[]): Promise<void> {
    const { dataset, sink } = this
    await this.withTable(sink.name, (home) => this.checkHome(home))
    for (const topic of topics) await this.foresee(topic)
    for (const name of recordTables) this.intakeOf(name)
    const { home } = this
    if (!home) return
    for (const [name, { values, key }] of this.intakes) {
      const check = (table: Table) => {
        this.report.tables.push(checkTable(name, table, sink.rows.shape, values, key))
        if (table !== home) table.assertOwnedBy(home)
      }
      await (dataset.records ? this.withTable(name, check) : check(home))
    }
  }

  private async checkHome(home: Table): Promise<void> {
    const { dataset, sink, services } = this
    this.home = home
    // It has no rows, and so no report of its own.
    if (dataset.records) home.assertWritable()
    home.assertOwnedBy(home)
    letterStore(home, sink.letterStore)
    if (sink.letterStore) await services.inTime(sink.letterStore.probe())
  }

  private async withTable(name: string, check: (table: Table) => unknown): Promise<void> {
    const { store } = this.services
    try {
      if (store) await check(await Table.inspect(store.child(name), this.sink))
    } catch (error) {
      addProblem(this.report, error, `the table ${name}`)
    }
  }

  private async foresee(topic: string): Promise<void> {
    const { records } = this.dataset
    const { writerSchema, parser, shape } = this.sink.rows
    const bare = writerSchema && { source: 'parser.writerSchema', type: writerSchema.type }
    const value = bare ?? (topic && !parser ? await this.newest(topic, 'value') : undefined)
    const key = topic && shape.key === 'avro' ? (await this.newest(topic, 'key'))?.type : undefined
    if (!records) this.intakeOf(this.sink.name, key)
    if (!value) return
    for (const type of writersOf(value.type)) {
      const name = records?.tableOf(topic, type.kind === 'record' ? type.name : 'value') ?? this.sink.name
      this.intakeOf(name, key).values.push({ source: value.source, type })
    }
  }

  private intakeOf(name: string, key?: AvroType): Intake {
    const intake = this.intakes.get(name) ?? { values: [], key }
    this.intakes.set(name, intake)
    return intake
  }

  private async newest(topic: string, part: 'value' | 'key'): Promise<ExpectedSchema | undefined> {
    const { registry, partitions = [], inTime } = this.services
    if (!registry) return undefined
    const subject = subjectOf(topic, part)
    const target = {
      subject,
      partitions: partitions.filter((partition) => partition.topic === topic),
      resolver: this.sink.rows.resolver,
      knownId: this.home?.properties[KNOWN_SCHEMA_ID],
    }
    try {
      const { schema, note, isAnswered } = await inTime(checkSubject(registry.lookup, target))
      registry.isOpen ||= isAnswered
      if (note) this.report.notes.push(note)
      return schema
    } catch (error) {
      addProblem(this.report, error, `the subject ${subject}`)
      return undefined
    }
  }
}

/** A subject that is a union of records lists those that the topic may carry. */
const writersOf = (type: AvroType) =>
  type.kind === 'union' && type.branches.every(({ kind }) => kind === 'record') ? type.branches : [type]
