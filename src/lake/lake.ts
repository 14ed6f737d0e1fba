import type { Config, CurrentConfig, DatasetConfig } from '../config/load.ts'
import { currentTableName, homeTableName, readsTopic, recordTableName, topicOfTable } from '../config/routing.ts'
import type { Capacity } from '../core/capacity/capacity.ts'
import { type Clock, systemClock } from '../core/clock.ts'
import { type Log, silentLog } from '../core/log.ts'
import { thisNode } from '../core/node.ts'
import type { RetryPlan } from '../core/retry.ts'
import type { SchemaLookup } from '../core/schema-lookup.ts'
import { letterStore } from '../letters/location.ts'
import type { SinkOptions } from '../sink/options.ts'
import { openStore } from '../store/open.ts'
import { dryStore, type ReserveUse, type Store, withReserve } from '../store/store.ts'
import { appliedVersion, settingsRefusal } from '../table/applied.ts'
import { DATASET_ATTEMPTS_PATH, MERGE_ATTEMPTS_PATH } from '../table/side-paths.ts'
import { SideState } from '../table/side-state.ts'
import { Table } from '../table/table.ts'
import type { Catalog } from '../table/table-format.ts'
import type { Schemas } from './load.ts'
import { isCataloged, outOfReach, Places } from './places.ts'
import { listTables } from './tables.ts'

export interface LakeOptions {
  /** Default: none. */
  log?: Log
  /** Its stores read as they do, and forget whatever is written. A preview runs the real work over them. */
  dryRun?: boolean
  /** Its writes may use the room that a full disk keeps for this. */
  reserve?: ReserveUse
  /** How many threads share `bufferMemory`. */
  threads?: number
  /** These stand in for the config's, and the process's own. */
  store?: Store
  catalog?: Catalog
  capacity?: Capacity
  lookup?: SchemaLookup
  clock?: Clock
  node?: string
}

export interface LoadOptions {
  /** A letter has had its grace, so "schema not found" is believed at once. */
  forLetters?: boolean
}

/** Plugins, decoders and the registry's client are imported only by the work that needs them. */
const loader = () => import('./load.ts')

/** Options for every lake of a config. With them a simulation runs whole daemons and commands on its own store and clock. */
export const standIns = new WeakMap<Config, LakeOptions>()

/** Opening sends no request, and loads no plugin but that of the catalog's tokens. */
export async function openLake(config: Config, given: LakeOptions = {}): Promise<Lake> {
  const options = { ...standIns.get(config), ...given }
  const store = options.store ?? (await openStore(config.store.url, config.store))
  const catalog =
    options.catalog ??
    (config.catalog &&
      (await (await import('./catalog.ts')).loadCatalog(config.catalog, config.store, options.log ?? silentLog)))
  return new Lake(config, { ...options, store, catalog })
}

/** A config, opened. It is the one place that opens stores, tables and plugins. */
export class Lake {
  readonly store: Store
  readonly places: Places
  readonly log: Log
  readonly clock: Clock
  /** Names this thread in attempts and tasks. */
  readonly node: string
  readonly dryRun: boolean
  private loadedCapacity: Promise<Capacity> | undefined
  private loadedSchemas: Promise<Schemas> | undefined

  constructor(
    readonly config: Config,
    private readonly options: LakeOptions & { store: Store },
  ) {
    this.dryRun = options.dryRun ?? false
    this.store = this.restricted(options.store)
    this.places = new Places(config, this.store, options.catalog, (store) => this.restricted(store))
    this.log = options.log ?? silentLog
    this.clock = options.clock ?? systemClock
    this.node = options.node ?? thisNode
    this.loadedCapacity = options.capacity && Promise.resolve(options.capacity)
  }

  /** The same lake with other options. It keeps the thread's capacity, and reads the schema files anew. */
  with(options: LakeOptions): Lake {
    const lake = new Lake(this.config, { ...this.options, ...options })
    lake.loadedCapacity ??= this.loadedCapacity
    return lake
  }

  /**
   * The tables, in the config's order. None need exist yet.
   * @param only the name of a dataset as the config writes it, or of one table
   * @param topics those that exist, to add the tables that a pattern has yet to create
   */
  async tables(only?: string, topics?: string[]): Promise<LakeTable[]> {
    const found = await listTables(this.config, this.places, only, topics)
    const datasets = new Map<string, Dataset>()
    return found.map(({ name, home, dataset: config }) => {
      const dataset = datasets.get(home) ?? new Dataset(this, home, config)
      datasets.set(home, dataset)
      return name === home ? dataset : (dataset.current ?? new LakeTable(this, name, dataset))
    })
  }

  /** The datasets to which those tables belong. */
  async datasets(only?: string, topics?: string[]): Promise<Dataset[]> {
    const tables = await this.tables(only, topics)
    return [...new Set(tables.map(({ dataset }) => dataset))]
  }

  /** The dataset that takes a topic's events. The topic matters only under a name with `{topic}`. */
  dataset(config: DatasetConfig, topic = ''): Dataset {
    return new Dataset(this, homeTableName(config.name, topic), config)
  }

  /** The store at `deadLetters.url`, if that is set. */
  async externalStore({ deadLetters: { url } }: DatasetConfig): Promise<Store | undefined> {
    return url === undefined ? undefined : this.restricted(await openStore(url, this.config.store))
  }

  /** The table in a folder of the store, to see whose it is. It comes without its side state. */
  async inspect(folder: string): Promise<Table> {
    return Table.inspect(this.places.storeAt(folder), this)
  }

  /** Another program's table, to look at. */
  async inspectAt(url: string): Promise<Table> {
    return Table.inspect(await openStore(url, this.config.store), this)
  }

  /** What all work on this thread shares. */
  capacity(): Promise<Capacity> {
    const { config, log, options } = this
    this.loadedCapacity ??= import('./capacity.ts').then(({ loadCapacity }) =>
      loadCapacity(config, log, options.threads),
    )
    return this.loadedCapacity
  }

  /** The registry, and the config's schema files. */
  schemas(): Promise<Schemas> {
    this.loadedSchemas ??= loader().then(({ loadSchemas }) => loadSchemas(this.config, this.log, this.options.lookup))
    return this.loadedSchemas
  }

  /**
   * Reads the files and builds the plugins of one entry of the config, so that whatever is wrong with them is a
   * `ConfigError` now. The result gives a sink's options for each dataset of that entry, and they share the plugins.
   */
  async load(config: DatasetConfig, { forLetters }: LoadOptions = {}): Promise<(dataset: Dataset) => SinkOptions> {
    const { clock, node } = this
    const capacity = await this.capacity()
    const { loadSettings } = await loader()
    const { rowSettings, ...settings } = await loadSettings(this.config, config, await this.schemas(), this.log)
    const letterStore = await this.externalStore(config)
    const notFoundGrace = forLetters ? 0 : (this.config.schemaRegistry?.notFoundGrace ?? 0)
    return (dataset) => {
      const { name, state } = dataset
      const log = this.log.child({ dataset: name })
      const records = dataset.isByRecord && {
        openRecordTable: (record: string) => dataset.recordTable(record).open(log),
        listRecordTables: async () => Promise.all((await dataset.recordTables()).map((table) => table.inspect(log))),
      }
      const rows = { ...rowSettings({ notFoundGrace, clock }), memory: capacity.memory.rows, ...records }
      // The log goes on while its current table is out of reach.
      const assertSettings = () => dataset.current?.assertSettings().catch(outOfReach)
      const open = async () => (await Promise.all([dataset.open(log), assertSettings()]))[0]
      const store = { probe: () => dataset.probe() }
      return { ...settings, name, open, store, state, letterStore, rows, capacity, node, clock, log }
    }
  }

  private restricted(store: Store): Store {
    const { dryRun, reserve } = this.options
    return dryRun ? dryStore(store) : reserve ? withReserve(store, reserve) : store
  }
}

/** Where one of the lake's tables is. The table need not exist yet. */
export class LakeTable {
  /** The dataset whose rows it holds. */
  readonly dataset: Dataset
  /** These are made on first use, so that a folder whose name no store takes fails only the work on it. */
  private readonly opened: { store?: Store; side?: SideState } = {}

  /** @param name as the config spells it; without a dataset, its folder */
  constructor(
    readonly lake: Lake,
    readonly name: string,
    dataset?: Dataset,
  ) {
    this.dataset = dataset ?? (this as LakeTable as Dataset)
  }

  /** In the store. For a table in a catalog it only stands in, as places.ts explains. */
  get folder(): string {
    const { config } = this.dataset
    return config ? this.lake.places.folderOf(config, this.name) : this.name
  }

  /** Rooted at the table. */
  get store(): Store {
    this.opened.store ??= this.lake.places.storeAt(this.folder)
    return this.opened.store
  }

  get side(): SideState {
    const { store, log, dryRun } = this.lake
    const { folder } = this
    const inspect = (other: string) => this.lake.inspect(other)
    this.opened.side ??= new SideState(store, folder, { inspect, log, dryRun, isCataloged: isCataloged(folder) })
    return this.opened.side
  }

  /** Its side state. Attempts and levels are there even before the table exists, or while it cannot be read. */
  get state(): Store {
    return this.side.store
  }

  /** A home table holds offsets and letters. The others, a record's or the current table, hold rows alone. */
  get isHome(): boolean {
    return this.name === this.dataset.name
  }

  /** Whether it has the newest row of each of its dataset's keys. */
  isCurrent(): this is CurrentTable {
    return this instanceof CurrentTable
  }

  /** Rejects unless what decides its commits, and what holds its side state, can be relied on. */
  async probe(): Promise<void> {
    await Promise.all([this.store.probe(), isCataloged(this.folder) && this.lake.store.probe()])
  }

  /** Rejects if Sluice cannot read the table. */
  async open(log?: Log): Promise<Table> {
    return Table.open(this.store, this.options(log))
  }

  /** Also opens a table that Sluice cannot read, to report on it. */
  async inspect(log?: Log): Promise<Table> {
    return Table.inspect(this.store, this.options(log))
  }

  /** Reads commits without loading the table, which would cost far more. */
  history(range: Parameters<Table['history']>[0]) {
    return new Table(this.store, this.options()).history(range)
  }

  /** Puts back what its log has lost. Undefined if nothing is wrong. */
  async repair() {
    const { repairTable } = await import('../table/repair.ts')
    return repairTable(this.store, { ...this.options(), preview: this.lake.dryRun })
  }

  private options(log = this.lake.log) {
    const { clock, dryRun } = this.lake
    const { name: datasetName, config, current } = this.dataset
    const properties = (this.isCurrent() ? config.current : config)?.tableProperties
    const follower = this.isHome ? current : undefined
    const heldFrom = follower && (() => follower.firstUnmerged())
    return { clock, log, dryRun, datasetName, side: this.side, properties, heldFrom }
  }

  /** The same table in `lake.with(options)`. */
  with(options: LakeOptions): LakeTable {
    const dataset = this.dataset.with(options)
    return dataset.current ?? new LakeTable(dataset.lake, this.name, dataset)
  }
}

/** The table that has the newest row of each key. Merges keep it from its dataset's home table, which is its *log*. */
export class CurrentTable extends LakeTable {
  constructor(
    dataset: Dataset,
    name: string,
    readonly config: CurrentConfig,
  ) {
    super(dataset.lake, name, dataset)
  }

  /** Under other settings, rows could land in the log that the table can never apply, and no transform could reach again. */
  async assertSettings(): Promise<void> {
    const refusal = settingsRefusal(await this.inspect(), this.config)
    if (refusal) throw refusal
  }

  /** The log's version at which the next merge begins. A table that cannot be read may need them all. */
  async firstUnmerged(): Promise<number> {
    const table = await this.inspect()
    return table.owner === undefined ? 0 : appliedVersion(table, { id: table.owner }) + 1
  }
}

/**
 * What one commit point covers: a home table, its letters and, under `{record}`, the tables of its records. It goes by
 * its home table's name. An entry of the config has one or, with `{topic}` in its name, one for each topic.
 */
export class Dataset extends LakeTable {
  readonly current: CurrentTable | undefined

  constructor(
    lake: Lake,
    name: string,
    readonly config: DatasetConfig,
  ) {
    super(lake, name)
    this.current = config.current && new CurrentTable(this, currentTableName(config, name) as string, config.current)
  }

  override with(options: LakeOptions): Dataset {
    return new Dataset(this.lake.with(options), this.name, this.config)
  }

  reads(topic: string): boolean {
    return readsTopic(this.config, topic) && homeTableName(this.config.name, topic) === this.name
  }

  /** The topics that the config names for it. A pattern names none. */
  get topics(): string[] {
    const { name, topics } = this.config
    return topics.map((topic) => topic.name).filter((topic) => homeTableName(name, topic) === this.name)
  }

  /** Whether a pattern gathers topics into it. The dataset of one topic that a pattern once matched has none. */
  get hasPattern(): boolean {
    return !!this.config.topicPattern && !this.config.name.includes('{topic}')
  }

  /** Whether its rows are in a table for each record name. */
  get isByRecord(): boolean {
    return this.config.name.includes('{record}')
  }

  recordTable(record: string): LakeTable {
    const topic = topicOfTable(this.config, this.name) ?? ''
    return new LakeTable(this.lake, recordTableName(this.config.name, topic, record), this)
  }

  /** Those that exist. */
  async recordTables(): Promise<LakeTable[]> {
    const tables = this.isByRecord ? await this.lake.tables(this.config.name) : []
    return tables.filter(({ isHome, dataset }) => !isHome && dataset.name === this.name)
  }

  /** A daemon that has parked the dataset sees this, and looks at the table again. */
  async unpark(): Promise<void> {
    await this.state.delete(DATASET_ATTEMPTS_PATH)
    if (this.current) await this.state.delete(MERGE_ATTEMPTS_PATH)
  }

  externalStore(): Promise<Store | undefined> {
    return this.lake.externalStore(this.config)
  }

  /** Where the letters of its home table are. */
  async letters(home: Table): Promise<Store> {
    return letterStore(home, await this.externalStore()).store
  }

  /** Its columns' settings. This builds no plugin. */
  async shape() {
    return (await loader()).loadShape(this.lake.config, this.config)
  }

  /** All that a sink or a replay needs, with the dataset's own files and plugins loaded anew. */
  async sinkOptions(options?: LoadOptions): Promise<SinkOptions> {
    return (await this.lake.load(this.config, options))(this)
  }

  /** How its tasks are tried again. */
  async taskRetry(): Promise<RetryPlan> {
    const { loadRetries } = await import('./policies.ts')
    return (await loadRetries(this.lake.config, this.config, this.lake.log)).forTasks
  }
}
