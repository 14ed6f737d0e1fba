import { viewOf } from '../../../core/bytes.ts'
import { type Slice, SPAN } from '../../../core/slice.ts'
import { LARGEST_POOLED } from '../protocol/lease.ts'
import { type AbortedTransaction, BatchCursor } from './batch-cursor.ts'
import { batchEnd, isOldFormat, leaderEpochAt, NO_EPOCH, offsetAfter } from './header.ts'
import { MessageCursor } from './message-cursor.ts'
import { type Cursor, SLICE_BYTES, type SliceTables } from './record-cursor.ts'
import { BatchFailure, unreadableBatch } from './unpack.ts'

/** A decompressed batch this large makes a slice of its own, which saves a copy. */
const LARGEST_MERGED = SLICE_BYTES / 4

export interface Batches {
  topic: string
  partition: number
  /** Whole batches that passed `surveyBatches`, whose codecs are loaded. */
  bytes: Buffer
  aborted: readonly AbortedTransaction[]
  /** The first offset wanted, which may lie inside the first batch. */
  from: number
}

/** Turns the batches of one fetch reply into slices of committed events. */
export class BatchWalk {
  private readonly view: DataView
  private readonly cursor: Cursor
  /** Where the open batch starts, and where the next does. */
  private opened = 0
  private at = 0
  private leaderEpoch = NO_EPOCH
  private position: number
  private sliceBytes: Buffer
  private merged: Buffer | undefined
  private mergedSize = 0
  private failure: unknown

  constructor(
    private readonly batches: Batches,
    private readonly tables: SliceTables,
  ) {
    const { bytes, aborted } = batches
    this.view = viewOf(bytes)
    this.cursor =
      bytes.length > 0 && isOldFormat(this.view, 0) ? new MessageCursor(bytes) : new BatchCursor(bytes, aborted)
    this.sliceBytes = batches.bytes
    this.position = batches.from
  }

  /** Whether `next` has no more to give, nor to throw. */
  get isDone(): boolean {
    return !this.failure && this.cursor.left === 0 && this.at === this.batches.bytes.length
  }

  /** The memory that it holds beside the reply. */
  get heldBytes(): number {
    const unpacked = new Set([this.sliceBytes, this.cursor.bytes])
    let bytes = this.tables.heldBytes
    for (const each of unpacked) if (each !== this.batches.bytes && each !== this.merged) bytes += each.length
    return bytes
  }

  /** Takes the last slice back, and lets go of an unpacked batch that has been read to its end. */
  letGo(): void {
    this.sliceBytes = this.batches.bytes
    if (this.cursor.left === 0) this.cursor.bytes = this.batches.bytes
  }

  /** Returns null at the end. Throws at a batch that cannot be read, once the events before it are handed out. */
  next(): Slice | null {
    const { tables } = this
    const { topic, partition } = this.batches
    const start = this.position
    tables.count = 0
    tables.size = 0
    try {
      if (!this.failure) this.fill(start)
    } catch (error) {
      if (tables.count > 0) this.position = Math.max(this.position, tables.offsets[tables.count - 1] + 1)
      const after = offsetAfter(this.view, this.opened)
      this.failure = error instanceof BatchFailure ? unreadableBatch(this.batches, this.position, error, after) : error
    }
    if (this.position === start) {
      if (this.failure) throw this.failure
      return null
    }
    const { count } = tables
    return {
      topic,
      partition,
      bytes: this.sliceBytes,
      count,
      offsets: tables.offsets.subarray(0, count),
      timestamps: tables.timestamps.subarray(0, count),
      spans: tables.spans.subarray(0, count * SPAN),
      isNeverReused: this.sliceBytes.length > LARGEST_POOLED,
      nextOffset: this.position,
      leaderEpoch: this.leaderEpoch === NO_EPOCH ? undefined : this.leaderEpoch,
    }
  }

  /** @param start the slice's first offset */
  private fill(start: number): void {
    const { cursor, tables, view } = this
    const { bytes, from } = this.batches
    while (!tables.full) {
      if (cursor.left === 0) {
        // Nothing can join a batch that is a slice's own buffer, so the next stays packed until that slice is done.
        const isAlone = tables.count > 0 && this.sliceBytes !== bytes && this.sliceBytes !== this.merged
        if (this.at === bytes.length || isAlone) return
        const leaderEpoch = leaderEpochAt(view, this.at)
        if (leaderEpoch !== this.leaderEpoch && this.position > start) return
        this.leaderEpoch = leaderEpoch
        this.opened = this.at
        this.at = batchEnd(view, this.at)
        cursor.open(this.opened)
      }
      if (cursor.left > 0) {
        if ((tables.count === 0 || cursor.bytes !== this.sliceBytes) && !this.joinSlice()) return
        cursor.readInto(tables, from)
      }
      this.position = cursor.nextOffset
    }
  }

  /** A slice has one buffer. Brings the cursor's records into it, or returns false if they must start the next. */
  private joinSlice(): boolean {
    const { cursor, tables } = this
    const size = cursor.end - cursor.at
    if (tables.count === 0) {
      if (cursor.bytes === this.batches.bytes || cursor.bytes === this.merged || size > LARGEST_MERGED) {
        this.sliceBytes = cursor.bytes
        return true
      }
      this.merged = tables.merged
      this.mergedSize = 0
      this.sliceBytes = this.merged
    }
    if (this.sliceBytes !== this.merged || this.mergedSize + size > SLICE_BYTES) return false
    cursor.bytes.copy(this.merged, this.mergedSize, cursor.at, cursor.end)
    cursor.bytes = this.merged
    cursor.at = this.mergedSize
    this.mergedSize += size
    cursor.end = this.mergedSize
    return true
  }
}
