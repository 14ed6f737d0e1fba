import { crc32 } from '@node-rs/crc32'
import { FORMATS } from './formats.mjs'
import { below, pick, rank, seeded } from './values.mjs'

const SEED = 1
const FIRST_TIME = Date.UTC(2026, 2, 1)
const DAY = 86_400_000
const CHUNK_BYTES = 1 << 20
const LONGEST_EVENT = 1 << 20
const HEADER_BYTES = 16

/** Each gives the new end of an event that it has spoiled. */
const DAMAGE = [
  (_chunk, start, end, random) => start + 5 + below(random, end - start - 5),
  (chunk, _start, end) => chunk.writeUInt8(1, end),
  (chunk, start, end) => {
    chunk[start] = '{'.charCodeAt(0)
    return end
  },
]

export const emptyTally = () => ({ events: 0, bytes: 0, bad: 0, badChecksum: 0 })

/** The checksum ties each bad event's value to its index, in whatever order they are counted. */
export function tallyBad(tally, index, value) {
  tally.bad++
  tally.badChecksum = (tally.badChecksum + crc32(value, index)) >>> 0
}

/**
 * Yields a day of seeded events in chunks, for `eventsOf`: timestamp (double), key length and value length
 * (little-endian), key, value. Counts `events`, `bad` ones and the values' `bytes` in `tally`.
 */
export function* generate(workload, schemaIds, tally) {
  const { events, badShare = 0, format } = workload
  const versions = workload.versions.map(({ type, make }, index) => ({
    write: FORMATS[format].writerOf(type, workload),
    id: schemaIds[index],
    make,
  }))
  const random = seeded(SEED)
  const context = { random, index: 0, time: 0 }
  while (context.index < events) {
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES + LONGEST_EVENT)
    let end = 0
    for (; end < CHUNK_BYTES && context.index < events; context.index++) {
      context.time = FIRST_TIME + Math.floor(((context.index + random()) * DAY) / events)
      const { write, id, make } = pick(random, versions)
      const header = end
      const keyLength = chunk.latin1Write(`user-${rank(random, 2_000_000)}`, header + HEADER_BYTES)
      const start = header + HEADER_BYTES + keyLength
      end = write(make(context), chunk, chunk.writeUInt32BE(id, chunk.writeUInt8(0, start)))
      if (end < 0) throw new Error(`An event of ${workload.name} is over ${LONGEST_EVENT} bytes`)
      if (random() < badShare) {
        end = pick(random, DAMAGE)(chunk, start, end, random)
        tallyBad(tally, context.index, chunk.subarray(start, end))
      }
      chunk.writeDoubleLE(context.time, header)
      chunk.writeUInt32LE(keyLength, header + 8)
      chunk.writeUInt32LE(end - start, header + 12)
      tally.bytes += end - start
      tally.events++
    }
    yield chunk.subarray(0, end)
  }
}

export function* eventsOf(chunk) {
  for (let header = 0; header < chunk.length; ) {
    const time = chunk.readDoubleLE(header)
    const key = header + HEADER_BYTES
    const value = key + chunk.readUInt32LE(header + 8)
    header = value + chunk.readUInt32LE(header + 12)
    yield { time, key: chunk.subarray(key, value), value: chunk.subarray(value, header) }
  }
}
