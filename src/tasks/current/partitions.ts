import type { PartitionName } from '../../core/source.ts'
import { expiryFloor } from '../../table/adjustments.ts'
import { byTopicId, type Epoch, epochsByPartition } from '../../table/epochs.ts'
import { partitionKey } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'

/** From this epoch and offset on, Kafka has given offsets out again. Adding `shift` puts them after all earlier ones. */
interface Restart {
  epoch: number
  offset: number
  shift: number
}

/**
 * A partition that a log has read. An event's *sequence* is its offset, raised past what came before if the partition was
 * cut or its topic recreated. So sequences rise with the events, and an event that was read twice has one.
 */
export class Partition {
  readonly topic: string
  readonly partition: number
  /** The sequence up to which earlier epochs have read. Below it, even ingest may bring an event late. */
  readonly readBefore: number = -Infinity
  /** Newest first. */
  private readonly restarts: Restart[] = []

  /** @param expiredBefore in microseconds */
  constructor(
    readonly id: number,
    { topic, partition }: PartitionName,
    epochs: Epoch[],
    readonly expiredBefore: number,
  ) {
    this.topic = topic
    this.partition = partition
    const topics = byTopicId(epochs)
    const topicOf = (epoch: Epoch) => topics.find((own) => own.includes(epoch))
    for (const [at, epoch] of epochs.entries()) {
      const offset = at > 0 && topicOf(epoch) !== topicOf(epochs[at - 1]) ? 0 : epoch.cutAt
      if (offset !== undefined)
        this.restarts.unshift({ epoch: epoch.epoch, offset, shift: Math.max(this.readBefore, 0) })
      if (at < epochs.length - 1) this.readBefore = Math.max(this.readBefore, this.sequenceOf(epoch.epoch, epoch.next))
    }
  }

  /** What no offset is raised by more. */
  get greatestShift(): number {
    return this.restarts[0]?.shift ?? 0
  }

  offsetOf(sequence: number): number {
    return sequence - (this.restarts.find(({ offset, shift }) => offset + shift <= sequence)?.shift ?? 0)
  }

  sequenceOf(epoch: number, offset: number): number {
    for (const restart of this.restarts)
      if (restart.epoch <= epoch && restart.offset <= offset) return offset + restart.shift
    return offset
  }
}

/** A log's partitions, as of one version. */
export class Partitions {
  readonly all: Partition[] = []
  private readonly byKey = new Map<string, Partition>()

  constructor(log: Table) {
    for (const epochs of epochsByPartition(log).values())
      this.add(epochs[0], epochs, (expiryFloor(log, epochs[0]) ?? -Infinity) * 1000)
  }

  of(name: PartitionName): Partition {
    return this.byKey.get(partitionKey(name)) ?? this.add(name, [], -Infinity)
  }

  /** Decides between equal timestamps. */
  compare(a: number, b: number): number {
    const [one, other] = [this.all[a], this.all[b]]
    return one.partition - other.partition || (one.topic < other.topic ? -1 : Number(one.topic > other.topic))
  }

  private add(name: PartitionName, epochs: Epoch[], expiredBefore: number): Partition {
    const partition = new Partition(this.all.length, name, epochs, expiredBefore)
    this.all.push(partition)
    this.byKey.set(partitionKey(name), partition)
    return partition
  }
}
