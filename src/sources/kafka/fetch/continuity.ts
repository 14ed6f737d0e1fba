import { NO_TOPIC_ID, type OffsetRange, type PositionLoss, PositionLostError } from '../../../core/source.ts'
import { NO_EPOCH, type Survey } from '../batches/header.ts'
import type { Cluster } from '../cluster.ts'
import { confirmTopic, intactUpTo, isSameLeader, offsetRange, type PartitionId, sharedUpTo } from '../offsets.ts'
import { READ_UNCOMMITTED, type SharedEpoch } from '../protocol/fetch-request.ts'
import type { Leader } from '../protocol/metadata-request.ts'
import type { FetchReply } from './fetcher.ts'

// Offsets alone do not show that a log is still the one that was read. After an unclean election Kafka cuts the log and
// writes other events at the same offsets, and a recreated topic starts again from 0.
//
// A feed's place is therefore an offset with the leader epoch of the offset before it. From Fetch 12 on, the broker checks
// that epoch, and from Fetch 13 on the topic's id. With older versions Sluice checks them itself: it asks the leader where
// the epoch ends unless the reply goes on in the same epoch, and looks the topic up again after a pause. No single reply is
// taken as proof of a loss. `examine` asks the present leader, and only then throws `PositionLostError`.

/** In a longer pause the topic may have been recreated. Fetches that follow closely would have met its deletion. */
const NAME_HOLDS = 1000

/** Where a log is to be read on. */
export interface Place {
  offset: number
  /** The leader epoch of the offset before it, or `NO_EPOCH`. */
  lastEpoch: number
}

/** Keeps a feed's place, and makes sure that the log still goes on from there. */
export class Continuity {
  /** Whether the leader has found the place intact since the last failure. */
  private isVouchedFor = false
  private acceptedAt = -Infinity

  constructor(
    private readonly id: PartitionId,
    public place: Place,
    private readonly cluster: Cluster,
  ) {}

  /** Starts the checks that an older version of Fetch leaves out, if this reply needs any before it is believed. */
  screen({ checkedEpoch, checkedTopicId, sentAt }: FetchReply, survey: Survey): Promise<unknown> | undefined {
    const { lastEpoch } = this.place
    // Each epoch has one leader, so a batch of the same epoch follows what was read.
    const follows = survey.size > 0 ? survey.firstEpoch === lastEpoch : this.isVouchedFor
    if (!checkedEpoch && lastEpoch !== NO_EPOCH && !follows) return this.examine()
    const doubtsName = !checkedTopicId && this.id.topicId !== NO_TOPIC_ID && sentAt - this.acceptedAt > NAME_HOLDS
    return doubtsName ? confirmTopic(this.cluster, this.id) : undefined
  }

  accept({ size, nextOffset, lastEpoch }: Survey): void {
    this.acceptedAt = performance.now()
    if (size > 0) this.place = { offset: nextOffset, lastEpoch }
  }

  interrupt(): void {
    this.isVouchedFor = false
  }

  /**
   * Rejects with a `PositionLostError` if the place is lost. A broker that has just lost or gained the lead can be
   * wrong about that, so whatever a fetch has said, the leader is asked anew.
   * @param warning what a broker said in reply to a fetch, while we took it for the leader
   */
  async examine(warning?: { diverging: SharedEpoch; from: Leader | undefined }): Promise<void> {
    const { cluster, id } = this
    const { offset, lastEpoch } = this.place
    let intact = lastEpoch === NO_EPOCH ? undefined : await intactUpTo(cluster, id, offset, lastEpoch)
    // An open transaction holds the stable offset back, which is no loss.
    const range = await offsetRange(cluster, id, READ_UNCOMMITTED)
    if (warning && isSameLeader(warning.from, cluster.topics.get(id.topic)?.leaders[id.partition])) {
      intact ??= sharedUpTo(warning.diverging, offset, lastEpoch)
    }
    const loss = lossAt(offset, range, intact)
    if (loss) throw new PositionLostError(id.topic, id.partition, loss)
    // A log without epochs refuses every fetch that names one.
    if (intact === undefined) this.place = { offset, lastEpoch: NO_EPOCH }
    this.isVouchedFor = true
  }
}

function lossAt(expected: number, range: OffsetRange, intact: number | undefined): PositionLoss | undefined {
  if (intact !== undefined && intact < Math.min(expected, range.end)) return { kind: 'diverged', expected, at: intact }
  if (expected < range.start) return { kind: 'expired', expected, range }
  // A new leader may have the whole log, and not yet have moved its high watermark to the end.
  return expected > range.end && intact !== expected ? { kind: 'truncated', expected, range } : undefined
}
