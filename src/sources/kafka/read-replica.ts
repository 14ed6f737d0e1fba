import type { Leader } from './metadata-request.ts'
import { isSameLeader } from './offsets.ts'

/** How long a follower is read before the leader is asked again. One that has fallen behind reports no error. */
const TERM = 5000
/** How long the leader is read after a follower has let us down. */
const DISTRUST = 30_000

/** Follows the leader's choice of a replica in the reader's rack, for as long as that serves. */
export class ReadReplica {
  private chosen: { address: string; leader: Leader; until: number; leaderEnd: number } | undefined
  private isStarved = false
  private distrustedUntil = 0

  constructor(private readonly ownRack: string | undefined) {}

  /** The rack to name in a fetch. Without one, the leader serves it itself. */
  get rack(): string | undefined {
    return this.ownRack && performance.now() >= this.distrustedUntil ? this.ownRack : undefined
  }

  /** The follower to fetch from, if any. */
  get address(): string | undefined {
    return this.chosen?.address
  }

  /** @param leaderEnd where the leader's log ended when it chose the follower */
  choose(address: string, leader: Leader, leaderEnd: number): void {
    this.chosen = { address, leader, until: performance.now() + TERM, leaderEnd }
    this.isStarved = false
  }

  /** Notes a reply that brought nothing, or that did. */
  served(nextOffset: number, isEmpty: boolean): void {
    if (this.chosen) this.isStarved = isEmpty && nextOffset < this.chosen.leaderEnd
  }

  /** Ends the follower's term if it is due, and says whether it did. */
  expire(leader: Leader): boolean {
    const { chosen } = this
    if (!chosen || (performance.now() < chosen.until && isSameLeader(leader, chosen.leader))) return false
    if (this.isStarved) this.distrust()
    this.chosen = undefined
    return true
  }

  distrust(): void {
    this.chosen = undefined
    this.distrustedUntil = performance.now() + DISTRUST
  }
}
