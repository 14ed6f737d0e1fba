/** Values are read and copied up to 64 bytes at a time, so every block has so much to spare past its end. */
const SLACK: usize = 64

let held: usize = 0

/** The bytes of all blocks in use. */
export function heldBytes(): f64 {
  return f64(held)
}

export function allocate(size: usize): usize {
  held += size
  return heap.alloc(size + SLACK)
}

export function free(block: usize, size: usize): void {
  held -= size
  heap.free(block)
}

/** A growing array. One that is all zeros is empty. It moves as it grows, so no pointer into it outlasts a `reserve`. */
@unmanaged
export class Bytes {
  start: usize
  end: usize
  limit: usize

  @inline
  get length(): usize {
    return this.end - this.start
  }

  @inline
  get capacity(): usize {
    return this.limit - this.start
  }

  /** Returns where the room starts. */
  @inline
  reserve(more: usize): usize {
    if (this.limit - this.end < more) this.grow(more)
    return this.end
  }

  /** As `reserve`, and the room counts as filled. */
  @inline
  extend(more: usize): usize {
    const at = this.reserve(more)
    this.end = at + more
    return at
  }

  @inline
  push<T>(value: T): void {
    store<T>(this.extend(sizeof<T>()), value)
  }

  append(from: usize, length: usize): void {
    memory.copy(this.extend(length), from, length)
  }

  @inline
  clear(): void {
    this.end = this.start
  }

  /** Forgets the contents, and returns the start of so many new ones. */
  restart(length: usize): usize {
    this.clear()
    return this.extend(length)
  }

  free(): void {
    free(this.start, this.capacity)
    this.start = this.end = this.limit = 0
  }

  grow(more: usize): void {
    const length = this.length
    // A little over what is needed, so that the next large value, which differs a little, fits too.
    const needed = length + more + (more >> 5)
    const capacity = max(max(needed, this.capacity + (this.capacity >> 1)), 64)
    if (length === 0) this.free()
    held += capacity - this.capacity
    this.start = length ? heap.realloc(this.start, capacity + SLACK) : heap.alloc(capacity + SLACK)
    this.end = this.start + length
    this.limit = this.start + capacity
  }
}

const BLOCK_HEAD: usize = 16

/** Memory that stays where it is until all of it is freed. Each block starts with the one before it, and its size. */
@unmanaged
export class Arena {
  last: usize
  at: usize
  left: usize
  size: usize

  take(length: usize, blockSize: usize): usize {
    if (length > this.left || !this.last) {
      this.left = max(length, blockSize)
      const block = allocate(this.left + BLOCK_HEAD)
      store<usize>(block, this.last)
      store<usize>(block, this.left + BLOCK_HEAD, 4)
      this.last = block
      this.at = block + BLOCK_HEAD
    }
    this.at += length
    this.left -= length
    this.size += length
    return this.at - length
  }

  free(): void {
    while (this.last) {
      const block = this.last
      this.last = load<usize>(block)
      free(block, load<usize>(block, 4))
    }
    this.size = 0
  }
}

/** Holds whatever is in hand: a window of events, a page, or rows on their way to disk. Each use ends the last. */
export const stage = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/** Values that are made while a window is read, such as JSON text. */
export const made = changetype<Arena>(memory.data(offsetof<Arena>()))

export function make(length: usize): usize {
  return made.take(length, 32 << 10)
}

/** Where a function leaves numbers for TypeScript, beside the one that it returns. */
export const results = memory.data(16 * 8, 8)

export function report<T>(index: usize, value: T): void {
  store<f64>(results + (index << 3), f64(value))
}
