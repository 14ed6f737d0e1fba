import { checkBatches } from './batch-checksums.ts'
import { decompressRecords } from './batch-codecs.ts'
import { badChecksum, malformed } from './batch-faults.ts'
import * as header from './batch-header.ts'
import { type Cursor, RecordCursor } from './record-cursor.ts'
import { type AbortedTransaction, AbortedTransactions } from './transactions.ts'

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
    this.view = header.viewOf(reply)
    this.aborted = new AbortedTransactions(aborted)
  }

  open(start: number): void {
    const { view, reply } = this
    if (start === this.checked) this.checked = checkBatches(reply, view, start)
    if (start === this.checked) throw badChecksum()
    const attributes = view.getInt16(start + header.ATTRIBUTES)
    this.bytes = reply
    this.at = start + header.HEADER_SIZE
    this.end = header.batchEnd(view, start)
    this.left = view.getInt32(start + header.RECORD_COUNT)
    this.baseOffset = header.int64At(view, start + header.BASE_OFFSET)
    this.lastOffsetDelta = view.getInt32(start + header.LAST_OFFSET_DELTA)
    this.previousDelta = -1
    this.sharesTimestamp = (attributes & header.LOG_APPEND_TIME) !== 0
    this.baseTimestamp = header.firstTimestamp(view, start)
    if (this.left <= 0 || attributes & (header.CODEC | header.TRANSACTIONAL | header.CONTROL)) {
      this.openSpecialBatch(start, attributes)
    }
  }

  private openSpecialBatch(start: number, attributes: number): void {
    const { view, aborted } = this
    if (this.left < 0) throw malformed('it has a negative number of records')
    const isControl = (attributes & header.CONTROL) !== 0
    const lastOffset = this.baseOffset + this.lastOffsetDelta
    const mayBeAborted = (attributes & header.TRANSACTIONAL) !== 0 && aborted.remain
    const producerId = mayBeAborted ? view.getBigInt64(start + header.PRODUCER_ID) : 0n
    if (mayBeAborted && !isControl && aborted.covers(producerId, lastOffset)) {
      this.left = 0
      return
    }
    if (attributes & header.CODEC && this.at < this.end) {
      this.bytes = decompressRecords(attributes & header.CODEC, this.bytes.subarray(this.at, this.end))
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
