/** Where the numbers pass a test. */
export function placesOf(
  numbers: Int32Array | Uint8Array,
  passes: (number: number, place: number) => boolean,
): Uint32Array {
  const places = new Uint32Array(numbers.length)
  let count = 0
  for (let at = 0; at < numbers.length; at++) if (passes(numbers[at], at)) places[count++] = at
  return places.slice(0, count)
}

/** The rows that stand at these places among the kept ones. */
export const rowsAt = (places: Uint32Array, kept: Uint32Array | undefined) =>
  kept ? places.map((at) => kept[at]) : places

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
