type Growable = Uint8Array | Uint16Array | Int32Array

// An empty column takes no arrays of its own, since a wide table makes thousands of columns each time that it gains one.
export const NO_BYTES = new Uint8Array(0)
export const NO_IDS = new Uint16Array(0)
export const NO_WORDS = new Int32Array(0)

/** A zero-filled copy with room for at least `needed` elements. Only the pages that are written take memory. */
export function grown<T extends Growable>(array: T, needed: number, used = array.length): T {
  const larger = new (array.constructor as new (length: number) => T)(Math.max(needed, array.length * 2, 16))
  if (used > 0) larger.set(used < array.length ? array.subarray(0, used) : array)
  return larger
}

export function viewOf(bytes: ArrayBufferView): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

/**
 * A small table for a module's constant. V8 builds the address of such a constant into optimised code, but only if it
 * has a buffer of its own, which a short array otherwise lacks.
 */
export function tableOf(...words: number[]): Int32Array {
  const table = new Int32Array(new ArrayBuffer(words.length * 4))
  table.set(words)
  return table
}
