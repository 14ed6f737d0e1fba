import { viewOf } from '../../../core/bytes.ts'
import {
  ATTRIBUTES,
  BASE_OFFSET,
  batchEnd,
  CODEC,
  CONTROL,
  checkBatches,
  firstTimestamp,
  HEADER_SIZE,
  int64At,
  LAST_OFFSET_DELTA,
  LOG_APPEND_TIME,
  PRODUCER_ID,
  RECORD_COUNT,
  TRANSACTIONAL,
} from './header.ts'
import { type Cursor, RecordCursor } from './record-cursor.ts'
import { badChecksum, decompressRecords, malformed } from './unpack.ts'

const ABORT = 0

/** Opens batches of format 2, and passes over those that are transaction markers or were aborted. */
export class BatchCursor extends RecordCursor implements Cursor {
  private readonly view: DataView
  private readonly aborted: AbortedTransactions
  /** Where the batches with a checked CRC end. */
  private checked = 0

  constructor(
    private readonly reply: Buffer,
    aborted: readonly AbortedTransaction[],
  ) {
    super(reply)
    this.view = viewOf(reply)
    this.aborted = new AbortedTransactions(aborted)
  }

  open(start: number): void {
    const { view, reply } = this
    if (start === this.checked) this.checked = checkBatches(reply, view, start)
    if (start === this.checked) throw badChecksum()
    const attributes = view.getInt16(start + ATTRIBUTES)
    this.bytes = reply
    this.at = start + HEADER_SIZE
    this.end = batchEnd(view, start)
    this.left = view.getInt32(start + RECORD_COUNT)
    this.baseOffset = int64At(view, start + BASE_OFFSET)
    this.lastOffsetDelta = view.getInt32(start + LAST_OFFSET_DELTA)
    this.previousDelta = -1
    this.sharesTimestamp = (attributes & LOG_APPEND_TIME) !== 0
    this.baseTimestamp = firstTimestamp(view, start)
    if (this.left <= 0 || attributes & (CODEC | TRANSACTIONAL | CONTROL)) {
      this.openSpecialBatch(start, attributes)
    }
  }

  private openSpecialBatch(start: number, attributes: number): void {
    const { view, aborted } = this
    if (this.left < 0) throw malformed('it has a negative number of records')
    const isControl = (attributes & CONTROL) !== 0
    const lastOffset = this.baseOffset + this.lastOffsetDelta
    const mayBeAborted = (attributes & TRANSACTIONAL) !== 0 && aborted.remain
    const producerId = mayBeAborted ? view.getBigInt64(start + PRODUCER_ID) : 0n
    if (mayBeAborted && !isControl && aborted.covers(producerId, lastOffset)) {
      this.left = 0
      return
    }
    if (attributes & CODEC && this.at < this.end) {
      this.bytes = decompressRecords(attributes & CODEC, this.bytes.subarray(this.at, this.end))
      this.at = 0
      this.end = this.bytes.length
    }
    if (this.left === 0 && this.at < this.end) throw malformed('it holds records but counts none')
    if (isControl && this.left > 0) {
      if (mayBeAborted && this.controlType() === ABORT) aborted.abortMarker(producerId, lastOffset)
      this.left = 0
    }
  }
}

export interface AbortedTransaction {
  producerId: bigint
  firstOffset: number
}

/** Follows which producers are inside an aborted transaction, as the batches of one reply pass in order. */
class AbortedTransactions {
  /** The next to begin comes last. Brokers list them in the order in which they were aborted. */
  private readonly ahead: AbortedTransaction[]
  private readonly open = new Set<bigint>()

  constructor(aborted: readonly AbortedTransaction[]) {
    this.ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset)
  }

  /** False once no batch that is still to come can be aborted. */
  get remain(): boolean {
    return this.ahead.length > 0 || this.open.size > 0
  }

  covers(producerId: bigint, lastOffset: number): boolean {
    this.advance(lastOffset)
    return this.open.has(producerId)
  }

  abortMarker(producerId: bigint, offset: number): void {
    this.advance(offset)
    this.open.delete(producerId)
  }

  private advance(offset: number): void {
    for (let next = this.ahead.at(-1); next && next.firstOffset <= offset; next = this.ahead.at(-1)) {
      this.open.add(next.producerId)
      this.ahead.pop()
    }
  }
}
