import type { DatasetConfig } from '../../config/load.ts'
import type { Capacity } from '../../core/capacity/capacity.ts'
import { systemClock as clock } from '../../core/clock.ts'
import { within } from '../../core/concurrency.ts'
import type { Source, SourcePartition } from '../../core/source.ts'
import type { DatasetSink } from '../../sink/dataset-sink.ts'
import { partitionKey } from '../../table/positions.ts'
import type { Sinks } from '../sinks.ts'
import { ElsewhereWatch } from './elsewhere.ts'
import { WatchedPartition } from './progress.ts'
import type { HoldState, MemberState, TableState } from './state.ts'

/** Short of the second that Kubernetes gives a probe. A later answer serves the next look. */
const BROKER_WAIT = 500

/** Gathers one member's state. It costs nothing while nobody looks. */
export class MemberWatch {
  private watched = new Map<SourcePartition, WatchedPartition>()

  private readonly elsewhere: ElsewhereWatch | undefined

  /** @param followed the datasets whose other partitions it also looks at */
  constructor(
    private readonly source: Source,
    private readonly capacity: Capacity,
    followed?: DatasetConfig[],
  ) {
    this.elsewhere = followed && new ElsewhereWatch(source, followed)
  }

  /** The member's partitions as the sinks are to get them. */
  partitions(assigned: SourcePartition[]): SourcePartition[] {
    this.watched = new Map(assigned.map((each) => [each, this.watched.get(each) ?? new WatchedPartition(each, clock)]))
    return [...this.watched.values()]
  }

  async look(sinks: Sinks): Promise<MemberState> {
    const own = [...this.watched.values()]
    const answers = Promise.all([...own.map((each) => each.learnEnd()), this.elsewhere?.look(sinks, own)])
    await within(BROKER_WAIT, answers, () => undefined)
    const { fetched, unpacked, rows } = this.capacity.memory
    return {
      isInGroup: 'membership' in this.source ? this.source.membership !== undefined : true,
      tables: Array.from(sinks.byTableName(this.watched.values()), ([name, partitions]) =>
        this.tableState(name, sinks.sinkOf(partitions[0].topic) as DatasetSink, partitions),
      ),
      elsewhere: this.elsewhere?.state,
      memory: Object.entries({ fetched, unpacked, rows }).map(([stage, { used, limit }]) => ({ stage, used, limit })),
    }
  }

  private tableState(name: string, sink: DatasetSink, partitions: WatchedPartition[]): TableState {
    const holds = new Map<string | undefined, HoldState>()
    for (const { source, hang } of sink.hangs)
      holds.set(source && partitionKey(source), { code: hang.code, isParked: false })
    for (const { source, hold } of sink.holds)
      holds.set(source && partitionKey(source), { code: hold.code, isParked: hold.retryAt === null })
    return {
      name,
      hold: holds.get(undefined),
      partitions: partitions.map((each) => ({
        ...{ topic: each.topic, partition: each.partition, lag: each.lag },
        level: this.capacity.turns.levelOf(each.topic),
        hold: holds.get(partitionKey(each)),
        isStalled: each.isStalled(sink.options.batch.maxAge),
      })),
    }
  }
}
