export class OutputLimitError extends Error {
  override readonly name = 'OutputLimitError'

  constructor(limit: number) {
    super(`it expands to more than the limit of ${limit} bytes`)
  }
}

/** Joins decompressed parts, without a copy where there is only one. */
export function joinParts(parts: Uint8Array[]): Buffer {
  return parts.length === 1 ? Buffer.from(parts[0].buffer, parts[0].byteOffset, parts[0].length) : Buffer.concat(parts)
}
