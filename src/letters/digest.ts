import { sumOf } from '../core/sum.ts'
import type { CompiledFilter } from './filter.ts'
import type { FileGroup } from './letter-index.ts'
import type { SharedCause, StoredLetter } from './stored-letter.ts'

export const MINUTE = 60_000

/** What a summary needs to know of some letters of one file that share a cause. */
export interface CauseDigest {
  cause: SharedCause
  count: number
  firstOffset: number
  /** Of those that have a timestamp: how many, their span, and how many in each minute since 1970. */
  timed: number
  earliest: number
  latest: number
  minutes: Map<number, number>
}

export function digestOf(letters: StoredLetter[]): CauseDigest[] {
  const digests = new Map<SharedCause, CauseDigest>()
  for (const { sharedCause: cause, offset, timestamp } of letters) {
    let digest = digests.get(cause)
    if (!digest) {
      digest = {
        cause,
        count: 0,
        firstOffset: offset,
        timed: 0,
        earliest: Infinity,
        latest: -Infinity,
        minutes: new Map(),
      }
      digests.set(cause, digest)
    }
    digest.count++
    if (timestamp === null) continue
    const minute = Math.floor(timestamp / MINUTE)
    digest.timed++
    digest.earliest = Math.min(digest.earliest, timestamp)
    digest.latest = Math.max(digest.latest, timestamp)
    digest.minutes.set(minute, (digest.minutes.get(minute) ?? 0) + 1)
  }
  return [...digests.values()]
}

/** In minutes, each cause counting as ten. It keeps the cache near 30 MiB. */
const MOST_WEIGHT = 500_000

/** Lets a process that lives long read each letter file once for all its summaries. Files never change. */
export class LetterCache {
  private readonly groups = new Map<string, { digests: CauseDigest[]; weight: number }>()
  private weight = 0

  learn(group: FileGroup, letters: StoredLetter[]): void {
    const key = keyOf(group)
    if (this.groups.has(key)) return
    const digests = digestOf(letters)
    const weight = sumOf(digests, ({ minutes }) => 10 + minutes.size)
    for (const [oldest, entry] of this.groups) {
      if (this.weight + weight <= MOST_WEIGHT) break
      this.groups.delete(oldest)
      this.weight -= entry.weight
    }
    this.groups.set(key, { digests, weight })
    this.weight += weight
  }

  /** The digests of the group's matching letters, if that can be told without reading them. */
  recall(group: FileGroup, { hasCause, since, until, isTimed, isCoarse }: CompiledFilter): CauseDigest[] | undefined {
    const touched = this.groups
      .get(keyOf(group))
      ?.digests.filter((each) => hasCause(each.cause) && (!isTimed || (each.latest >= since && each.earliest < until)))
    const isWhole = ({ timed, count, earliest, latest }: CauseDigest) =>
      isCoarse && (!isTimed || (timed === count && earliest >= since && latest < until))
    return touched?.every(isWhole) ? touched : undefined
  }
}

/** A file's number is random, and its checksum tells the rest. */
const keyOf = ({ files }: FileGroup) => files.map(({ number, checksum }) => `${number}/${checksum}`).join()
