export const NO_BYTES = new Uint8Array(0)

export function viewOf(bytes: ArrayBufferView): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

export function equalsAt(bytes: Buffer, start: number, length: number, wanted: Buffer): boolean {
  if (length !== wanted.length) return false
  for (let at = 0; at < length; at++) if (bytes[start + at] !== wanted[at]) return false
  return true
}

/** Big-endian and in two's complement, as decimals are stored. No bytes are zero. */
export const signedInteger = (bytes: Buffer, start = 0, end = bytes.length) =>
  BigInt.asIntN(8 * (end - start), BigInt(`0x0${bytes.toString('hex', start, end)}`))

export function describeBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4)
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`
}
