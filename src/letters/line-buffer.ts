const ALPHABET = Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/')
/** The two characters for each twelve bits. */
const PAIRS = Uint16Array.from({ length: 4096 }, (_, bits) => (ALPHABET[bits >> 6] << 8) | ALPHABET[bits & 63])
/** Past this, Node's own encoder makes up for its two calls and its string. */
const SHORT_BYTES = 512
/** So few are copied quicker by a loop than by a call. */
const FEW_BYTES = 16
const ZERO = 48
const PADDING = 61

/** Puts one line together as bytes. Joining strings and then encoding them costs several times as much. */
export class LineBuffer {
  private bytes = Buffer.allocUnsafeSlow(4096)
  private view = new DataView(this.bytes.buffer)
  private size = 0

  /** The line, which is good until the next one is begun. */
  take(): Uint8Array {
    const line = new Uint8Array(this.view.buffer, 0, this.size)
    this.size = 0
    return line
  }

  add(part: Uint8Array): this {
    const at = this.extend(part.length)
    const { bytes } = this
    if (part.length > FEW_BYTES) bytes.set(part, at)
    else for (let index = 0; index < part.length; index++) bytes[at + index] = part[index]
    return this
  }

  byte(code: number): this {
    const at = this.extend(1)
    this.bytes[at] = code
    return this
  }

  /** A safe integer that is not negative, with zeros ahead of it up to `width`. */
  digits(value: number, width = 1): this {
    let count = width
    for (let limit = 10 ** width; value >= limit; limit *= 10) count++
    const start = this.extend(count)
    for (let at = start + count - 1, rest = value; at >= start; at--) {
      const digit = rest % 10
      this.bytes[at] = ZERO + digit
      rest = (rest - digit) / 10
    }
    return this
  }

  base64(source: Buffer): this {
    const { length } = source
    let at = this.extend(4 * Math.ceil(length / 3))
    const { bytes, view } = this
    if (length > SHORT_BYTES) {
      bytes.write(source.toString('base64'), at, 'latin1')
      return this
    }
    let from = 0
    for (; from + 2 < length; from += 3, at += 4) {
      const bits = (source[from] << 16) | (source[from + 1] << 8) | source[from + 2]
      view.setInt32(at, (PAIRS[bits >> 12] << 16) | PAIRS[bits & 4095])
    }
    if (from === length) return this
    const hasSecond = from + 1 < length
    const bits = (source[from] << 16) | (hasSecond ? source[from + 1] << 8 : 0)
    view.setInt32(at, (PAIRS[bits >> 12] << 16) | PAIRS[bits & 4095])
    bytes[at + 3] = PADDING
    if (!hasSecond) bytes[at + 2] = PADDING
    return this
  }

  /** Returns where the new bytes begin. */
  private extend(length: number): number {
    const at = this.size
    this.size += length
    if (this.size > this.bytes.length) {
      const grown = Buffer.allocUnsafeSlow(this.size + (this.size >> 1))
      this.bytes.copy(grown, 0, 0, at)
      this.bytes = grown
      this.view = new DataView(grown.buffer)
    }
    return at
  }
}
