import type { DatasetConfig } from '../config/load.ts'
import { readsTopic } from '../config/routing.ts'
import { forEachLimited } from '../core/concurrency.ts'
import type { PartitionName, Source, SourcePartition } from '../core/source.ts'
import type { Dataset, Lake } from '../lake/lake.ts'
import { DatasetSink } from '../sink/dataset-sink.ts'
import type { SinkOptions } from '../sink/options.ts'
import type { Observer } from './monitor/state.ts'

/** Hands a source's partitions to one sink for each table that holds offsets. */
export class Sinks {
  /** Rejects when a sink cannot go on at all. */
  readonly failure: Promise<never>
  /** Topics that are not read, because the patterns of two datasets match them. */
  readonly contested = new Map<string, string>()
  readonly byTable = new Map<string, DatasetSink>()
  private fail!: (error: unknown) => void
  private isClosing = false
  /** Every member's partitions, asked for once after each assignment, however many sinks want them. */
  private existing: Promise<Map<string, SourcePartition[]>> | undefined

  constructor(
    private readonly lake: Lake,
    /** The config's entries that this member lands, each with its plugins loaded. */
    private readonly entries: Map<DatasetConfig, (dataset: Dataset) => SinkOptions>,
    private readonly source: Source,
    private readonly bounds?: { until: SinkOptions['until']; recheck(): void },
    private readonly observer?: Observer,
  ) {
    this.failure = new Promise((_, reject) => {
      this.fail = reject
    })
    this.failure.catch(() => {})
  }

  datasetOf(topic: string): Dataset | undefined {
    const [first, second] = [...this.entries.keys()].filter((config) => readsTopic(config, topic))
    if (!second) return first && this.lake.dataset(first, topic)
    const reason = `the topic ${topic} matches both ${first.name} and ${second.name}: add it to the exclude of one`
    if (!this.contested.has(topic)) this.lake.log.error({ topic, reason }, 'the topic is not read')
    this.contested.set(topic, reason)
    return undefined
  }

  assign(partitions: SourcePartition[]): void {
    if (this.isClosing) return
    this.existing = undefined
    const shares = this.byTableName(partitions)
    for (const [{ topic }] of shares.values()) this.sinkOf(topic)
    for (const [table, sink] of this.byTable) sink.assign(shares.get(table) ?? [])
  }

  /** Closes every sink, and then rejects with the first failure, if there was one. */
  async close(): Promise<void> {
    this.isClosing = true
    await forEachLimited(this.byTable.values(), Infinity, (sink) => sink.close())
  }

  /** The sink of the table that holds the topic's offsets. It stays idle until it is assigned partitions. */
  sinkOf(topic: string): DatasetSink | undefined {
    const dataset = this.datasetOf(topic)
    if (!dataset) return undefined
    const { name, config } = dataset
    const known = this.byTable.get(name)
    if (known) return known
    const { bounds, observer } = this
    const options: SinkOptions = {
      ...(this.entries.get(config)?.(dataset) as SinkOptions),
      start: { from: config.startFrom, partitions: () => this.partitionsOf(name) },
      until: bounds?.until,
      committed: (report) => observer?.committed(name, report),
      rolledBack: (code) => observer?.rolledBack(name, code),
    }
    const sink = new DatasetSink(options, bounds?.recheck)
    sink.done.catch(this.fail)
    this.byTable.set(name, sink)
    return sink
  }

  /** The partitions by the name of the table that holds their offsets. Those of a contested topic are in none. */
  byTableName<Partition extends PartitionName>(partitions: Iterable<Partition>): Map<string, Partition[]> {
    const tables = new Map<string, Partition[]>()
    const names = new Map<string, string>()
    for (const partition of partitions) {
      const { topic } = partition
      const name = names.get(topic) ?? this.datasetOf(topic)?.name
      if (name === undefined) continue
      names.set(topic, name)
      if (!tables.get(name)?.push(partition)) tables.set(name, [partition])
    }
    return tables
  }

  private async partitionsOf(table: string): Promise<SourcePartition[]> {
    this.existing ??= this.source.partitions().then((all) => this.byTableName(all))
    try {
      return (await this.existing).get(table) ?? []
    } catch (error) {
      this.existing = undefined
      throw error
    }
  }
}
