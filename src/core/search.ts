/** How many numbers of a rising list are below this one. */
export function countBelow(rising: ArrayLike<number>, limit: number): number {
  let low = 0
  let high = rising.length
  while (low < high) {
    const middle = (low + high) >>> 1
    if (rising[middle] < limit) low = middle + 1
    else high = middle
  }
  return low
}

/** Where a number is in a rising list; -1 if nowhere. */
export function indexOf(rising: ArrayLike<number>, wanted: number): number {
  const last = rising.length - 1
  const index = rising[last] === wanted ? last : countBelow(rising, wanted)
  return rising[index] === wanted ? index : -1
}
