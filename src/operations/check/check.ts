import type { Config, DatasetConfig } from '../../config/load.ts'
import { readsTopic } from '../../config/routing.ts'
import { commandLine } from '../../core/command-line.ts'
import { problemOf, when } from '../../core/errors.ts'
import { SchemaForbiddenError, type SchemaLookup, SchemaUnavailableError, subjectOf } from '../../core/schema-lookup.ts'
import type { SourcePartition } from '../../core/source.ts'
import type { EventPart, EventType } from '../../formats/format.ts'
import { parseSchema } from '../../formats/formats.ts'
import { BuiltInFraming } from '../../formats/framing.ts'
import type { Layout } from '../../formats/layout.ts'
import { messageCalled } from '../../formats/messages.ts'
import { WriterSchema } from '../../formats/writer-schema.ts'
import { kafkaSource } from '../../lake/kafka.ts'
import { type Dataset, type Lake, type LakeTable, openLake } from '../../lake/lake.ts'
import { likelyRenames } from '../../lake/renames.ts'
import { selectDatasets } from '../../lake/tables.ts'
import type { SinkOptions } from '../../sink/options.ts'
import { otherKeyFormat } from '../../sink/rows/key-setting.ts'
import { checkRules, openLayout } from '../../sink/rows/recorded-rules.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'
import { spillProblem } from '../../sink/rows/spill.ts'
import { checkSettings } from '../../sink/rows/table-settings.ts'
import { RECORD_NAME_PROPERTY, SCHEMA_ID_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import { TaskWidener } from '../../tasks/widen/widener.ts'
import { topicsOf } from '../scope.ts'
import { CurrentCheck } from './check-current.ts'
import { addProblem, checkTable, type ExpectedSchema, type Findings, type TableReport } from './check-table.ts'
import { recogniseDebezium, suggestCurrent, suggestKeyFields } from './debezium-topics.ts'
import { inTime, newestEvents, SilenceError } from './samples.ts'
import { type Tried, tryNewest } from './try-newest.ts'
import { countValueKinds, unframedProblem } from './unframed-values.ts'

export interface CheckOptions {
  /** Only this dataset. */
  dataset?: string
}

export interface ServiceReport {
  name: 'kafka' | 'registry' | 'store' | 'catalog'
  address: string
  problem?: string
  /** A command to paste. */
  remedy?: string
}

export interface CheckReport {
  ok: boolean
  services: ServiceReport[]
  datasets: DatasetReport[]
}

/** Reaches broker, registry, store and catalog, and works out each table's columns. It leaves nothing behind, and joins no group. */
export async function check(config: Config, { dataset: only }: CheckOptions = {}): Promise<CheckReport> {
  const { kafka, schemaRegistry } = config
  // It has no log, as the report says all that one would.
  const lake = await openLake(config, { threads: config.workers })
  const selected = selectDatasets(config, only)
  const sinks = []
  for (const dataset of selected) sinks.push(await lake.load(dataset))
  const lookup = schemaRegistry && (await lake.schemas()).lookup
  const source = kafka && (await kafkaSource(lake, selected))
  const catalog = selected.some(isInCatalog) ? lake.places.catalog : undefined
  const namespace = config.catalog?.namespace.split('.') ?? []
  try {
    const [listed, asked, probed, raced] = await Promise.allSettled([
      inTime(source?.partitions()),
      inTime(lookup?.probe?.()),
      inTime(lake.store.probe()),
      inTime(catalog?.probe(namespace, { leavesNothing: true }), CATALOG_TIMEOUT),
    ])
    const isOpen = asked.status === 'fulfilled'
    // A registry that guards each subject may refuse the probe, and still give the datasets what they need.
    const isReached = isOpen || asked.reason instanceof SchemaForbiddenError
    const reached: Services = {
      // One that cannot be written may still be read.
      hasStore: !(probed.status === 'rejected' && probed.reason instanceof SilenceError),
      partitions: listed.status === 'fulfilled' ? listed.value : undefined,
      registry: lookup && isReached ? { lookup, isOpen } : undefined,
    }
    const datasets: DatasetReport[] = []
    for (const [at, dataset] of selected.entries()) {
      const hasStore = reached.hasStore && !(isInCatalog(dataset) && raced.status === 'rejected')
      const report = await checkDataset(lake, dataset, sinks[at], { ...reached, hasStore })
      if (config.catalog && !config.datasets.some(isInCatalog)) report.notes.push(UNUSED_CATALOG)
      if (isInCatalog(dataset) && raced.status === 'fulfilled' && raced.value) report.notes.push(raced.value)
      datasets.push(report)
    }
    // What keeps it from looking is reported with the store or the table, or is no fault of this config.
    const renames = reached.hasStore ? await inTime(likelyRenames(lake, selected)).catch(() => []) : []
    for (const { dataset, note } of renames) datasets.find(({ name }) => name === dataset)?.notes.push(note)

    // Origins alone, as a URL may hold a password.
    const origins = schemaRegistry?.url.map((url) => new URL(url).origin).join(', ')
    const services = [
      ...(kafka ? [serviceReport('kafka', kafka.brokers.join(', '), listed)] : []),
      ...(origins ? [serviceReport('registry', origins, reached.registry?.isOpen ? undefined : asked)] : []),
      serviceReport('store', lake.store.url, probed),
      ...(catalog ? [serviceReport('catalog', catalog.url, raced)] : []),
    ]
    const isSound = datasets.flatMap((each) => [each, ...each.tables]).every(({ problems }) => problems.length === 0)
    return { ok: isSound && services.every(({ problem }) => !problem), services, datasets }
  } finally {
    await source?.stop()
  }
}

const UNUSED_CATALOG = 'its table is Delta, and no dataset uses the catalog: for that, set "format": "iceberg"'

const isInCatalog = ({ format }: DatasetConfig) => format === 'iceberg'

function serviceReport(
  name: ServiceReport['name'],
  address: string,
  probe?: PromiseSettledResult<unknown>,
): ServiceReport {
  if (probe?.status !== 'rejected') return { name, address }
  const { reason, remedy } = problemOf(probe.reason)
  return { name, address, problem: reason, remedy }
}

export interface DatasetReport extends Findings {
  name: string
  topics: string[]
  tables: TableReport[]
  /** What is missing, but need not be there yet. */
  notes: string[]
}

/** The services that have answered. */
interface Services {
  hasStore: boolean
  partitions?: SourcePartition[]
  registry?: {
    lookup: SchemaLookup
    /** Whether it has let the credentials see anything. */
    isOpen: boolean
  }
}

/** Its probe creates a table, commits to it and drops it. */
const CATALOG_TIMEOUT = 30_000

/** What is expected to land in one table. */
interface Intake {
  table: LakeTable
  values: ExpectedSchema[]
  key?: EventType
}

/** Checks one entry of the config. */
async function checkDataset(
  lake: Lake,
  config: DatasetConfig,
  sinkFor: (dataset: Dataset) => SinkOptions,
  services: Services,
): Promise<DatasetReport> {
  const existing = services.partitions && topicsOf(services.partitions)
  const matched = existing?.filter((topic) => readsTopic(config, topic)) ?? []
  const topics = [...new Set([...config.topics.map(({ name }) => name), ...matched])]
  const missing = existing ? topics.filter((topic) => !existing.includes(topic)) : []
  const report: DatasetReport = {
    name: config.name,
    topics,
    tables: [],
    problems: missing.map((topic) => `the topic ${topic} does not exist`),
    remedies: [],
    notes: existing && topics.length === 0 ? ['no topic matches its pattern yet'] : [],
  }

  // Only rows of several table partitions are ever spilled.
  const unspillable = config.partitionBy.length > 0 && spillProblem()
  if (unspillable) report.notes.push(unspillable)

  const homes = new Map<string, { dataset: Dataset; topics: string[] }>()
  // A dataset that only files feed has no topic, but still its table.
  for (const topic of topics.length > 0 || config.name.includes('{topic}') ? topics : ['']) {
    const dataset = lake.dataset(config, topic)
    if (!homes.get(dataset.name)?.topics.push(topic)) homes.set(dataset.name, { dataset, topics: [topic] })
  }
  const lists = services.hasStore && config.name.includes('{record}')
  const stored = (lists && (await lake.tables(config.name).catch((error) => addProblem(report, error)))) || []
  for (const { dataset, topics } of homes.values()) {
    const recordTables = stored.filter(
      (table) => !table.isHome && !table.isCurrent() && table.dataset.name === dataset.name,
    )
    await new HomeCheck(dataset, sinkFor(dataset).rows, services, report).run(topics, recordTables)
  }
  return report
}

/** Checks a table that holds offsets, the tables of its records if it has any, and the topics that feed them. */
class HomeCheck {
  private readonly intakes = new Map<string, Intake>()
  private home: Table | undefined

  constructor(
    private readonly dataset: Dataset,
    private readonly rows: RowSettings,
    private readonly services: Services,
    private readonly report: DatasetReport,
  ) {}

  async run(topics: string[], recordTables: LakeTable[]): Promise<void> {
    const { dataset, rows } = this
    await this.withTable(dataset, (home) => this.checkHome(home))
    for (const topic of topics) await this.foresee(topic)
    for (const table of recordTables) this.intakeOf(table)
    const { home } = this
    if (!home) return
    const named = topics.filter(Boolean)
    const current = dataset.current && new CurrentCheck(dataset.current, rows, this.services.partitions, this.report)
    let foreseen: Layout | undefined
    let tried: Tried | undefined
    for (const [name, { table, values, key }] of this.intakes) {
      tried = values.length === 0 ? await this.tryJson(named, home, current) : undefined
      const inferred = tried?.hasEvents ? tried.layout : undefined
      const onLayout = (layout: Layout) => {
        foreseen = layout
      }
      const check = (table: Table) => {
        const report = checkTable(name, table, rows.shape, values, { key, inferred, onLayout })
        this.report.tables.push(report)
        this.report.notes.push(...report.warnings)
        const refusal = report.isRewritten && new TaskWidener(dataset).refusal(table, '')
        if (refusal)
          this.report.notes.push(
            `${refusal}, so events that need wider types go to the failure policy until ${commandLine`widen --dataset ${name}`}`,
          )
        if (report.changes.length > 0)
          this.report.notes.push(`the schema of the table ${name} would change: ${report.changes.join('; ')}`)
        if (table !== home) table.assertOwnedBy(home)
      }
      await (dataset.isByRecord ? this.withTable(table, check) : check(home))
    }
    if (foreseen) await current?.run(named, foreseen, tried)
  }

  /** Of JSON without a schema, only the events tell the columns, and whether the field rules fit. */
  private async tryJson(topics: string[], home: Table, current: CurrentCheck | undefined): Promise<Tried | undefined> {
    const { dataset, rows, report } = this
    const { partitions } = this.services
    if (!rows.takesJson || dataset.isByRecord) return undefined
    try {
      checkSettings(home, rows.shape)
      const layout = openLayout(home, rows.shape)
      return await (current
        ? current.tryNewest(topics, layout)
        : tryNewest(topics, layout, { rows, partitions, report }))
    } catch {
      // The table's own check says why it cannot be opened.
      return undefined
    }
  }

  private async checkFraming(topic: string): Promise<void> {
    // What keeps it from looking is reported with the service.
    const kinds = await inTime(countValueKinds(this.rows, this.services.partitions, topic)).catch(() => {})
    const problem = kinds && unframedProblem(topic, kinds)
    if (problem) this.report.problems.push(problem)
  }

  /** Once for an entry of the config, whose other topics are likely to be of the same kind. */
  private async suggestCurrent(topic: string, value: EventType | undefined): Promise<void> {
    const { dataset, rows, report, home } = this
    const { current } = dataset.config
    const lacksFields = current?.changes === 'debezium' && !current.keyFields
    const storedKey = lacksFields && home && otherKeyFormat(home, dataset.config)
    const isUndecoded = storedKey && storedKey !== 'decoded'
    if ((current && !isUndecoded) || dataset.isByRecord || rows.parser || topic !== report.topics[0]) return
    // What keeps it from looking is reported with the service.
    const found = await inTime(recogniseDebezium(rows, this.services.partitions, topic, value)).catch(() => {})
    if (!found) return
    const hasRows = (home?.version ?? -1) >= 0
    report.notes.push(storedKey ? suggestKeyFields(found, storedKey) : suggestCurrent(found, dataset.config, hasRows))
  }

  private async checkHome(home: Table): Promise<void> {
    const { dataset } = this
    this.home = home
    // It has no rows, and so no report of its own.
    if (dataset.isByRecord) {
      home.assertWritable()
      checkRules(home, this.rows.shape)
    }
    home.assertOwnedBy(home)
    const loss = await home.side.loss()
    if (loss) throw loss
    await dataset.letters(home)
    const external = await dataset.externalStore()
    if (external) await inTime(external.probe())
  }

  private async withTable(table: LakeTable, check: (table: Table) => unknown): Promise<void> {
    try {
      if (this.services.hasStore) await check(await table.inspect())
    } catch (error) {
      addProblem(this.report, error, `the table ${table.name}`)
    }
  }

  private async foresee(topic: string): Promise<void> {
    const { dataset } = this
    const { writerSchema, parser, shape } = this.rows
    const bare = writerSchema && {
      source: dataset.config.parser.type === 'protobuf' ? 'parser.file' : 'parser.writerSchema',
      type: writerSchema.type,
    }
    const value = bare ?? (topic && !parser ? await this.newest(topic, 'value') : undefined)
    const bareKey = this.rows.resolver.cache.bareKey?.type
    const key = topic && shape.key === 'decoded' ? (bareKey ?? (await this.newest(topic, 'key'))?.type) : undefined
    if (!dataset.isByRecord) this.intakeOf(dataset, key)
    if (topic) await this.checkFraming(topic)
    await this.suggestCurrent(topic, value?.type)
    if (!value) return
    // Without {record}, a union lands whole. A subject may also only list the records, of which the table holds one.
    const holds = this.home?.properties[RECORD_NAME_PROPERTY] ?? value.type.recordName
    const isWhole = !dataset.isByRecord && !shape.pinned && value.type.answersTo(holds)
    for (const type of isWhole ? [value.type] : value.type.members()) {
      const table = dataset.isByRecord ? dataset.recordTable(type.name) : dataset
      this.intakeOf(table, key).values.push({ source: value.source, type })
    }
  }

  private intakeOf(table: LakeTable, key?: EventType): Intake {
    const intake = this.intakes.get(table.name) ?? { table, values: [], key }
    this.intakes.set(table.name, intake)
    return intake
  }

  private async newest(topic: string, part: 'value' | 'key'): Promise<ExpectedSchema | undefined> {
    const { registry } = this.services
    if (!registry) return undefined
    const subject = subjectOf(topic, part)
    try {
      const { schema, note, isAnswered } = await inTime(this.checkSubject(registry.lookup, topic, subject))
      registry.isOpen ||= isAnswered
      if (note) this.report.notes.push(note)
      return schema
    } catch (error) {
      addProblem(this.report, error, `the subject ${subject}`)
      return undefined
    }
  }

  /** Rejects if the subject's events could not be read. `isAnswered`: the registry let the credentials see something. */
  private async checkSubject(lookup: SchemaLookup, topic: string, subject: string) {
    try {
      const newest = await lookup.latest(subject)
      if (!newest) return { note: `the registry has no schema under the subject ${subject}`, isAnswered: true }
      const first = parseSchema(newest)
      const name = first.message && (await this.messageOf(topic, subject === subjectOf(topic, 'key') ? 'key' : 'value'))
      const type = messageCalled(first, name)
      const note =
        type.isUnion && type.message
          ? `${subject} has several messages, and no event says which one the topic holds; this assumes ${type.name}`
          : undefined
      return { schema: { source: `the newest schema of ${subject}`, type }, note, isAnswered: true }
    } catch (error) {
      if (!(error instanceof SchemaForbiddenError)) throw error
      // Producers may name subjects after records, and then only the events show which rights are needed.
      const readsIds = await this.readsNewestIds(topic, subject)
      if (readsIds === false) throw error
      const rest = readsIds
        ? "but gives the schemas of the topic's events"
        : 'which is right only if producers register under other subjects; the topic has no event to try yet'
      return { note: `the registry refuses the subject ${subject}, ${rest}`, isAnswered: readsIds === true }
    }
  }

  /** Undefined if there is no id to try. */
  private async readsNewestIds(topic: string, subject: string) {
    const { resolver } = this.rows
    const knownId = this.home?.properties[SCHEMA_ID_PROPERTY]
    let reads = await resolver.readsIdsOf(subject, { slice: undefined, index: -1, knownId })
    if (reads) return reads
    for await (const slice of newestEvents(this.services.partitions, topic)) {
      reads = (await resolver.readsIdsOf(subject, { slice, index: -1, knownId: undefined })) ?? reads
      if (reads) break
    }
    return reads
  }

  /** The name of the Protobuf message that the config, the table or else a recent event says the topic holds. */
  private async messageOf(topic: string, part: EventPart): Promise<string | undefined> {
    const { resolver } = this.rows
    const known = resolver.cache.dialect.message ?? this.home?.properties[RECORD_NAME_PROPERTY]
    if (part === 'value' && known !== undefined) return known
    for await (const slice of newestEvents(this.services.partitions, topic)) {
      const locating = slice.count > 0 ? resolver.locate(new BuiltInFraming(resolver.cache, part), slice, 0) : undefined
      const writer = await locating?.catch(when(SchemaUnavailableError, () => undefined))
      if (writer instanceof WriterSchema && writer.type.message) return writer.type.name
    }
    return undefined
  }
}
