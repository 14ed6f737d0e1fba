import { type Slice, SPAN, VALUE_LENGTH } from '../core/slice.ts'
import { NO_TOPIC_ID } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import type { LetterBatch } from '../letters/batch.ts'
import { Adjustments, type EpochName } from '../table/adjustments.ts'
import type { Pending } from '../table/commit.ts'
import { type Epoch, epochsByPartition, ofSameTopic, readBefore, uncutMarks } from '../table/epochs.ts'
import { leaderEpochOf, type Position, partitionKey, topicIdOf } from '../table/positions.ts'
import type { MarkChange, Table } from '../table/table.ts'
import type { Cursor } from './cursor.ts'
import { Withheld, type Withholding } from './withheld.ts'

// A *repeat* is an event that the table has read before: in an earlier epoch, after a rewind, or in the same one, by a
// reload. The writer treats both alike. It passes over the repeats that must not come back, and notes the others. Their
// old rows and letters then go in the commit that lands them again, so what the topic no longer holds stays.
// So does the row of a repeat that fails, as a replay's transform may have mended it. No policy hears of that one.

/** Has a sink read stretches again in the epochs that first read them. It then moves none of the table's positions. */
export interface Reload {
  /** What is left to read begins at each one's `next`. By `partitionKey`; the sink moves them on. */
  stretches: Map<string, Position>
  /** Events with a timestamp before the one, or from the other on, stay as they are. */
  from: number
  to: number
  /** Batches are prepared, and not committed. */
  isPreview: boolean
}

export interface Replacer {
  /** For one writer. */
  rowTest(table: Table): RowTest
  /** Takes away what the table holds of the events that a batch lands again, and accounts for that. */
  replace(table: Table, landings: Landing[], letters: LetterBatch): Replacement
}

/** Whether a repeat that has failed has a row to keep. A wrong answer fences its commit. */
export type RowTest = (epoch: EpochName, offset: number) => Promise<boolean>

export interface Replacement extends Pending {
  /** How many it takes away, once it is prepared. */
  readonly replaced: { rows: number; letters: number }
}

/** What became of a commit's repeats. Those that were withheld are `erased` or `expired`; those that failed and have a row, `kept`. */
export type RepeatCounts = Record<'replacedRows' | 'replacedLetters' | 'kept' | 'erased' | 'expired', number>

/** One partition's repeats in one batch. */
export class Landing {
  /** Of those that land again, rising. */
  readonly offsets: number[] = []
  readonly timestamps: number[] = []
  /** These five are some of those offsets. */
  readonly tombstones = new Set<number>()
  readonly skipped = new Set<number>()
  readonly letters = new Set<number>()
  readonly discarded = new Set<number>()
  readonly kept = new Set<number>()
  readonly withheld = { erased: 0, expired: 0, outside: 0 }
  /** For each of Kafka's leader epochs, the offset after the last repeat that was written in it. */
  readonly leaderEnds = new Map<number, number>()

  constructor(readonly epoch: EpochName) {}

  /**
   * Below this offset the repeats are the very events that an epoch has read, whatever times a replay has given their
   * rows. A cut brings a new leader, so what follows one has a higher leader epoch than any that was read before it.
   */
  uncutBelow(earlier: Position): number {
    // A topic without an id may have been recreated, which counts its leaders from 0 again.
    const last = topicIdOf(earlier) === NO_TOPIC_ID ? undefined : leaderEpochOf(earlier)
    const ends = [...this.leaderEnds].flatMap(([leader, end]) => (last !== undefined && leader <= last ? end : []))
    return Math.min(Math.max(0, ...ends), earlier.next)
  }
}

interface Course {
  /** No repeat lies at or past this offset. */
  end: number
  isRepeat(offset: number): boolean
  withholding: Withholding
  /** The run that was found last, and the offset of its last event. A parser plugin has each event offered anew. */
  known?: Run & { lastOffset: number }
}

type Reason = keyof Landing['withheld']

/** Events from the one asked about up to `to`, all withheld for one reason, or none of them. */
export interface Run {
  to: number
  reason?: Reason
}

/** The repeats that lie ahead of one writer. */
export class Repeats {
  private hasRow: RowTest | undefined

  private constructor(
    private readonly table: Table,
    private readonly courses: Map<Cursor, Course>,
    private readonly epochs: Map<string, Epoch[]>,
    private readonly withheld: Withheld,
    private readonly options: { reload?: Reload; replacer?: Replacer },
  ) {}

  /** Undefined if there are none, as is usual. */
  static async ahead(table: Table, cursors: Cursor[], options: Repeats['options']): Promise<Repeats | undefined> {
    const rewound = cursors.filter(({ epoch }) => options.reload || epoch > 0)
    const epochs = rewound.length > 0 ? epochsByPartition(table) : new Map<string, Epoch[]>()
    const ahead = rewound.flatMap((cursor) => {
      const spans = options.reload
        ? [{ start: 0, next: Infinity }]
        : readBefore(epochs.get(partitionKey(cursor.source)) ?? [], cursor.epoch).filter(
            ({ next }) => next > cursor.next,
          )
      return spans.length > 0 ? { cursor, spans } : []
    })
    if (ahead.length === 0) return undefined
    const withheld = await Withheld.open(table)
    const courses = ahead.map(({ cursor, spans }): [Cursor, Course] => [
      cursor,
      {
        end: Math.max(...spans.map(({ next }) => next)),
        isRepeat: (offset) => spans.some(({ start, next }) => start <= offset && offset < next),
        withholding: withheld.in(cursor.epochName),
      },
    ])
    return new Repeats(table, new Map(courses), epochs, withheld, options)
  }

  runAt(cursor: Cursor, { offsets, timestamps }: Slice, from: number, to: number): Run {
    const course = this.courseAt(cursor, offsets[from])
    if (!course) return { to }
    const { known } = course
    if (known && from < known.to && known.to <= to && offsets[known.to - 1] === known.lastOffset) return known
    const { reload } = this.options
    function reasonAt(index: number): Reason | undefined {
      const [offset, timestamp] = [offsets[index], timestamps[index]]
      if (reload && (timestamp < reload.from || timestamp >= reload.to)) return 'outside'
      return course?.isRepeat(offset) ? course.withholding(offset, timestamp) : undefined
    }
    const reason = reasonAt(from)
    let end = from + 1
    while (end < to && reasonAt(end) === reason) end++
    course.known = { to: end, reason, lastOffset: offsets[end - 1] }
    return course.known
  }

  /** For an event that has failed: whether its old row stays in its place. If so, that is noted. */
  async keeps(batch: { landingOf(cursor: Cursor): Landing }, cursor: Cursor, offset: number): Promise<boolean> {
    if (!this.courseAt(cursor, offset)?.isRepeat(offset)) return false
    this.hasRow ??= this.options.replacer?.rowTest(this.table)
    if (!(await this.hasRow?.(cursor.epochName, offset))) return false
    batch.landingOf(cursor).kept.add(offset)
    return true
  }

  /** Notes the repeats among the events from `from` up to `at`, which a batch has taken. */
  note(
    batch: { landingOf(cursor: Cursor): Landing },
    cursor: Cursor,
    slice: Slice,
    from: number,
    taken: { at: number; skipped: readonly number[] },
  ): void {
    const course = this.courseAt(cursor, slice.offsets[from])
    if (!course) return
    const landing = batch.landingOf(cursor)
    for (let index = from; index < taken.at; index++) {
      const offset = slice.offsets[index]
      if (!course.isRepeat(offset)) continue
      landing.offsets.push(offset)
      landing.timestamps.push(slice.timestamps[index])
      if (slice.leaderEpoch !== undefined) landing.leaderEnds.set(slice.leaderEpoch, offset + 1)
      if (slice.spans[index * SPAN + VALUE_LENGTH] < 0) landing.tombstones.add(offset)
    }
    for (const index of taken.skipped) landing.skipped.add(slice.offsets[index])
  }

  /** The repeats' parts of a batch's commit, which follow the batch itself. */
  pending(landings: Landing[], letters: LetterBatch): { parts: Pending[]; count(): RepeatCounts } | undefined {
    if (landings.length === 0) return undefined
    const { table } = this
    const { reload, replacer } = this.options
    const adjustments = new Adjustments()
    // The epoch that a reload reads in has counted its erased and expired events already.
    for (const { epoch, withheld } of reload ? [] : landings) {
      adjustments.add(epoch, 'erased', withheld.erased)
      adjustments.add(epoch, 'expired', withheld.expired)
    }
    const uncut = () => (reload ? [] : landings.flatMap((landing) => this.uncutMarksOf(landing)))
    const own: Pending = {
      prepare: () => ({ marks: [...this.withheld.guards, ...adjustments.marks(table), ...uncut()] }),
    }
    const landed = landings.filter(({ offsets }) => offsets.length > 0)
    const replacement = landed.length > 0 ? replacer?.replace(table, landed, letters) : undefined
    return {
      parts: replacement ? [replacement, own] : [own],
      count: () => ({
        replacedRows: replacement?.replaced.rows ?? 0,
        replacedLetters: replacement?.replaced.letters ?? 0,
        kept: sumOf(landings, ({ kept }) => kept.size),
        erased: sumOf(landings, ({ withheld }) => withheld.erased),
        expired: sumOf(landings, ({ withheld }) => withheld.expired),
      }),
    }
  }

  /** Old copies may stay, and the audit has no Kafka to ask whether they are of the same events. */
  private uncutMarksOf(landing: Landing): MarkChange[] {
    const { epoch, offsets } = landing
    return ofSameTopic(this.epochs.get(partitionKey(epoch)) ?? [], epoch.epoch).flatMap((earlier) => {
      const below = earlier.epoch < epoch.epoch ? landing.uncutBelow(earlier) : 0
      return below > Math.max(earlier.start, offsets[0]) ? uncutMarks(this.table, epoch, earlier, below) : []
    })
  }

  private courseAt(cursor: Cursor, offset: number): Course | undefined {
    const course = this.courses.get(cursor)
    return course && offset < course.end ? course : undefined
  }
}
