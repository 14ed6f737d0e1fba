import { gzipSync } from 'node:zlib'
import { crc32c } from '@node-rs/crc32'
import { compressFrameSync } from 'lz4-napi'
import { loadCompressor } from '../../../src/core/codecs/compress.ts'
import { eventAt, varint } from '../../../src/core/slice.ts'
import { surveyBatches } from '../../../src/sources/kafka/batches/header.ts'
import { SliceTables } from '../../../src/sources/kafka/batches/record-cursor.ts'
import { loadCodecs } from '../../../src/sources/kafka/batches/unpack.ts'
import { BatchWalk } from '../../../src/sources/kafka/batches/walk.ts'

const COMPRESSORS = [
  (bytes) => bytes,
  gzipSync,
  (await loadCompressor('snappy')).compress,
  compressFrameSync,
  (await loadCompressor('zstd')).compress,
]
await loadCodecs(0xff)

const sized = (text) => (text == null ? [varint(-1)] : [varint(Buffer.byteLength(text)), Buffer.from(text)])

function record({ delta, time = 0, key, value, headers = [] }) {
  const fields = [varint(time), varint(delta), ...sized(key), ...sized(value), varint(headers.length)]
  const body = Buffer.concat([Buffer.alloc(1), ...fields, ...headers.flat().flatMap(sized)])
  return Buffer.concat([varint(body.length), body])
}

/** Records are values, or objects with `delta`, `time`, `key`, `value` and `headers`. */
export function batch(base, items, options = {}) {
  const records = items.map((item, delta) => (typeof item === 'string' ? { delta, value: item } : { delta, ...item }))
  const { codec = 0, flags = 0, producer, time = 1000, maxTime = time, lastDelta = records.at(-1).delta } = options
  const body = records.length > 0 ? COMPRESSORS[codec](Buffer.concat(records.map(record))) : Buffer.alloc(0)
  const bytes = Buffer.concat([Buffer.alloc(61), body])
  bytes.writeBigInt64BE(BigInt(base), 0)
  bytes.writeInt32BE(bytes.length - 12, 8)
  bytes.writeInt32BE(options.epoch ?? 3, 12)
  bytes[16] = 2
  bytes.writeInt16BE(codec | flags | (producer === undefined ? 0 : 16), 21)
  bytes.writeInt32BE(lastDelta, 23)
  bytes.writeBigInt64BE(BigInt(time), 27)
  bytes.writeBigInt64BE(BigInt(maxTime), 35)
  bytes.writeBigInt64BE(producer ?? -1n, 43)
  bytes.writeInt32BE(records.length, 57)
  return sealed(bytes)
}

export function sealed(bytes) {
  bytes.writeUInt32BE(crc32c(bytes.subarray(21)), 17)
  return bytes
}

export const marker = (offset, producer, outcome) =>
  batch(offset, [{ key: Buffer.from([0, 0, 0, outcome === 'abort' ? 0 : 1]), value: Buffer.alloc(6) }], {
    producer,
    flags: 32,
  })

const tables = new SliceTables()

/** Reads batches as a reader would read one reply. */
export function walk(batches, { from = 0, aborted = [], inspect = () => {} } = {}) {
  const records = Buffer.concat(batches)
  const survey = surveyBatches(records, from)
  const slices = new BatchWalk(
    { topic: 't', partition: 0, bytes: records.subarray(0, survey.size), aborted, from },
    tables,
  )
  const result = { events: [], values: [], counts: [], nextOffset: from, error: survey.damage, survey }
  for (;;) {
    let slice = null
    try {
      slice = slices.next()
    } catch (error) {
      result.error = error.message
      result.failure = error
    }
    if (!slice) return result
    inspect(slice)
    for (let index = 0; index < slice.count; index++) {
      const event = eventAt(slice, index, 0)
      result.events.push(event)
      result.values.push(`${event.value}`)
    }
    result.counts.push(slice.count)
    result.nextOffset = slice.nextOffset
  }
}

/** Whole numbers below a bound, the same for each seed. */
export function seededRandom(seed) {
  let state = seed
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    return Math.floor((state / 2 ** 32) * bound)
  }
}
