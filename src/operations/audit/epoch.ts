import { OffsetSet } from '../../core/offset-set.ts'
import type { SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import type { RowFile } from '../../lake/snapshot.ts'
import { type LetterTotals, noTotals } from '../../letters/ledger.ts'
import { liveCount } from '../../letters/letter-index.ts'
import { scanEvents } from '../../sources/scan.ts'
import type { Epoch } from '../../table/epochs.ts'
import type { RowRun } from '../../tasks/rows/row-positions.ts'
import { type OffsetSpan, spanOf } from '../scope.ts'
import { OffsetList, type Offsets } from './offset-list.ts'
import { RowSets } from './row-sets.ts'

/** The events that are rightly no longer rows of an epoch. */
interface Removed {
  /** Another engine removed their rows, which a person has accepted. */
  dropped: number
  erased: number
  expired: number
  /** A later epoch has landed them again. */
  replaced: number
  /** They failed when they were read again, and have left their rows in an earlier epoch. */
  kept: number
}

interface Circumstances {
  /** The time before which the partition's events may have expired. */
  floor: number
  /** Whether its partition has other epochs. */
  hasSiblings: boolean
  /** Whether any event may have been skipped, and not only a tombstone. */
  skipsValues: boolean
}

/** The rows and letters that were found of one epoch. */
export class EpochCensus {
  /** Distinct offsets. One that is both counts as a letter. */
  rows = 0
  letters = 0
  /** Rows that those offsets leave uncounted: an event's further rows, and all of one that lacks some. */
  furtherRows = 0
  /** An event of several rows is found only with all of them. */
  readonly rowSets = new RowSets()
  totals: LetterTotals = noTotals()
  readonly found = new OffsetSet()
  readonly letterOffsets = new OffsetSet()
  /** Held twice in this epoch. */
  readonly doubled = new OffsetSet()
  /** Events of which another epoch holds a better copy: a row before a letter, and else the newer. */
  readonly surplus = new OffsetSet()
  /** The tables with rows among the offsets that another epoch holds too. */
  readonly sharingTables = new Set<string>()
  /** Outside what the epoch has read. */
  readonly stray = new OffsetList()
  /** The lowest and highest offset in each file of its rows. Kept only if it has siblings. */
  readonly files = new Map<RowFile, { first: number; last: number }>()

  constructor(
    readonly position: Epoch,
    readonly removed: Removed,
    readonly circumstances: Circumstances,
  ) {}

  /** How many more rows the tallies promise. Negative if there are too many. */
  get rowsShort(): number {
    const { events, letters, discarded, skipped } = this.position.tallies
    const removed = sumOf(Object.values(this.removed), Number)
    return events - letters - discarded - skipped + this.totals.replayed - removed - this.rows
  }

  get lettersShort(): number {
    return liveCount(this.position, this.totals) - this.letters
  }

  get surplusLetters(): OffsetSet {
    return this.surplus.intersection(this.letterOffsets)
  }

  addRows({ offsets, numbers }: RowRun, file: RowFile): void {
    if (!numbers) {
      this.noteFile(file, this.add('rows', offsets))
      return
    }
    const { indexes, counts } = numbers
    for (const [row, offset] of offsets.entries()) {
      const isOneOfSeveral = counts[row] > 1 && !this.found.has(offset) && this.hasRead(offset)
      const state = isOneOfSeveral ? this.rowSets.add(offset, indexes[row], counts[row]) : 'complete'
      if (state === 'complete') this.add('rows', [offset])
      else if (state === 'extra') this.doubled.add(offset)
      else this.furtherRows++
      if (this.hasRead(offset)) this.noteFile(file, { first: offset, last: offset })
    }
  }

  hasRead(offset: number): boolean {
    return offset >= this.position.start && offset < this.position.next
  }

  private noteFile(file: RowFile, added: { first: number; last: number }): void {
    if (!this.circumstances.hasSiblings) return
    const { first, last } = this.files.get(file) ?? added
    this.files.set(file, { first: Math.min(first, added.first), last: Math.max(last, added.last) })
  }

  /** Gives the lowest and highest of the offsets that are new. */
  add(kind: 'rows' | 'letters', offsets: ArrayLike<number>): { first: number; last: number } {
    let added = 0
    let first = Infinity
    let last = -1
    for (let index = 0; index < offsets.length; index++) {
      const offset = offsets[index]
      if (!this.hasRead(offset)) this.stray.add(Number.isNaN(offset) ? -1 : offset)
      else if (!this.found.add(offset)) this.doubled.add(offset)
      else {
        added++
        if (kind === 'letters') this.letterOffsets.add(offset)
        if (offset < first) first = offset
        if (offset > last) last = offset
      }
    }
    this[kind] += added
    return { first, last }
  }
}

/** Offsets that are counted, and named as far as that can be done. */
export interface Suspects extends Offsets {
  /** Where they cannot be told from others, such as discarded events: some or all of them are among these. */
  among: OffsetSpan[]
}

export interface EpochAudit extends Removed {
  epoch: number
  /** It has read from `start` up to `next`. */
  start: string
  next: string
  ok: boolean
  rows: number
  letters: number
  /** By the policy or by a purge. */
  discarded: number
  skipped: number
  /** Offsets that held no event when they were read: compacted away, transaction markers, or aborted. */
  holes: number
  /** Held twice in this epoch, or also in another, whose copy is the one to keep. */
  doubled: Offsets
  missing: Suspects
  /** Rows that another engine deleted on purpose, which nobody has accepted yet. */
  deleted: Suspects
  /** Rows or letters at offsets that were not read, or that were read as something else. */
  unexpected: Suspects
  /** With Kafka: the offsets that were compared with the topic. */
  compared?: OffsetSpan
}

/** What the topic holds of an epoch's offsets, beside what the table does. */
interface Comparison {
  span: OffsetSpan | undefined
  /** Events that are neither a row nor a letter, nor known to be deleted, nor old enough to have expired. */
  absent: OffsetList
  absentTombstones: number
  /** Rows and letters without an event. Compaction leaves such. */
  eventless: OffsetList
}

export async function compareEpoch(
  census: EpochCensus,
  deleted: OffsetSet | undefined,
  source: SourcePartition,
  range: { from: number; to: number; signal?: AbortSignal },
): Promise<Comparison> {
  const { found } = census
  const skips = tombstonesSkipped(census) > 0
  const [absent, eventless] = [new OffsetList(), new OffsetList()]
  let absentTombstones = 0
  let next = range.from
  const passTo = (end: number) => {
    for (; next < end; next++) if (found.has(next)) eventless.add(next)
  }
  await scanEvents(source, range, (offset, timestamp, isTombstone) => {
    passTo(offset)
    next++
    if (found.has(offset) || deleted?.has(offset) || timestamp < census.circumstances.floor) return
    if (skips && isTombstone) absentTombstones++
    else absent.add(offset)
  })
  passTo(range.to)
  return { span: spanOf(range.from, range.to), absent, absentTombstones, eventless }
}

/**
 * @param later the partition's epochs after this one
 * @param restIsDeleted whether deletions that can only be counted explain all further rows that are absent
 */
export function auditEpoch(
  census: EpochCensus,
  later: EpochCensus[],
  deleted = new OffsetSet(),
  restIsDeleted = false,
  kafka?: Comparison,
): EpochAudit {
  const { position, letters, removed, stray } = census
  const rows = census.rows + census.furtherRows
  const { epoch, start, next, tallies } = position
  const discarded = tallies.discarded + census.totals.purged
  const skipped = skippedOf(census)
  const holes = next - start - tallies.events

  const rowsShort = census.rowsShort - deleted.size
  const uncounted = restIsDeleted ? Math.max(rowsShort, 0) : 0
  // The topic shows a loss even where an inserted row makes up the count.
  // Replaced events lie past the offsets that are compared.
  const unplaced = discarded + removed.dropped + removed.erased + removed.kept + skipped - tombstonesSkipped(census)
  const shortOfTopic = kafka
    ? kafka.absent.count - unplaced + Math.max(kafka.absentTombstones - tombstonesSkipped(census), 0)
    : 0
  const short = Math.max(Math.max(rowsShort, 0) + Math.max(census.lettersShort, 0), shortOfTopic)
  const surplus = short - rowsShort - census.lettersShort

  const suspects = (count: number): Suspects => {
    if (count === 0) return { count, offsets: [], among: [] }
    const absent = absentOffsets(census, deleted, removed.replaced > 0 ? later : [])
    if (absent.count === count) return { ...absent.named, among: [] }
    if (!kafka) return { count, offsets: [], among: absent.named.offsets }
    const { offsets } = kafka.absent.named
    const isSure = unplaced === 0 && count === short
    return isSure && offsets.length > 0
      ? { count, offsets, among: kafka.absent.count < count ? absent.named.offsets : [] }
      : { count, offsets: [], among: kafka.absent.count >= count ? offsets : absent.named.offsets }
  }
  const eventless = surplus > 0 && kafka ? kafka.eventless.named : { count: 0, offsets: [] }
  const findings = {
    doubled: OffsetList.of([...census.doubled.runs(), ...census.surplus.runs()]).named,
    missing: suspects(short - uncounted),
    deleted: plus(OffsetList.of(deleted.runs()).named, suspects(uncounted)),
    unexpected: plus(stray.named, {
      count: surplus,
      offsets: eventless.count === surplus ? eventless.offsets : [],
      among: eventless.count === surplus ? [] : eventless.offsets,
    }),
  }
  return {
    epoch,
    start: String(start),
    next: String(next),
    ok: Object.values(findings).every(({ count }) => count === 0),
    ...{ rows, letters, discarded, skipped, ...removed, holes },
    ...findings,
    compared: kafka?.span,
  }
}

const skippedOf = ({ position, totals }: EpochCensus) => position.tallies.skipped + totals.skipped

/** Those that are known to be tombstones, which the topic can tell from other events. */
const tombstonesSkipped = (census: EpochCensus) => (census.circumstances.skipsValues ? 0 : skippedOf(census))

const plus = (named: Offsets, { count, offsets, among }: Suspects): Suspects => ({
  count: named.count + count,
  offsets: [...named.offsets, ...offsets],
  among,
})

function absentOffsets({ found, position }: EpochCensus, deleted: OffsetSet, later: EpochCensus[]): OffsetList {
  const gaps = found.gaps(position.start, position.next)
  if (deleted.size === 0 && later.length === 0) return OffsetList.of(gaps)
  const explained = [deleted, ...later.map((epoch) => epoch.found)]
  const absent = new OffsetList()
  for (const [start, end] of gaps)
    for (let offset = start; offset < end; offset++) if (!explained.some((set) => set.has(offset))) absent.add(offset)
  return absent
}
