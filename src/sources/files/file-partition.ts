import { Mutex } from '../../core/concurrency.ts'
import type { Header } from '../../core/event.ts'
import { type Slice, SPAN, sliceOf, VALUE_LENGTH, VALUE_START } from '../../core/slice.ts'
import type { PartitionReader, SourcePartition } from '../../core/source.ts'
import type { Damage, Records } from '../../formats/container.ts'
import { type ContainerFile, offsetsOfEmpty } from './container-file.ts'
import { FileWindow } from './file-window.ts'

/** What a set of files shares: they are read one at a time, so that any number need one descriptor and one buffer. */
export class ReadingRoom {
  readonly packer = new SlicePacker()
  private readonly mutex = new Mutex()

  /** Resolves to the function that leaves again. */
  enter(): Promise<() => void> {
    return new Promise((entered) => void this.mutex.run(() => new Promise<void>((leave) => entered(leave))))
  }
}

/** The records of a file that land under one topic: all of them, unless it has grown from a file that came before. */
export interface Stretch {
  file: ContainerFile
  topic: string
  topicId: string
  start: number
  end: number
}

/** A container file as a log whose offsets are the positions of its records. A damaged block is one event. */
export class FilePartition implements SourcePartition {
  readonly partition = 0
  readonly file: ContainerFile
  readonly topic: string
  readonly topicId: string
  /** How far the latest reader has come. */
  bytesRead = 0
  /** The blocks that readers could not split into records: how many, and what is wrong with the first. */
  unreadable: (Damage & { blocks: number }) | undefined
  private lastUnreadable = -1

  constructor(
    readonly stretch: Stretch,
    private readonly room: ReadingRoom,
  ) {
    this.file = stretch.file
    this.topic = stretch.topic
    this.topicId = stretch.topicId
  }

  /** Up to the file's end: another command may have landed the stretch's topic past what this file shares of it. */
  async range() {
    return { start: this.stretch.start, end: this.file.end }
  }

  /** Records have no timestamps. */
  async offsetAt(): Promise<number> {
    return this.file.end
  }

  /** Unlike a topic's reader, this one also resolves to null at the end. */
  read(from: number): PartitionReader {
    const closing = new AbortController()
    const slices = this.slices(from, closing.signal)
    return {
      next: async () => {
        const { value } = await slices.next()
        return closing.signal.aborted ? null : (value ?? null)
      },
      close() {
        closing.abort()
        slices.return().catch(() => {})
      },
    }
  }

  private async *slices(from: number, closed: AbortSignal): AsyncGenerator<Slice, void> {
    const leave = await this.room.enter()
    let window: FileWindow | undefined
    try {
      if (closed.aborted) return
      window = await FileWindow.open(this.file.path, this.file.stats)
      yield* this.pack(window, from, closed)
    } finally {
      await window?.close().catch(() => {})
      leave()
    }
  }

  private noteUnreadable(position: number, damage: Damage): void {
    // A batch that is tried again reads the same blocks again.
    if (position <= this.lastUnreadable) return
    this.lastUnreadable = position
    this.unreadable ??= { ...damage, blocks: 0 }
    this.unreadable.blocks++
  }

  private async *pack(window: FileWindow, from: number, closed: AbortSignal): AsyncGenerator<Slice, void> {
    const { topic } = this
    const { blocks, splitter } = await this.file.open(window)
    const { packer } = this.room
    const headers = splitter.headers()
    packer.clear()
    let next = 0
    for await (const block of blocks) {
      if (closed.aborted) return
      if (next >= this.stretch.end) break
      const base = next
      next += block.count || (await offsetsOfEmpty(block, splitter))
      this.bytesRead = window.position
      const first = Math.max(base, from)
      if (first >= next) continue
      const records = await splitter.split(block)
      if ('bounds' in records) {
        for (let index = first - base; index < block.count; ) {
          index = packer.add(records, index, block.count, base)
          if (packer.isFull) yield packer.take(topic, headers)
        }
      } else {
        if (packer.count > 0) yield packer.take(topic, headers)
        this.noteUnreadable(block.position, records)
        const event = { offset: BigInt(first), timestamp: null, key: null, value: block.raw, headers: [] }
        const commonHeaders = splitter.headers(records)
        yield { ...sliceOf(topic, 0, [event], next), commonHeaders, isNeverReused: true }
      }
    }
    if (packer.count > 0) yield packer.take(topic, headers)
  }
}

const SLICE_BYTES = 512 << 10
const SLICE_RECORDS = 8192

/** Gathers records into slices of a good size, whatever the size of their blocks. Each slice reuses the last one's memory. */
class SlicePacker {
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
  add({ bytes, bounds, ends }: Records, from: number, to: number, base: number): number {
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
      spans[count * SPAN + VALUE_LENGTH] = (ends ? ends[index] : bounds[index + 1]) - bounds[index]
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
