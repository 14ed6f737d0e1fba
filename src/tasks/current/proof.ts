import { randomInt } from 'node:crypto'
import type { CurrentConfig } from '../../config/load.ts'
import { sumOf } from '../../core/sum.ts'
import { retype } from '../../engine/widening.ts'
import { appliedVersion } from '../../table/applied.ts'
import type { Table } from '../../table/table.ts'
import { placesOf, rowsAt } from './arrays.ts'
import type { Loan } from './candidates.ts'
import { ChangeTable, type Group, readingOf } from './change-table.ts'
import { FAULTY, TRUNCATE } from './changes.ts'
import { Digests } from './digests.ts'
import { Events, NO_EVENT } from './events.ts'
import { hashAt, TooManyKeys } from './key-set.ts'
import { KEYLESS, type Keys } from './keys.ts'
import { Projection } from './projection.ts'
import { ReadGroups } from './reach.ts'
import { type Context, type Resolution, resolve } from './resolution.ts'
import { currentShape } from './shape.ts'
import { EVENT_BYTES, STEP_MEMORY, workSince } from './steps.ts'

// The proof takes none of a merge's shortcuts. It works each key's row out from the whole log, a share of the keys at a
// time, and compares the table's row with that: which event it is from, and a checksum of its values.

const FINDINGS = ['missing', 'outdated', 'altered', 'surplus', 'incomplete'] as const

export interface Finding {
  count: number
  /** Some of their events, as `topic/partition/offset`. */
  events: string[]
}

/**
 * `missing`: keys that have no row. `outdated`: rows of another event than their key's last. `altered`: rows with other
 * values than that event's. `surplus`: rows of a deleted or unknown key, and further rows of one key. `incomplete`:
 * rows with Debezium's placeholder for a large value, which agree with the log but not with the database.
 */
export interface Proof extends Record<(typeof FINDINGS)[number], Finding> {
  /** The keys whose rows agree with the log. */
  proven: number
  /** Those that later commits of the log change, which the table has yet to apply. */
  pending: number
  /** Those whose last event may have expired from the log. */
  expired: number
}

export const isSound = (proof: Proof) => FINDINGS.every((name) => proof[name].count === 0)

const MOST_NAMED = 10

/**
 * Undefined while the table is too far behind to be compared with its log.
 * @param current must have been read before the log
 */
export async function proveCurrent(
  config: CurrentConfig,
  current: Table,
  logTable: Table,
  { pace, memory = STEP_MEMORY }: { pace(bytes: number): Promise<void>; memory?: number },
): Promise<Proof | undefined> {
  const reading = readingOf(config, logTable, pace)
  const [log, rows] = [new ChangeTable(logTable, 'log', reading), new ChangeTable(current, 'current', reading)]
  const shape = currentShape(config, log.tree)
  const { work, isRescan } = await workSince(log, rows, appliedVersion(current, logTable))
  if (isRescan || !current.schema || retype(current.schema, shape.schema).retypes.length > 0) return undefined
  const pending = await log.groupsOf(work.flatMap(({ added, recomputed }) => [...added, ...recomputed.files]))
  if (await hasTruncate(log, pending)) return undefined

  const context = { ...reading, log, groups: await log.groupsOf(), read: new ReadGroups(), mayBeAhead: true }
  const stored = await rows.groupsOf()
  const liveRows =
    sumOf(stored, ({ rows }) => rows) - sumOf([...current.files.values()], ({ deletedRows = 0 }) => deletedRows)
  const comparison = new Comparison(context, new Projection(shape, log), pending)
  const recomputed = [...context.groups, ...stored]
  const keyBytes =
    sumOf(recomputed, ({ keyBytes }) => keyBytes) /
    Math.max(
      sumOf(recomputed, ({ rows }) => rows),
      1,
    )
  // A key has its row twice beside its event.
  const capacity = Math.min(
    Math.ceil(memory / (2 * EVENT_BYTES + keyBytes)),
    sumOf(recomputed, ({ rows }) => rows),
  )
  const seed = randomInt(2 ** 31)

  async function compareShare(index: number, count: number): Promise<void> {
    const select = (keys: Keys) => {
      const { starts } = keys
      for (let row = 0; row < starts.length; row++)
        if ((hashAt(keys, starts[row], seed) >>> 0) % count !== index) starts[row] = KEYLESS
    }
    const step = { added: [], recomputed, share: { select, capacity }, isInOrder: true, version: undefined, bytes: 0 }
    try {
      await comparison.add(await resolve(context, rows, { ...step, isEarlier: () => true }))
    } catch (error) {
      // Deleted keys take room too, and nothing counts them.
      if (!(error instanceof TooManyKeys)) throw error
      await compareShare(index, count * 2)
      await compareShare(index + count, count * 2)
    }
  }
  const shares = Math.ceil((liveRows * 1.2) / Math.max(capacity, 1)) || 1
  for (let index = 0; index < shares; index++) await compareShare(index, shares)
  // What no share has met has no key.
  comparison.proof.surplus.count += liveRows - comparison.rows
  if (log.columns.envelope) await comparison.addPlaceholders(rows, stored)
  return comparison.proof
}

async function hasTruncate(log: ChangeTable, groups: Group[]): Promise<boolean> {
  let isFound = false
  await log.each(log.columns.envelope ? groups : [], async (group, kept) => {
    if ((await log.changes(group, kept)).kinds.some((kind) => kind & TRUNCATE)) isFound = true
  })
  return isFound
}

const nothing = (): Finding => ({ count: 0, events: [] })

class Comparison {
  readonly proof: Proof = {
    ...{ proven: 0, pending: 0, expired: 0 },
    ...{ missing: nothing(), outdated: nothing(), altered: nothing(), surplus: nothing(), incomplete: nothing() },
  }
  /** How many of the table's rows it has met. */
  rows = 0

  constructor(
    private readonly context: Context,
    private readonly projection: Projection,
    private readonly pending: Group[],
  ) {}

  async add(resolution: Resolution): Promise<void> {
    const { proof, context } = this
    const { keys, winners, olds, events } = resolution
    const isPending = new Uint8Array(keys.size)
    await context.log.eachMatch(this.pending, keys, (_, matches) => {
      for (const key of matches.keys) isPending[key] = 1
    })
    const copies = new Int32Array(keys.size)
    for (const matches of resolution.oldRows.matches) for (const key of matches.keys) copies[key]++
    this.rows += copies.reduce((sum, count) => sum + count, 0)
    const floor = context.partitions.all.reduce((most, { expiredBefore }) => Math.max(most, expiredBefore), -Infinity)
    const note = (name: (typeof FINDINGS)[number], event: number, count = 1) => {
      proof[name].count += count
      if (event !== NO_EVENT && proof[name].events.length < MOST_NAMED) proof[name].events.push(events.nameOf(event))
    }

    const agreeing = placesOf(copies, (count, key) => {
      const [winner, old] = [winners[key], olds[key]]
      if (count > 1) note('surplus', old, count - 1)
      if (isPending[key]) proof.pending++
      else if (winner === NO_EVENT) count > 0 && note('surplus', old)
      else if (events.times[winner] < floor) proof.expired += Math.min(count, 1)
      else if (count === 0) note('missing', winner)
      else if (old === NO_EVENT || !events.areSame(winner, old)) note('outdated', winner)
      else return true
      return false
    })
    const sums = await this.digestsOf(resolution, Int32Array.from(agreeing))
    for (const key of agreeing) {
      if (sums[key] !== 0) note('altered', winners[key])
      else proof.proven++
    }
  }

  /** The rows themselves are read, as a placeholder passes from row to row long after its event has gone. */
  addPlaceholders(current: ChangeTable, groups: Group[]): Promise<void> {
    const { incomplete } = this.proof
    const events = new Events(this.context.partitions, MOST_NAMED)
    return current.each(groups, async (group, kept) => {
      const found = await current.placeholders(group, kept)
      incomplete.count += found.size
      if (found.size === 0 || incomplete.events.length === MOST_NAMED) return
      const changes = await current.changes(group, rowsAt(Uint32Array.from(found.keys()).sort(), kept))
      for (let at = 0; at < found.size && incomplete.events.length < MOST_NAMED; at++)
        if (!(changes.kinds[at] & FAULTY)) incomplete.events.push(events.nameOf(events.add(changes, at, 0, 0)))
    })
  }

  private async digestsOf(
    { reader, winners, olds, loans, keys: all }: Resolution,
    keys: Int32Array,
  ): Promise<Int32Array> {
    const { projection } = this
    const digests = new Digests(reader, projection, all.size)
    const leaves = [...projection.leaves.keys()]
    const [whole, borrowing] = [false, true].map((borrows) => keys.filter((key) => loans.has(winners[key]) === borrows))
    await digests.fold(
      keys.map((key) => olds[key]),
      keys,
      leaves,
    )
    await digests.fold(
      whole.map((key) => winners[key]),
      whole,
      leaves,
    )
    const rows = Array.from(borrowing, (key): [number, Loan[]] => [winners[key], loans.get(winners[key]) ?? []])
    for (const leaf of leaves) await digests.fold(projection.sourcesOf(rows, leaf), borrowing, [leaf])
    return digests.sums
  }
}
