/** Partition numbers by topic. */
export type Assignment = Map<string, number[]>

export interface Candidate {
  id: string
  /** The topics it subscribes to, with the number of partitions that it knows of. */
  topics: Map<string, number>
  /** What it was given last, and in which generation of the group. */
  owned: Assignment
  generation: number
}

interface Partition {
  topic: string
  index: number
}

interface Share {
  member: Candidate
  partitions: Partition[]
}

/** Spreads partitions evenly over the members that can read them, moving as few as it can. */
export function assignSticky(members: readonly Candidate[]): Map<string, Assignment> {
  // The later generation goes first, as a member that was out of touch still claims what it once had.
  const shares: Share[] = members
    .toSorted((a, b) => b.generation - a.generation || (a.id < b.id ? -1 : 1))
    .map((member) => ({ member, partitions: [] }))

  const orphans: Partition[] = []
  for (const partition of allPartitions(members)) {
    const owns = (share: Share) => share.member.owned.get(partition.topic)?.includes(partition.index)
    const owner = shares.find((share) => canRead(share, partition) && owns(share))
    ;(owner?.partitions ?? orphans).push(partition)
  }
  for (const share of shares) share.partitions = interleaved(share.partitions)
  for (const partition of orphans) lightest(shares, partition).partitions.push(partition)
  while (moveOne(shares));

  return new Map(shares.map(({ member, partitions }) => [member.id, byTopic(partitions)]))
}

function allPartitions(members: readonly Candidate[]): Partition[] {
  const counts = new Map<string, number>()
  for (const { topics } of members) {
    for (const [topic, count] of topics) counts.set(topic, Math.max(count, counts.get(topic) ?? 0))
  }
  return [...counts].flatMap(([topic, length]) => Array.from({ length }, (_, index) => ({ topic, index })))
}

/** In an order whose every tail holds a like part of each topic, so that a busy topic does not stay on one member. */
function interleaved(partitions: Partition[]): Partition[] {
  const placed = [...byTopic(partitions)].flatMap(([topic, indexes]) =>
    indexes.map((index, rank) => ({ partition: { topic, index }, place: (rank + 0.5) / indexes.length })),
  )
  return placed.sort((a, b) => a.place - b.place).map(({ partition }) => partition)
}

function canRead({ member }: Share, { topic, index }: Partition): boolean {
  return index < (member.topics.get(topic) ?? 0)
}

function lightest(shares: Share[], partition: Partition): Share {
  return shares
    .filter((share) => canRead(share, partition))
    .reduce((best, share) => (share.partitions.length < best.partitions.length ? share : best))
}

/** Moves a partition from a heavy member to one with at least two fewer. It takes the last added, which may be new there anyway. */
function moveOne(shares: Share[]): boolean {
  for (const { partitions } of shares.toSorted((a, b) => b.partitions.length - a.partitions.length)) {
    const index = partitions.findLastIndex((one) => lightest(shares, one).partitions.length < partitions.length - 1)
    if (index < 0) continue
    lightest(shares, partitions[index]).partitions.push(...partitions.splice(index, 1))
    return true
  }
  return false
}

function byTopic(partitions: Partition[]): Assignment {
  const assignment: Assignment = new Map()
  for (const { topic, index } of partitions.toSorted((a, b) => a.index - b.index)) {
    const indexes = assignment.get(topic) ?? []
    indexes.push(index)
    assignment.set(topic, indexes)
  }
  return assignment
}
