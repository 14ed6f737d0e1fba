import type { Header } from '../../core/event.ts'
import { type Slice, SPAN, VALUE_LENGTH, VALUE_START } from '../../core/slice.ts'
import type { Records } from '../../formats/container.ts'

const SLICE_BYTES = 512 << 10
const SLICE_RECORDS = 8192

/** Gathers records into slices of a good size, whatever the size of their blocks. Each slice reuses the last one's memory. */
export class SlicePacker {
  count = 0
  isFull = false
  private size = 0
  private readonly own = Buffer.allocUnsafe(SLICE_BYTES)
  private bytes: Buffer = this.own
  private readonly offsets = new Float64Array(SLICE_RECORDS)
  private readonly timestamps = new Float64Array(SLICE_RECORDS).fill(Number.NaN)
  /** No record has a key or headers of its own. */
  private readonly spans = new Int32Array(SLICE_RECORDS * SPAN).fill(-1)

  /** Adds records from `from` up to `to`, or until it is full, and returns how far it came. Record 0 has offset `base`. */
  add({ bytes, bounds }: Records, from: number, to: number, base: number): number {
    const { offsets, spans } = this
    // A record that fills a slice alone is left where it is.
    const staysInBlock = this.count === 0 && bounds[from + 1] - bounds[from] > SLICE_BYTES
    const shift = staysInBlock ? 0 : this.size - bounds[from]
    const limit = staysInBlock ? bounds[from + 1] : SLICE_BYTES - shift
    const last = Math.min(to, from + SLICE_RECORDS - this.count)
    let { count } = this
    let index = from
    for (; index < last && bounds[index + 1] <= limit; index++, count++) {
      offsets[count] = base + index
      spans[count * SPAN + VALUE_START] = bounds[index] + shift
      spans[count * SPAN + VALUE_LENGTH] = bounds[index + 1] - bounds[index]
    }
    if (staysInBlock) this.bytes = bytes
    else this.size += bytes.copy(this.bytes, this.size, bounds[from], bounds[index])
    this.count = count
    this.isFull = staysInBlock || index < to || count === SLICE_RECORDS
    return index
  }

  /** At least one record must have been added. */
  take(topic: string, commonHeaders: Header[]): Slice {
    const { bytes, count, timestamps, spans } = this
    const offsets = this.offsets.subarray(0, count)
    const nextOffset = offsets[count - 1] + 1
    this.clear()
    return { topic, partition: 0, bytes, count, offsets, timestamps, spans, nextOffset, commonHeaders }
  }

  clear(): void {
    this.count = 0
    this.size = 0
    this.isFull = false
    this.bytes = this.own
  }
}
