/** Reads `count` values of Parquet's hybrid of run-length encoding and bit packing, and returns the greatest. */
export function readHybrid(bytes: Uint8Array, from: number, to: number, width: number, out: Int32Array, count: number) {
  if (width > 24) throw new Error('a dictionary is too large')
  let at = from
  let greatest = 0
  for (let index = 0; index < count; ) {
    let header = 0
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      if (at >= to) throw cutShort()
      byte = bytes[at++]
      header |= (byte & 0x7f) << shift
    }
    const isPacked = (header & 1) === 1
    const end = Math.min(count, index + (header >>> 1) * (isPacked ? 8 : 1))
    const packed = isPacked ? end - index : 1
    const size = (packed * width + 7) >>> 3
    if (at + size > to) throw cutShort()
    if (end > index) greatest = Math.max(greatest, unpack(bytes, at, width, out, index, index + packed))
    if (!isPacked) out.fill(out[index], index, end)
    at += size
    index = end
  }
  return greatest
}

function unpack(bytes: Uint8Array, start: number, width: number, out: Int32Array, from: number, to: number): number {
  const mask = (1 << width) - 1
  let at = start | 0
  let buffered = 0
  let bits = 0
  let greatest = 0
  for (let index = from | 0; index < to; index++) {
    for (; bits < width; bits = (bits + 8) | 0) buffered |= bytes[at++] << bits
    const value = buffered & mask
    out[index] = value
    if (value > greatest) greatest = value
    buffered >>= width
    bits = (bits - width) | 0
  }
  return greatest
}

/** The value of a byte or less that is repeated `count` times, if the encoding is one such run. */
export function onlyValue(bytes: Uint8Array, from: number, to: number, count: number): number | undefined {
  let at = from
  for (let header = count * 2; ; header >>>= 7) {
    if (bytes[at++] !== (header < 0x80 ? header : (header & 0x7f) | 0x80)) return undefined
    if (header < 0x80) return at < to ? bytes[at] : undefined
  }
}

export const cutShort = () => new Error('a page is cut short')

/** An array that is reused from page to page, with no promise about what it holds. */
export function scratch(): (length: number) => Int32Array {
  const kept = new Int32Array(1 << 18)
  return (length) => (length <= kept.length ? kept : new Int32Array(length))
}
