export const NO_BYTES = new Uint8Array(0)

export function viewOf(bytes: ArrayBufferView): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

export function equalsAt(bytes: Buffer, start: number, length: number, wanted: Buffer): boolean {
  if (length !== wanted.length) return false
  for (let at = 0; at < length; at++) if (bytes[start + at] !== wanted[at]) return false
  return true
}
