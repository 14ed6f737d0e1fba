import { placesOf } from './arrays.ts'
import type { ChangeTable, Group } from './change-table.ts'
import { type Changes, FAULTY, IGNORED, TRUNCATE } from './changes.ts'
import type { Events } from './events.ts'
import type { KeySet } from './key-set.ts'
import { KEYLESS } from './keys.ts'
import type { ColumnSet } from './unavailable.ts'

/** Some rows of a row group, read, of which any can be taken in hand. */
class ReadRows {
  constructor(
    private readonly events: Events,
    private readonly group: number,
    private readonly rows: Uint32Array | undefined,
    readonly changes: Changes,
    readonly unavailable: Map<number, ColumnSet> | undefined,
  ) {}

  /** Returns the number of a new event. */
  take(at: number): number {
    return this.events.add(this.changes, at, this.group, this.rows ? this.rows[at] : at, this.unavailable?.get(at))
  }
}

/** The rows of some events in one row group, ascending, and the place of each among the events that were asked for. */
export interface Selection {
  group: Group
  kept: Uint32Array
  places: Int32Array
}

/** Brings stored rows in hand, and remembers their row groups. */
export class EventReader {
  /** By the numbers that `Events` holds. */
  readonly groups: Group[] = []

  constructor(readonly events: Events) {}

  /** Where these events are stored. A row that is asked for twice is in two selections. */
  selectionsOf(wanted: Int32Array): Selection[] {
    const { groups, rows } = this.events
    // The places of each group's events, as a list.
    const first = new Int32Array(this.groups.length).fill(-1)
    const next = new Int32Array(wanted.length)
    for (let place = 0; place < wanted.length; place++) {
      next[place] = first[groups[wanted[place]]]
      first[groups[wanted[place]]] = place
    }
    const selections: Selection[] = []
    for (const [number, group] of this.groups.entries()) {
      while (first[number] >= 0) {
        const byRow = new Int32Array(group.rows).fill(-1)
        let count = 0
        let place = first[number]
        for (first[number] = -1; place >= 0; ) {
          const row = rows[wanted[place]]
          const following = next[place]
          if (byRow[row] < 0) {
            byRow[row] = place
            count++
          } else {
            next[place] = first[number]
            first[number] = place
          }
          place = following
        }
        const [kept, places] = [new Uint32Array(count), new Int32Array(count)]
        for (let row = 0, at = 0; at < count; row++) {
          kept[at] = row
          places[at] = byRow[row]
          if (byRow[row] >= 0) at++
        }
        selections.push({ group, kept, places })
      }
    }
    return selections
  }

  async read(group: Group, rows: Uint32Array | undefined): Promise<ReadRows> {
    const changes = await group.of.changes(group, rows)
    const unavailable = await group.of.unavailable(group, rows)
    return new ReadRows(this.events, this.groups.push(group) - 1, rows, changes, unavailable)
  }

  /**
   * Visits the rows of these groups that change one of the keys.
   * @param onTruncate is given each truncate, as an event
   */
  search(
    log: ChangeTable,
    groups: Group[],
    keys: KeySet,
    visit: (key: number, rows: ReadRows, at: number) => void,
    onTruncate?: (event: number) => void,
  ): Promise<void> {
    return log.eachMatch(groups, keys, async (group, matches, { starts }) => {
      const rows = matches.rows.length > 0 ? await this.read(group, matches.rows) : undefined
      for (let at = 0; rows && at < matches.rows.length; at++)
        if (!(rows.changes.kinds[at] & (IGNORED | FAULTY | TRUNCATE))) visit(matches.keys[at], rows, at)
      if (!onTruncate || !log.columns.envelope || !starts.includes(KEYLESS)) return
      const keyless = await this.read(
        group,
        placesOf(starts, (start) => start === KEYLESS),
      )
      for (const [at, kind] of keyless.changes.kinds.entries())
        if ((kind & (TRUNCATE | FAULTY)) === TRUNCATE) onTruncate(keyless.take(at))
    })
  }
}
