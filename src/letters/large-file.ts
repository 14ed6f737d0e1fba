import { crc32 } from '@node-rs/crc32'

/** A multiple of four, so that base64 can be decoded a chunk at a time. */
const CHUNK_BYTES = 2 << 20

/** A part of a file: from `start` up to but not including `end`. */
export type Range = [start: number, end: number]

/** A file that is read a chunk at a time, and never held. */
export class LargeFile {
  /** @param read gives fewer bytes where the file ends */
  constructor(readonly read: (start: number, end: number) => Promise<Buffer>) {}

  async *chunks([start, end]: Range): AsyncGenerator<Buffer> {
    for (let at = start; at < end; at += CHUNK_BYTES) {
      const chunk = await this.read(at, Math.min(at + CHUNK_BYTES, end))
      yield chunk
      if (chunk.length < CHUNK_BYTES) return
    }
  }

  /** Reads the range once, and finds the first place of each marker after that of the one before it. */
  async scan(range: Range, markers: string[], { stopsEarly = false } = {}) {
    const places: number[] = []
    const overlap = Math.max(...markers.map(({ length }) => length))
    let [end] = range
    let checksum = 0
    let carried: Buffer = Buffer.alloc(0)
    for await (const chunk of this.chunks(range)) {
      checksum = crc32(chunk, checksum)
      const seam = Buffer.concat([carried, chunk.subarray(0, overlap)])
      for (const [bytes, start] of [[seam, end - carried.length] as const, [chunk, end] as const]) {
        while (places.length < markers.length) {
          const found = bytes.indexOf(markers[places.length], Math.max(0, (places.at(-1) ?? -1) + 1 - start))
          if (found < 0) break
          places.push(start + found)
        }
      }
      carried = chunk.subarray(-overlap)
      end += chunk.length
      if (stopsEarly && places.length === markers.length) break
    }
    return { places, end, checksum }
  }

  async find(range: Range, marker: string): Promise<number | undefined> {
    return (await this.scan(range, [marker], { stopsEarly: true })).places[0]
  }

  /** Decodes base64 until the range or the room ends. Returns the number of bytes written. */
  async decode([start, end]: Range, room: Buffer): Promise<number> {
    let size = 0
    for await (const chunk of this.chunks([start, Math.min(end, start + 4 * Math.ceil(room.length / 3))])) {
      // Short strings are collected soon after their use, and long ones are not.
      for (let at = 0; at < chunk.length; at += TEXT_BYTES)
        size += room.write(chunk.toString('latin1', at, at + TEXT_BYTES), size, 'base64')
    }
    return size
  }
}

const TEXT_BYTES = 64 << 10
