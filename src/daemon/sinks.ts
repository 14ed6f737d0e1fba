import type { DatasetConfig } from '../config/load.ts'
import { isInFolder, readsTopic } from '../config/routing.ts'
import { forEachLimited } from '../core/concurrency.ts'
import type { PartitionName, Source, SourcePartition } from '../core/source.ts'
import type { Dataset, Lake } from '../lake/lake.ts'
import { DatasetSink } from '../sink/dataset-sink.ts'
import type { SinkOptions } from '../sink/options.ts'
import { replacerFor } from '../tasks/reload/replacer.ts'
import { TaskWidener } from '../tasks/widen/widener.ts'
import type { Observer } from './monitor/state.ts'
import { sharePartition } from './shared-partition.ts'

/** Partitions by the name of the table that holds their offsets. */
export type Shares<Partition = SourcePartition> = Map<string, Partition[]>

/** Hands a source's partitions to one sink for each table that holds offsets. A topic may feed several. */
export class Sinks {
  /** Rejects when a sink cannot go on at all. */
  readonly failure: Promise<never>
  /** Topics that are not read, because the patterns of two datasets would put them in one folder. */
  readonly contested = new Map<string, string>()
  readonly byTable = new Map<string, DatasetSink>()
  private readonly byTopic = new Map<string, Dataset[]>()
  private readonly byName = new Map<string, Dataset>()
  /** For each of the member's partitions, what each of its datasets reads, in their order. */
  private readonly shared = new WeakMap<SourcePartition, SourcePartition[]>()
  private readonly wideners: TaskWidener[] = []
  private fail!: (error: unknown) => void
  private isClosing = false
  /** Every member's partitions, asked for once after each assignment, however many sinks want them. */
  private existing: Promise<Shares> | undefined

  constructor(
    private readonly lake: Lake,
    /** The config's entries that this member lands, each with its plugins loaded. */
    private readonly entries: Map<DatasetConfig, (dataset: Dataset) => SinkOptions>,
    private readonly source: Source,
    private readonly bounds?: { until: SinkOptions['until']; recheck(): void },
    private readonly observer?: Pick<Observer, 'committed' | 'rolledBack'>,
  ) {
    this.failure = new Promise((_, reject) => {
      this.fail = reject
    })
    this.failure.catch(() => {})
  }

  /** Gives each table partitions of its own. One that stays is the same object each time. */
  share(partitions: SourcePartition[]): Shares {
    return this.group(partitions, (partition, index, count) => {
      const shared = this.shared.get(partition) ?? sharePartition(partition, count)
      this.shared.set(partition, shared)
      return shared[index]
    })
  }

  assign(shares: Shares): void {
    if (this.isClosing) return
    this.existing = undefined
    for (const table of shares.keys()) this.sinkOf(table)
    for (const [table, sink] of this.byTable) sink.assign(shares.get(table) ?? [])
  }

  /** Closes every sink, and then rejects with the first failure, if there was one. */
  async close(): Promise<void> {
    this.isClosing = true
    await forEachLimited(this.byTable.values(), Infinity, (sink) => sink.close()).finally(() =>
      Promise.all(this.wideners.map((widener) => widener.stop())),
    )
  }

  /** The sink of a table that some shares have named. It stays idle until it is assigned partitions. */
  sinkOf(name: string): DatasetSink {
    const known = this.byTable.get(name)
    if (known) return known
    const { bounds, observer } = this
    const dataset = this.byName.get(name) as Dataset
    const loaded = this.entries.get(dataset.config)?.(dataset) as SinkOptions
    const widener = new TaskWidener(dataset)
    this.wideners.push(widener)
    const options: SinkOptions = {
      ...loaded,
      rows: { ...loaded.rows, widener },
      start: { from: dataset.config.startFrom, partitions: () => this.partitionsOf(name) },
      until: bounds?.until,
      replacer: replacerFor(dataset, 'rewind'),
      committed: (report) => observer?.committed(name, report),
      rolledBack: (code) => observer?.rolledBack(name, code),
    }
    const sink = new DatasetSink(options, bounds?.recheck)
    sink.done.catch(this.fail)
    this.byTable.set(name, sink)
    return sink
  }

  datasetsIn(shares: Shares<PartitionName>): Dataset[] {
    return Array.from(shares.keys(), (name) => this.byName.get(name) as Dataset)
  }

  /** For partitions that are only looked at. Those of a contested topic are in no share. */
  byTableName<Partition extends PartitionName>(partitions: Iterable<Partition>): Shares<Partition> {
    return this.group(partitions, (partition) => partition)
  }

  private group<Partition extends PartitionName>(
    partitions: Iterable<Partition>,
    partOf: (partition: Partition, index: number, count: number) => Partition,
  ): Shares<Partition> {
    const shares: Shares<Partition> = new Map()
    for (const partition of partitions) {
      const datasets = this.datasetsOf(partition.topic)
      for (const [index, { name }] of datasets.entries()) {
        const part = partOf(partition, index, datasets.length)
        if (!shares.get(name)?.push(part)) shares.set(name, [part])
      }
    }
    return shares
  }

  private datasetsOf(topic: string): Dataset[] {
    const datasets = this.byTopic.get(topic) ?? this.route(topic)
    this.byTopic.set(topic, datasets)
    return datasets
  }

  private route(topic: string): Dataset[] {
    const readers = [...this.entries.keys()].filter((config) => readsTopic(config, topic))
    const datasets = readers.map((config) => this.lake.dataset(config, topic))
    for (const inner of datasets) {
      const outer = datasets.find((other) => other !== inner && isInFolder(inner.name, other.name))
      if (!outer) continue
      const both = `${inner.config.name} and ${outer.config.name}`
      const reason = `the topic ${topic} matches both ${both}, which would share the folder ${outer.name}: rename one, or add the topic to its exclude`
      this.lake.log.error({ topic, reason }, 'the topic is not read')
      this.contested.set(topic, reason)
      return []
    }
    for (const dataset of datasets) this.byName.set(dataset.name, dataset)
    return datasets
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
