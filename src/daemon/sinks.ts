import { homeTableName, readsTopic } from '../config/routing.ts'
import type { Log } from '../core/log.ts'
import type { PartitionName, Source, SourcePartition } from '../core/source.ts'
import type { Dataset } from '../lake/dataset.ts'
import { DatasetSink } from '../sink/dataset-sink.ts'
import type { SinkOptions } from '../sink/options.ts'

/** Hands a source's partitions to one sink for each table that holds offsets. */
export class Sinks {
  /** Rejects when a sink cannot go on at all. */
  readonly failure: Promise<never>
  /** Topics that are not read, because the patterns of two datasets match them. */
  readonly contested = new Map<string, string>()
  private fail!: (error: unknown) => void
  private readonly byTable = new Map<string, DatasetSink>()
  private isClosing = false
  /** Every member's partitions, asked for once after each assignment, however many sinks want them. */
  private existing: Promise<Map<string, SourcePartition[]>> | undefined

  constructor(
    private readonly datasets: Dataset[],
    private readonly source: Source,
    private readonly log: Log,
    private readonly bounds?: { until: SinkOptions['until']; recheck(): void },
  ) {
    this.failure = new Promise((_, reject) => {
      this.fail = reject
    })
    this.failure.catch(() => {})
  }

  get all(): [table: string, sink: DatasetSink][] {
    return [...this.byTable]
  }

  datasetOf(topic: string): Dataset | undefined {
    const [first, second] = this.datasets.filter(({ config }) => readsTopic(config, topic))
    if (!second) return first
    const reason = `the topic ${topic} matches both ${first.config.name} and ${second.config.name}: add it to the exclude of one`
    if (!this.contested.has(topic)) this.log.error({ topic, reason }, 'the topic is not read')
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
    const results = await Promise.allSettled([...this.byTable.values()].map((sink) => sink.close()))
    for (const result of results) if (result.status === 'rejected') throw result.reason
  }

  /** The sink of the table that holds the topic's offsets. It stays idle until it is assigned partitions. */
  sinkOf(topic: string): DatasetSink | undefined {
    const dataset = this.datasetOf(topic)
    if (!dataset) return undefined
    const table = homeTableName(dataset.config.name, topic)
    let sink = this.byTable.get(table)
    if (!sink) {
      const start = { from: dataset.config.startFrom, partitions: () => this.partitionsOf(table) }
      sink = new DatasetSink({ ...dataset.sinkOptions(topic), start, until: this.bounds?.until }, this.bounds?.recheck)
      sink.done.catch(this.fail)
      this.byTable.set(table, sink)
    }
    return sink
  }

  /** The partitions by the name of the table that holds their offsets. Those of a contested topic are in none. */
  byTableName<Partition extends PartitionName>(partitions: Iterable<Partition>): Map<string, Partition[]> {
    const tables = new Map<string, Partition[]>()
    for (const partition of partitions) {
      const dataset = this.datasetOf(partition.topic)
      if (!dataset) continue
      const name = homeTableName(dataset.config.name, partition.topic)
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
