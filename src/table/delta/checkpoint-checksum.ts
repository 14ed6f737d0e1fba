import { crc32 } from '@node-rs/crc32'

// Parquet guards nothing, so a flipped bit in a checkpoint would pass for another offset or another file.

export const CHECKSUM_KEY = 'sluice.checksum'
const PREFIX = 'crc32:'
const DIGITS = 8

/** The value of that key in the footer, until `signChecksum` fills in the digits. */
export const BLANK_CHECKSUM = PREFIX + '0'.repeat(DIGITS)

export function signChecksum(file: Buffer): void {
  const { at, digits } = checksumOf(file)
  file.write(digits, at, 'latin1')
}

export function hasRightChecksum(file: Buffer): boolean {
  const { at, digits } = checksumOf(file)
  return file.toString('latin1', at, at + DIGITS) === digits
}

/** Of the whole file but for the digits themselves. */
function checksumOf(file: Buffer): { at: number; digits: string } {
  const at = file.lastIndexOf(PREFIX) + PREFIX.length
  const checksum = crc32(file.subarray(at + DIGITS), crc32(file.subarray(0, at)))
  return { at, digits: checksum.toString(16).padStart(DIGITS, '0') }
}
