import * as zstd from '@bokuweb/zstd-wasm'
import { crc32c } from '@node-rs/crc32'
import { compressFrameSync } from 'lz4-napi'
import * as at from '../dist/sources/kafka/batches/header.js'

/** A broker refuses a batch of over a mebibyte. */
const FULL_BYTES = 800_000
const LONGEST_RECORD = 1.25 * 2 ** 20
/** The default of Kafka's producers. */
const ZSTD_LEVEL = 3

await zstd.init()
const CODECS = {
  none: { id: 0, compress: (records) => records },
  lz4: { id: 3, compress: compressFrameSync },
  zstd: { id: 4, compress: (records) => zstd.compress(records, ZSTD_LEVEL) },
}

const varintSize = (number) => Math.ceil((32 - Math.clz32((number << 1) | 1)) / 7)

/** Gathers one partition's events into Kafka's record batches. Their times must not fall. */
export class RecordBatch {
  count = 0
  #records
  #end = 0
  #firstTime = 0
  #lastTime = 0

  constructor({ batchEvents, codec, fullBytes = FULL_BYTES }) {
    this.#records = Buffer.allocUnsafe(fullBytes + LONGEST_RECORD)
    this.fullBytes = fullBytes
    this.mostEvents = batchEvents
    this.codec = CODECS[codec]
  }

  get isFull() {
    return this.count === this.mostEvents || this.#end > this.fullBytes
  }

  add({ time, key, value }) {
    if (this.count === 0) this.#firstTime = time
    this.#lastTime = time
    const numbers = [time - this.#firstTime, this.count++, key.length, value.length]
    const [attributes, headerCount] = [0, 0]
    this.#varint(numbers.reduce((size, number) => size + varintSize(number), 2 + key.length + value.length))
    this.#varint(attributes)
    this.#varint(numbers[0])
    this.#varint(numbers[1])
    this.#bytes(key)
    this.#bytes(value)
    this.#varint(headerCount)
  }

  take() {
    const batch = Buffer.concat([
      Buffer.alloc(at.HEADER_SIZE),
      this.codec.compress(this.#records.subarray(0, this.#end)),
    ])
    batch.writeInt32BE(batch.length - at.LEADER_EPOCH, at.LENGTH)
    batch[at.MAGIC] = 2
    batch.writeInt16BE(this.codec.id, at.ATTRIBUTES)
    batch.writeInt32BE(this.count - 1, at.LAST_OFFSET_DELTA)
    batch.writeBigInt64BE(BigInt(this.#firstTime), at.BASE_TIMESTAMP)
    batch.writeBigInt64BE(BigInt(this.#lastTime), at.MAX_TIMESTAMP)
    batch.fill(0xff, at.PRODUCER_ID, at.RECORD_COUNT) // no producer id, epoch or sequence
    batch.writeInt32BE(this.count, at.RECORD_COUNT)
    batch.writeUInt32BE(crc32c(batch.subarray(at.ATTRIBUTES)), at.CRC)
    this.count = this.#end = 0
    return batch
  }

  #bytes(bytes) {
    this.#varint(bytes.length)
    this.#records.set(bytes, this.#end)
    this.#end += bytes.length
  }

  #varint(number) {
    let rest = number << 1
    for (; rest > 0x7f; rest >>>= 7) this.#records[this.#end++] = rest | 0x80
    this.#records[this.#end++] = rest
  }
}
