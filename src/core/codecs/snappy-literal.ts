// Snappy's way to say "these bytes": their count as a varint, then one literal with a four-byte length.
const LONG_LITERAL = 0xfc

export function snappyLiteral(bytes: Uint8Array): Uint8Array {
  const { length } = bytes
  const start = headSize(length)
  const out = Buffer.allocUnsafe(start + length)
  writeHead(out, length)
  out.set(bytes, start)
  return out
}

const expectedHead = Buffer.alloc(10)

/** The `length` bytes in a block that `snappyLiteral` made; undefined for any other block. */
export function literalIn(block: Buffer, length: number): Buffer | undefined {
  const start = headSize(length)
  if (length === 0 || block.length !== start + length) return undefined
  writeHead(expectedHead, length)
  for (let at = 0; at < start; at++) if (block[at] !== expectedHead[at]) return undefined
  return block.subarray(start)
}

const headSize = (length: number) => Math.ceil((32 - Math.clz32(length | 1)) / 7) + 5

function writeHead(out: Buffer, length: number): void {
  let at = 0
  let rest = length
  for (; rest >= 0x80; rest >>>= 7) out[at++] = rest | 0x80
  out[at++] = rest
  out[at++] = LONG_LITERAL
  out.writeUInt32LE(length - 1, at)
}
