type Numbers = Int32Array | Float64Array | Uint8Array

/** The array itself if it has this length, or else a longer copy. */
export function grown<Kind extends Numbers>(array: Kind, length: number): Kind {
  if (length <= array.length) return array
  const longer = new (array.constructor as new (length: number) => Kind)(
    Math.max(length, Math.ceil(array.length * 1.5)),
  )
  longer.set(array)
  return longer
}
