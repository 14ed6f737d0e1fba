/**
 * A set of paths in 16 to 32 bytes each, where a `Set` takes about 150. It keeps 64-bit hashes, so among a million paths
 * it takes one for another about once in 40 million uses.
 */
export class PathSet {
  /** Pairs of words. The first of a pair that is in use is never 0. */
  private slots = new Int32Array(2 * 1024)
  private size = 0

  has(path: string): boolean {
    return this.slots[this.slotOf(...hashOf(path))] !== 0
  }

  /** False if the path was there already. */
  add(path: string): boolean {
    if (!this.insert(...hashOf(path))) return false
    if (++this.size * 4 > this.slots.length) this.grow()
    return true
  }

  private insert(first: number, second: number): boolean {
    const at = this.slotOf(first, second)
    if (this.slots[at] !== 0) return false
    this.slots[at] = first
    this.slots[at + 1] = second
    return true
  }

  private slotOf(first: number, second: number): number {
    const { slots } = this
    const mask = slots.length - 2
    let at = second & mask
    while (slots[at] !== 0 && (slots[at] !== first || slots[at + 1] !== second)) at = (at + 2) & mask
    return at
  }

  private grow(): void {
    const old = this.slots
    this.slots = new Int32Array(2 * old.length)
    for (let at = 0; at < old.length; at += 2) if (old[at] !== 0) this.insert(old[at], old[at + 1])
  }
}

function hashOf(path: string): [number, number] {
  let first = 1
  let second = 2
  for (let at = 0; at < path.length; at++) {
    const code = path.charCodeAt(at)
    first = Math.imul(first ^ code, 0x9e3779b1)
    first ^= first >>> 15
    second = Math.imul(second ^ code, 0x85ebca6b)
    second ^= second >>> 13
  }
  return [first || 1, second]
}
