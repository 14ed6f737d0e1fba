/**
 * Keeps the total weight of its items under a limit. They make way at random: were it the oldest or the least used, then
 * of items that are used in turn, one too many would have each leave just before it is needed.
 */
export class BoundedPool<T> {
  private readonly items: T[] = []
  private readonly weights = new Map<T, number>()
  private total = 0

  constructor(
    private readonly limit: number,
    private readonly evicted: (item: T) => void,
  ) {}

  /** Adds an item, or adds to its weight. Only others make way for it. */
  add(item: T, weight: number): void {
    const { items, weights } = this
    if (!weights.has(item)) items.push(item)
    weights.set(item, (weights.get(item) ?? 0) + weight)
    this.total += weight
    while (this.total > this.limit && items.length > 1) {
      const at = Math.floor(Math.random() * items.length)
      const leaving = items[at]
      if (leaving === item) continue
      items[at] = items[items.length - 1]
      items.pop()
      this.total -= weights.get(leaving) ?? 0
      weights.delete(leaving)
      this.evicted(leaving)
    }
  }
}
