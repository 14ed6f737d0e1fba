import { mkdtemp, writeFile } from 'node:fs/promises'
import { constants, tmpdir } from 'node:os'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { loadConfig } from '../../config/load.ts'
import { describeTable } from '../../operations/describe/describe.ts'
import { readRows, takeCensus } from './census.ts'
import { type DemoEvent, type DemoEvents, DemoProducers, ORDERS_TOPIC } from './events.ts'
import { FAULTS, ORDER_SCHEMA, UNKNOWN_SCHEMA_ID } from './orders.ts'
import { killAtFirstCommit, runNode } from './processes.ts'
import { type DemoRegistry, startDemoRegistry } from './registry.ts'
import { STOCK_TOPIC, stockChanges, stockEvent } from './stock.ts'
import { type DemoTopics, openTopics, SLUICE } from './topics.ts'

/** The events do not fill their last batch, so the kill always finds some that are not committed. */
const BATCH = { maxEvents: 5000, maxAge: '1h' }
const CURRENT = { name: 'stock_now', changes: 'upsert' }

/** Tells the story in a new temporary folder, which stays so that the tables can be queried. */
export async function runDemo(withKafka: boolean): Promise<void> {
  // Leaving by `exit` ends the processes that the demo has started.
  for (const name of ['SIGINT', 'SIGTERM'] as const)
    process.once(name, () => process.exit(128 + constants.signals[name]))
  const folder = await mkdtemp(join(tmpdir(), 'sluice-demo-'))
  const registry = await startDemoRegistry()
  let topics: DemoTopics | undefined
  try {
    topics = await openTopics(folder, withKafka)
    await new Story(folder, registry, topics).tell()
  } finally {
    registry.stop()
    await topics?.stop()
  }
}

const show = (text: string) => console.log(text.trimEnd().replace(/^(?=.)/gm, '   '))

class Story {
  private readonly producers: DemoProducers
  private orders: DemoEvent[] = []
  private steps = 0
  /** What the config has gained so far. */
  private readonly schemaOverrides: Record<number, string> = {}
  private readonly moreDatasets: object[] = []

  constructor(
    private readonly folder: string,
    private readonly registry: DemoRegistry,
    private readonly topics: DemoTopics,
  ) {
    this.producers = new DemoProducers(registry)
  }

  async tell(): Promise<void> {
    await this.crash()
    await this.letters()
    await this.schemaChange()
    await this.currentTable()
    this.step('The audit accounts for every offset.')
    await this.sluice('audit')
    await this.farewell()
  }

  private async crash(): Promise<void> {
    await this.send(this.producers.firstOrders())
    const { length } = this.orders
    this.step(`The topic "${ORDERS_TOPIC}" holds ${length} Avro events. ${FAULTS.length} are bad, each in its own way.`)
    await this.configure()

    this.step('The daemon starts, and is killed with work in hand.')
    show(`$ sluice run &\n$ kill -9 ${await killAtFirstCommit(this.topics.daemon, this.folder)}`)
    await this.count({ isComplete: false })

    this.step('It starts again, from the offsets in the table.')
    await this.catchUp()
    await this.count({ isComplete: true })
  }

  private async letters(): Promise<void> {
    this.step('Each bad event is a dead letter, with its bytes and its cause.')
    await this.sluice('dlq list')
    await this.sluice('dlq show --cause MALFORMED_BODY --partition 1')

    const id = UNKNOWN_SCHEMA_ID
    this.step(`The registry lacks the schema ${id}. The fix is to name its file in schemaOverrides, and to replay.`)
    await this.override(id, ORDER_SCHEMA)
    await this.configure()
    await this.sluice(`dlq replay --schema-id ${id} --yes`)
    await this.count({ isComplete: true })
  }

  private async schemaChange(): Promise<void> {
    this.step('The producers add a field to their schema. The table follows by itself.')
    await this.send(this.producers.ordersWithCarrier())
    await this.catchUp()
    for (const { version, columns } of (await describeTable(await this.config(), ORDERS_TOPIC)).columnChanges)
      for (const { path, to } of columns) show(`Version ${version} of the table adds the column ${path} (${to}).`)
    await this.count({ isComplete: true })
  }

  private async currentTable(): Promise<void> {
    const changes = stockChanges()
    const [{ sku }] = changes
    this.step(`The topic "${STOCK_TOPIC}" holds ${changes.length} JSON events with no schema. It joins the config:`)
    const dataset = { name: STOCK_TOPIC, topics: [STOCK_TOPIC], parser: 'json', key: 'string', current: CURRENT }
    this.moreDatasets.push(dataset)
    show(JSON.stringify(dataset))
    await Promise.all([this.configure(), this.send(this.producers.stock(changes))])
    await this.catchUp()
    const config = await this.config()
    const { columns } = await describeTable(config, STOCK_TOPIC)
    const inferred = columns.filter(({ path, type }) => !path.startsWith('_') && type !== 'struct')
    show(`${stockEvent(changes[0]).value} gives the columns`)
    show(`${inferred.map(({ path, type }) => `${path} (${type})`).join(', ')}.`)

    this.step(`Its current table, ${CURRENT.name}, has the newest row of each key. A tombstone deletes the row.`)
    for (const table of [STOCK_TOPIC, CURRENT.name]) {
      const rows = await readRows(config, table, ['sku', 'units'])
      const units = rows.filter((row) => row.sku === sku).map(({ units }) => units)
      show(`${table.padEnd(CURRENT.name.length)}  ${rows.length} rows; the units of ${sku}: ${units.join(', ')}`)
      if (table === STOCK_TOPIC) continue
      const newest = [...new Map(changes.map(({ sku, units }) => [sku, units]))].filter(([, units]) => units !== null)
      const found = rows.map(({ sku, units }) => [sku, Number(units)])
      if (!isDeepStrictEqual(found.sort(), newest.sort())) throw new Error(`${table} does not hold the newest rows`)
    }
  }

  private async farewell(): Promise<void> {
    const { folder, registry } = this
    const lake = join(folder, 'lake')
    const scan = (table: string) => `delta_scan('${join(lake, table).replaceAll("'", "''")}')`
    console.log(`\nThe tables are in ${lake}. Any Delta reader can query them:`)
    show(`DuckDB: SELECT carrier, count(*) FROM ${scan(ORDERS_TOPIC)} GROUP BY carrier;`)
    show(`        SELECT sum(units) FROM ${scan(CURRENT.name)};`)
    show(`Python: deltalake.DeltaTable(${JSON.stringify(join(lake, ORDERS_TOPIC))}).to_pyarrow_table()`)
    // Broker and registry end with the demo, so the config that stays needs neither.
    for (const [id, schema] of registry.schemas()) await this.override(id, schema)
    await this.configure({})
    console.log(`The other letters are still there. In ${folder}, try sluice dlq summary, or sluice console.`)
    console.log('Delete that folder when you are done.')
  }

  private step(text: string): void {
    console.log(`\n${++this.steps}. ${text}`)
  }

  private send(events: DemoEvents): Promise<void> {
    this.orders = this.orders.concat(events[ORDERS_TOPIC] ?? [])
    return this.topics.send(events)
  }

  private async sluice(command: string): Promise<void> {
    show(`$ sluice ${command}\n${await runNode([SLUICE, ...command.split(' ')], this.folder)}`)
  }

  private async catchUp(): Promise<void> {
    show('$ sluice run --until-caught-up')
    await runNode([...this.topics.daemon, '--until-caught-up'], this.folder)
  }

  private async count({ isComplete }: { isComplete: boolean }): Promise<void> {
    const { rows, letters, missing, doubled } = await takeCensus(await this.config(), this.orders)
    show(
      `In the table's files: ${rows} rows, ${letters} letters, ${missing} ${isComplete ? 'lost' : 'still to come'}, ${doubled} doubled.`,
    )
    if (doubled > 0 || (isComplete && missing > 0))
      throw new Error(`${join(this.folder, 'lake', ORDERS_TOPIC)} does not hold each event exactly once`)
  }

  private async override(id: number, schema: object): Promise<void> {
    this.schemaOverrides[id] = `${id}.avsc`
    await writeFile(join(this.folder, `${id}.avsc`), JSON.stringify(schema, null, 2))
  }

  private config() {
    return loadConfig(join(this.folder, 'sluice.json'))
  }

  private configure(servers: object = { kafka: this.topics.kafka, schemaRegistry: { url: this.registry.url } }) {
    const { schemaOverrides, moreDatasets } = this
    const orders = { name: ORDERS_TOPIC, topics: [ORDERS_TOPIC], key: 'string', batch: BATCH, schemaOverrides }
    const config = { ...servers, store: { url: 'lake' }, datasets: [orders, ...moreDatasets] }
    return writeFile(join(this.folder, 'sluice.json'), JSON.stringify(config, null, 2))
  }
}
