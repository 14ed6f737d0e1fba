/** Where a number is in a rising list; -1 if nowhere. */
export function indexOf(rising: number[], wanted: number): number {
  let low = 0
  let high = rising.length - 1
  if (rising[high] === wanted) return high
  while (low < high) {
    const middle = (low + high) >> 1
    if (rising[middle] < wanted) low = middle + 1
    else high = middle
  }
  return rising[low] === wanted ? low : -1
}
