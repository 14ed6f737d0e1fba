export interface AbortedTransaction {
  producerId: bigint
  firstOffset: number
}

/** Follows which producers are inside an aborted transaction, as the batches of one reply pass in order. */
export class AbortedTransactions {
  /** The next to begin comes last. Brokers list them in the order in which they were aborted. */
  private readonly ahead: AbortedTransaction[]
  private readonly open = new Set<bigint>()

  constructor(aborted: readonly AbortedTransaction[]) {
    this.ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset)
  }

  /** False once no batch that is still to come can be aborted. */
  get remain(): boolean {
    return this.ahead.length > 0 || this.open.size > 0
  }

  covers(producerId: bigint, lastOffset: number): boolean {
    this.advance(lastOffset)
    return this.open.has(producerId)
  }

  abortMarker(producerId: bigint, offset: number): void {
    this.advance(offset)
    this.open.delete(producerId)
  }

  private advance(offset: number): void {
    for (let next = this.ahead.at(-1); next && next.firstOffset <= offset; next = this.ahead.at(-1)) {
      this.open.add(next.producerId)
      this.ahead.pop()
    }
  }
}
