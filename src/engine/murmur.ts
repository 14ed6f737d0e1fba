const rotate = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits))
const scramble = (word: number) => Math.imul(rotate(Math.imul(word, 0xcc9e2d51), 15), 0x1b873593)

/** MurmurHash3 (x86, 32 bits, seed 0) of bytes in place. Libraries want a copy or a string for each value. */
export function murmur3(view: DataView, start: number, length: number): number {
  const end = start + length
  let hash = 0
  let at = start
  for (; at + 4 <= end; at += 4)
    hash = (Math.imul(rotate(hash ^ scramble(view.getInt32(at, true)), 13), 5) + 0xe6546b64) | 0
  let tail = 0
  for (let last = end - 1; last >= at; last--) tail = (tail << 8) | view.getUint8(last)
  hash ^= scramble(tail) ^ length
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b)
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35)
  return hash ^ (hash >>> 16)
}
