import type { Group } from './change-table.ts'
import { type Changes, compareRanks, NO_RANK, type Rank, UNPLACED } from './changes.ts'
import type { Events } from './events.ts'
import type { Partitions } from './partitions.ts'

/** The greatest sequence of each partition, for the row groups that a merge has read whole. */
export class ReadGroups {
  private readonly greatest = new Map<string, Map<number, number>>()

  note(group: Group, { kinds, partitions, sequences }: Changes): void {
    const byPartition: number[] = []
    for (let at = 0; at < kinds.length; at++)
      if (!(kinds[at] & UNPLACED || byPartition[partitions[at]] >= sequences[at]))
        byPartition[partitions[at]] = sequences[at]
    this.greatest.set(nameOf(group), new Map(Object.entries(byPartition).map(([id, most]) => [Number(id), most])))
  }

  of(group: Group): Map<number, number> | undefined {
    return this.greatest.get(nameOf(group))
  }
}

export const nameOf = ({ file, firstRow }: Group) => `${firstRow} ${file.path}`

/**
 * How far back some events reach: a row group that lies before that holds nothing which could come after one of them, and
 * so need not be read.
 */
export class Reach {
  isWhole = false
  private time = Infinity
  private position: Rank[] | undefined
  /** The least sequence of each partition: of all events, and of those that may have come late. */
  private readonly least: number[] = []
  private readonly leastLate: number[] = []

  /** @param byPosition whether an event that a current table does not show may count by its position, as a delete does */
  constructor(
    private readonly events: Events,
    private readonly partitions: Partitions,
    private readonly read: ReadGroups,
    private readonly byPosition: boolean,
  ) {}

  /** @param isInOrder whether ingest has brought it, which reads on from all that its epoch has read */
  include(event: number, isInOrder: boolean): void {
    const { events } = this
    this.includeSequence(event, isInOrder)
    if (events.times[event] < this.time) this.time = events.times[event]
    if (!this.byPosition || events.rankOf(event) === NO_RANK) return
    if (this.position && compareRanks(events.rankOf(event), this.position[0]) > 0) return
    const position = events.positions.map((part) => part[event])
    if (!this.position || comparePositions(position, this.position) < 0) this.position = position
  }

  includeSequence(event: number, isInOrder: boolean): void {
    const { least, leastLate, events } = this
    const id = events.partitions[event]
    const sequence = events.sequences[event]
    if (!(least[id] <= sequence)) least[id] = sequence
    if (isInOrder && sequence >= this.partitions.all[id].readBefore) return
    if (!(leastLate[id] <= sequence)) leastLate[id] = sequence
  }

  covers(group: Group): boolean {
    const { extent } = group
    const { all } = this.partitions
    if (this.isWhole || (all.length > 1 && extent.time >= this.time)) return true
    if (this.position && comparePositions(extent.position, this.position) >= 0) return true
    const greatest = this.read.of(group)
    if (greatest) return [...greatest].some(([id, sequence]) => sequence >= this.least[id])
    return this.leastLate.some((sequence, id) => extent.offset + all[id].greatestShift >= sequence)
  }
}

function comparePositions(a: Rank[], b: Rank[]): number {
  for (const [part, rank] of b.entries()) {
    const order = compareRanks(a[part] ?? NO_RANK, rank)
    if (order !== 0) return order
  }
  return 0
}
