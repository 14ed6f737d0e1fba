import { sumOf } from '../../core/sum.ts'
import { placesOf, rowsAt } from './arrays.ts'
import { Candidates, type Loan, type Trace } from './candidates.ts'
import type { ChangeTable, Group, Reading } from './change-table.ts'
import { BARRIER, DELETE, FAULTY, IGNORED, type Rank, TRUNCATE, UNPLACED } from './changes.ts'
import { Events, NO_EVENT } from './events.ts'
import { findHeirs, inherit, type Rows } from './key-changes.ts'
import { KeySet, NO_KEY } from './key-set.ts'
import { KEYLESS } from './keys.ts'
import { EventReader } from './log-search.ts'
import { type GroupMatches, OldRows } from './old-rows.ts'
import { nameOf, Reach, type ReadGroups } from './reach.ts'
import { isRefused, refusal } from './refusals.ts'
import type { Step } from './steps.ts'

// Works out the row of each key that a step touches. The log is the only state: nothing remembers a deleted key. So the
// step's events are weighed against the key's row in the current table, and against those parts of the earlier log that
// may hold an event which comes after one of them. Usually that is its last file or none.

export interface Context extends Reading {
  log: ChangeTable
  /** The log's live row groups. */
  groups: Group[]
  read: ReadGroups
  /** Whether the current table may already hold events that are yet to be applied, as after a merge that was cut short. */
  mayBeAhead: boolean
}

/** A key that the step recomputes from the whole log. Its row counts only if its event has expired. */
const STALE = 1
/** A key whose row may have borrowed values past an event that has now come late. */
const DOUBTED = 2

/** @param heirs the creates of further keys to recompute */
export async function resolve(
  context: Context,
  current: ChangeTable,
  step: Step,
  heirs: Rows[] = [],
): Promise<Resolution> {
  const resolution = new Resolution(context, step, heirs)
  const further = await resolution.run(current)
  return further.length > 0 ? resolve(context, current, step, [...heirs, ...further]) : resolution
}

export class Resolution {
  readonly keys: KeySet
  readonly events: Events
  readonly reader: EventReader
  /** For each key, the event that its row comes from, or none if it has no row. */
  readonly winners: Int32Array
  /** 1 for each key whose row in the current table is the one that it should have. */
  readonly keeps: Uint8Array
  /** For the winners that have placeholders. */
  readonly loans = new Map<number, Loan[]>()
  /** Whether a winner keeps a placeholder, as the log does not have the value. */
  isIncomplete = false
  readonly oldRows: OldRows
  private readonly candidates: Candidates
  private readonly reach: Reach
  private readonly states: Uint8Array
  /** For each key, the event that its row in the current table stands for, if that has been read. */
  readonly olds: Int32Array
  private readonly truncates: number[] = []
  /** The positions of deletes that may be half of a change of key. */
  private readonly deletes = new Set<Rank>()
  /** Row groups are numbered as they are read: the step's own, the current table's, and then the earlier log's. */
  private firstOld = Infinity
  private firstEarlier = Infinity

  constructor(
    private readonly context: Context,
    private readonly step: Step,
    private readonly heirs: Rows[],
  ) {
    const { partitions, read, log } = context
    const added = sumOf(step.added, ({ rows }) => rows)
    const keys =
      added +
      (step.share?.capacity ?? sumOf(step.recomputed, ({ rows }) => rows)) +
      sumOf(heirs, ({ rows }) => rows.length)
    this.keys = new KeySet(keys)
    this.events = new Events(partitions, keys)
    this.reader = new EventReader(this.events)
    this.candidates = new Candidates(this.events, keys)
    this.reach = new Reach(this.events, partitions, read, !!log.columns.envelope)
    this.states = new Uint8Array(keys)
    this.olds = new Int32Array(keys).fill(NO_EVENT)
    this.winners = new Int32Array(keys)
    this.oldRows = new OldRows(this.keys)
    this.keeps = new Uint8Array(keys)
  }

  /** The winners whose rows are to be written as they are. */
  get wholeRows(): Int32Array {
    const { winners, keeps, loans } = this
    const whole = new Int32Array(this.keys.size)
    let count = 0
    for (let key = 0; key < whole.length; key++)
      if (winners[key] !== NO_EVENT && !keeps[key] && (loans.size === 0 || !loans.has(winners[key])))
        whole[count++] = winners[key]
    return whole.subarray(0, count)
  }

  /** Resolves to the creates whose keys must be recomputed too, and has not finished if there are any. */
  async run(current: ChangeTable): Promise<Rows[]> {
    const { context, step, reach } = this
    const { log } = context
    await log.each(step.added, (group, kept) => this.takeAdded(group, kept))
    for (const table of new Set(step.recomputed.map(({ of }) => of))) {
      const groups = step.recomputed.filter(({ of }) => of === table)
      await table.each(groups, (group, kept) => this.takeStale(group, kept))
    }
    for (const { group, rows } of this.heirs) await this.takeStale(group, rows)
    await this.takeOldRows(current)
    // What has replaced a removed file may be in any later commit, and so may the delete of a key that has no row.
    const own = new Set(step.added.map(nameOf))
    const earlier = context.groups.filter((group) =>
      reach.isWhole || context.mayBeAhead ? !own.has(nameOf(group)) : step.isEarlier(group),
    )
    await this.takeRivals(earlier)
    const heirs = step.share ? [] : await this.furtherHeirs(earlier)
    if (heirs.length === 0) await this.decide([...earlier, ...step.added])
    return heirs
  }

  private async takeAdded(group: Group, kept: Uint32Array | undefined): Promise<void> {
    const { reach, context } = this
    const isInOrder = this.step.isInOrder && !context.mayBeAhead
    const keys = await context.log.keys(group, kept)
    const rows = await this.reader.read(group, kept)
    const { kinds } = rows.changes
    for (let at = 0; at < kinds.length; at++) if (kinds[at] & (IGNORED | FAULTY | TRUNCATE)) keys.starts[at] = KEYLESS
    const numbers = this.keys.add(keys)
    context.read.note(group, rows.changes)
    for (let at = 0; at < kinds.length; at++) {
      if (kinds[at] & IGNORED) continue
      if (isRefused(kinds[at], numbers[at] !== NO_KEY)) {
        if (context.config.keyless === 'skip') continue
        throw await refusal(group, kept ? kept[at] : at, kinds[at])
      }
      const event = rows.take(at)
      reach.include(event, isInOrder)
      if (kinds[at] & TRUNCATE) this.truncates.push(event)
      else this.offer(numbers[at], event)
    }
  }

  private offer(key: number, event: number): void {
    const { events } = this
    const { lsnPart } = this.context.log.columns
    if (events.is(event, DELETE) && lsnPart !== undefined) this.deletes.add(events.positions[lsnPart][event])
    this.candidates.add(key, event)
  }

  private async takeStale(group: Group, kept: Uint32Array | undefined): Promise<void> {
    const keys = await group.of.keys(group, kept)
    this.step.share?.select(keys)
    for (const key of this.keys.add(keys)) if (key !== NO_KEY) this.states[key] = STALE
    this.reach.isWhole = true
  }

  private async takeOldRows(current: ChangeTable): Promise<void> {
    const { context, events, reach } = this
    const truncates = [...this.truncates]
    if (truncates.length > 0) this.oldRows.truncated = (group, kept) => this.truncated(truncates, group, kept)
    await this.oldRows.locate(current)
    const { order, envelope } = context.log.columns
    // Otherwise a row that no event of the step can come before is simply replaced.
    const isNeeded = events.unavailable.size > 0 || (order === 'fields' && !envelope)
    this.firstOld = this.reader.groups.length
    for (const matches of this.oldRows.matches) if (isNeeded || reach.covers(matches.group)) await this.takeOld(matches)
    this.firstEarlier = this.reader.groups.length
  }

  private async takeOld({ group, rows, keys }: GroupMatches): Promise<void> {
    const { events, candidates, states, olds, context } = this
    const read = await this.reader.read(group, rows)
    for (let at = 0; at < keys.length; at++) {
      if (read.changes.kinds[at] & FAULTY) continue
      const key = keys[at]
      const old = read.take(at)
      olds[key] = old
      const isLate = (event: number) => !events.areSame(old, event) && events.winnerOf([old, event]) === old
      if (!states[key] && context.log.columns.envelope && candidates.of(key).some(isLate)) states[key] = DOUBTED
      if (!states[key] || events.isExpired(old)) candidates.add(key, read.take(at), states[key] !== STALE)
    }
    await context.pace(group.rows)
  }

  private async truncated(truncates: number[], group: Group, kept: Uint32Array | undefined) {
    const { events } = this
    const changes = await group.of.changes(group, kept)
    const places = placesOf(changes.kinds, (kind, at) => {
      if (kind & UNPLACED) return false
      const event = events.add(changes, at, 0, 0)
      const isTruncated = events.isTruncated(event, truncates)
      events.release(event)
      return isTruncated
    })
    return rowsAt(places, kept)
  }

  /** An earlier event that turns out to matter may itself have rivals further back. */
  private async takeRivals(earlier: Group[]): Promise<void> {
    const { reach, reader, context, truncates } = this
    for (let unread = earlier; unread.length > 0; ) {
      this.extendReach()
      const covered = new Set(unread.filter((group) => reach.covers(group)))
      if (covered.size === 0) return
      unread = unread.filter((group) => !covered.has(group))
      const offer = (key: number, rows: { take(at: number): number }, at: number) => this.offer(key, rows.take(at))
      await reader.search(context.log, [...covered], this.keys, offer, (event) => truncates.push(event))
    }
  }

  private extendReach(): void {
    const { events, candidates, reach, olds } = this
    if (reach.isWhole || (this.reader.groups.length === this.firstEarlier && events.unavailable.size === 0)) return
    const isEarlier = (event: number) => events.groups[event] >= this.firstEarlier
    for (let key = 0; key < this.keys.size; key++) {
      const winner = candidates.winnerOf(key)
      if (winner === NO_EVENT) continue
      if (isEarlier(winner)) reach.include(winner, false)
      if (!candidates.hasSeveral(key) && !events.unavailable.has(winner)) continue
      // Another partition's barrier ends nothing if a later one has replaced it.
      for (const event of candidates.of(key))
        if (isEarlier(event) && events.is(event, BARRIER) && events.partitions[event] !== events.partitions[winner])
          reach.includeSequence(event, false)
      const { loans, missing, end } = candidates.trace(key, events.lacks(winner))
      for (const event of [...loans.map(({ lender }) => lender), end])
        if (event !== NO_EVENT && isEarlier(event)) reach.include(event, false)
      if (missing && end === NO_EVENT && (olds[key] === NO_EVENT || this.states[key])) reach.isWhole = true
    }
  }

  private async furtherHeirs(earlier: Group[]): Promise<Rows[]> {
    const { log } = this.context
    const further: Rows[] = []
    for (const { group, rows } of await findHeirs(log, earlier, this.deletes)) {
      const keys = await log.keys(group, rows)
      const numbers = this.keys.find(keys)
      const unknown = rows.filter((_, at) => keys.starts[at] !== KEYLESS && this.states[numbers[at]] !== STALE)
      if (unknown.length > 0) further.push({ group, rows: unknown })
    }
    return further
  }

  private async decide(groups: Group[]): Promise<void> {
    const { events, candidates, winners, truncates, states, olds, context } = this
    const traces = new Map<number, Trace>()
    for (let key = 0; key < this.keys.size; key++) {
      const winner = candidates.winnerOf(key)
      const isGone =
        winner === NO_EVENT ||
        events.is(winner, DELETE) ||
        (truncates.length > 0 && events.isTruncated(winner, truncates))
      winners[key] = isGone ? NO_EVENT : winner
      if (isGone) continue
      if (events.unavailable.size > 0 && events.unavailable.has(winner))
        traces.set(key, candidates.trace(key, events.lacks(winner)))
      else if (states[key] === DOUBTED && events.areSame(winner, olds[key])) winners[key] = olds[key]
      if (this.isOld(winners[key])) this.keeps[key] = 1
    }
    const starts = new Map(Array.from(traces, ([key, { end }]) => [key, end]))
    if (context.log.columns.lsnPart !== undefined)
      await inherit(context.log, groups, this.reader, [...traces.values()], (keys) =>
        this.keys.find(keys).map((key) => (key === NO_KEY ? NO_EVENT : olds[key])),
      )
    for (const [key, { loans, missing }] of traces) {
      const [old, start] = [olds[key], starts.get(key) as number]
      // What has expired from the log is still in the old row, unless that is of an earlier life of the key.
      const isSameRow = old !== NO_EVENT && (start === NO_EVENT || events.winnerOf([old, start]) === old)
      if (missing && isSameRow) loans.push({ lender: old, columns: missing })
      else if (missing) this.isIncomplete = true
      if (loans.length > 0) this.loans.set(winners[key], loans)
    }
  }

  private isOld(event: number): boolean {
    return this.events.groups[event] >= this.firstOld && this.events.groups[event] < this.firstEarlier
  }
}
