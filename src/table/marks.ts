import type { PartitionName } from '../core/source.ts'

// The name of every mark and table property that Sluice stores. A mark is a name with a whole number, which changes in
// the same commit as the data. None is ever taken away. docs/formats.md describes them for those who read tables.

export const isOwnMark = (key: string) => key.startsWith('sluice/')

/** The version of Sluice's newest commit. */
export const LAST_COMMIT_MARK = 'sluice/last-commit'
/** How many marks Sluice has in the table. Fewer means that another engine has dropped some. */
export const COUNT_MARK = 'sluice/mark-count'
/** Files stamped at or below this mark can no longer be committed. */
export const HORIZON_MARK = 'sluice/horizon'
/** The version before which an erase deletes the table's history. A commit that moves it sets it to its own version. */
export const HISTORY_FLOOR_MARK = 'sluice/history-floor'
/** Rises when a rewrite changes the columns' types or the partitioning. layout-marks.ts says what for. */
export const LAYOUT_MARK = 'sluice/layout'
/** Odd while a rewrite asks the table's writers to wait. */
export const PAUSE_MARK = 'sluice/pause'
/** Followed by the id of a home table: the version at which that table's dataset became the owner. */
export const OWNER_MARK = 'sluice/owner/'
/** Followed by the id of a side state: the version at which it became the table's. The newest counts. */
export const STATE_MARK = 'sluice/state/'

/** Followed by a partition, and by what positions.ts stores of it. */
export const SOURCE_MARK = 'sluice/source/'
/** Followed by an `epochName`: where the log was cut before that epoch began. */
export const CUT_MARK = 'sluice/cut/'
/** Followed by an `epochName` and an earlier epoch: the offset below which both are known to have read the same events. */
export const UNCUT_MARK = 'sluice/uncut/'
/** Followed by an `epochName` and an outcome: what adjustments.ts adds to that epoch's tally. It may be negative. */
export const ADJUSTED_MARK = 'sluice/adjusted/'
/** Followed by a `partitionKey`: the time before which the partition's events have expired. */
export const FLOOR_MARK = 'sluice/floor/'
/** The newest version of a home table of which rows have expired. A current table that holds it has had them all. */
export const EXPIRED_VERSION_MARK = 'sluice/expired-version'
/** Rises with each commit of a reload. */
export const RELOAD_MARK = 'sluice/reload'
/** How many rows the table had when Sluice took it over from another writer. */
export const INHERITED_ROWS_MARK = 'sluice/inherited-rows'
/** Is set once every partition of such a table has been given its start. */
export const TAKEN_OVER_MARK = 'sluice/taken-over'
/** In a home table: the version of a table up to which other engines' deletions have been accepted. */
export const acceptedKey = (table: { id: string }) => `sluice/accepted/${table.id}`

/** In a home table: the number of the record of erased positions. */
export const ERASED_MARK = 'sluice/erased'

/** Followed by a topic and a partition: the number of the partition's newest letter file. */
export const LEDGER_MARK = 'sluice/ledger/'
export const ledgerKey = ({ topic, partition }: PartitionName) => `${LEDGER_MARK}${topic}/${partition}`
/** How many letters have expired since a person last accepted that. A current table is stale while there are any. */
export const LAPSED_MARK = 'sluice/lapsed-letters'
/** Followed by a `partitionKey`: the epoch up to which a person has accepted that a current table lacks its gaps. */
export const FORGONE_MARK = 'sluice/forgone/'
/** How many dropped events leave a current table right, or a person has accepted that it lacks. */
export const TOLERATED_DROPS_MARK = 'sluice/tolerated-drops'
/** The number of the newest letter list. */
export const LETTER_LIST_MARK = 'sluice/manifest'

/** In a home table, followed by a slot: the slot's newest outbox. */
export const OUTBOX_MARK = 'sluice/outbox/'
/** In a record's table: the slot's newest outbox that it holds. */
export const appliedKey = (home: { id: string }, slot: string) => `sluice/applied/${home.id}/${slot}`
const APPLIED_MARK = /^sluice\/applied\/([^/]+)\//
export const DELIVERED_MARK = 'sluice/delivered/'
/** In a home table: the newest outbox, of those that the slot has replaced, that a record's table was seen to hold. */
export const deliveredKey = (table: { id: string }, slot: string) => `${DELIVERED_MARK}${table.id}/${slot}`
export const FED_MARK = 'sluice/fed/'
/** In a home table: whether this record's table must be there, as it has been given rows. See fed-tables.ts. */
export const fedKey = (table: { id: string; record: string }) => `${FED_MARK}${table.id}/${table.record}`

/** In a current table, followed by the id of its log: the newest version of the log that it holds. */
export const MERGED_MARK = 'sluice/merged/'
/** Rises with each commit of a merge. It is odd while a part of one of the log's commits is applied. */
export const MERGE_STEP_MARK = 'sluice/merge-step'
/** The current table's own version up to which a merge has undone other engines' changes. */
export const MERGE_CHECKED_MARK = 'sluice/merge-checked'
/** Odd while rows of a current table have Debezium's placeholder for a value. */
export const PLACEHOLDERS_MARK = 'sluice/placeholders'

/** Only a home table has these. */
export const isHomeMark = (key: string) => key.startsWith(SOURCE_MARK) || key.startsWith(OUTBOX_MARK)

/** Followed by a kind of task, and by one of the names of `taskKey`. */
export const TASK_MARK = 'sluice/task/'
/**
 * `ended` is the last submitted task that ended, and `ending` the token of its end file. `target` is the last target
 * time of the recurring task that did something or was cancelled.
 */
export const taskKey = (kind: string, name: 'ended' | 'ending' | 'target') => `${TASK_MARK}${kind}/${name}`

export const PROPERTY_PREFIX = 'sluice.'
export const isOwnProperty = (key: string) => key.startsWith(PROPERTY_PREFIX)

/** The version of Sluice's stored formats. Absent means 1. */
export const FORMAT_VERSION_PROPERTY = 'sluice.formatVersion'
/** The id of the table's side state. */
export const STATE_PROPERTY = 'sluice.state'
/** Where the table's letters are. */
export const DEAD_LETTERS_PROPERTY = 'sluice.deadLetters'
/** The settings that old and new rows must share, named after their config keys. */
export const ADDED_PREFIX_PROPERTY = 'sluice.addedPrefix'
export const KEY_PROPERTY = 'sluice.key'
export const PARTITION_BY_PROPERTY = 'sluice.partitionBy'
/** A home table's field rules, as JSON, and the fingerprint of the key of its hashes. */
export const FIELDS_PROPERTY = 'sluice.fields'
export const HASH_KEY_PROPERTY = 'sluice.hashKeyFingerprint'
/** The names and numbers of the fields that rules have dropped, which have no columns to say them. */
export const DROPPED_FIELDS_PROPERTY = 'sluice.droppedFields'
/** Is set once a home table has skipped an event that is no tombstone. */
export const SKIPS_VALUES_PROPERTY = 'sluice.skipsValues'
/** The digits to which a partition column's values are padded. The values that showed it may be deleted one day. */
export const partitionDigitsProperty = (column: string) => `sluice.partitionDigits.${column}`
/** What a current table's rows follow from, as JSON. */
export const CURRENT_PROPERTY = 'sluice.current'
/** The record that a followed dataset holds. */
export const RECORD_NAME_PROPERTY = 'sluice.recordName'
/** A registry id that the table has met: a registry that knows it is the one its events were written against. */
export const SCHEMA_ID_PROPERTY = 'sluice.schemaId'

interface Mark {
  /** A bigint only where another engine wrote a value that no number holds. */
  value: number | bigint
  /** By the clock of the process that moved it. */
  movedAt: number | undefined
}

/** Stands for the id of the table itself. */
const ITSELF = Symbol('itself')

/** A table's marks, other programs' among them, and what follows from Sluice's. A format fills it. */
export class Marks {
  readonly all = new Map<string, Mark>()
  ownCount = 0
  /** For each home table that has fed this table, when it last did. */
  private readonly fedAt = new Map<string | typeof ITSELF, number>()
  /** The newest of the owner marks. */
  private claim: { home: string; version: Mark['value'] } | undefined

  get(key: string): number | undefined {
    const mark = this.all.get(key)
    return mark && Number(mark.value)
  }

  set(key: string, value: Mark['value'], movedAt: number | undefined): void {
    if (isOwnMark(key) && !this.all.has(key)) this.ownCount++
    this.all.set(key, { value, movedAt })
    if (key.startsWith(OWNER_MARK) && value > (this.claim?.version ?? -1))
      this.claim = { home: key.slice(OWNER_MARK.length), version: value }
    const home = isHomeMark(key) ? ITSELF : APPLIED_MARK.exec(key)?.[1]
    if (home) this.fedAt.set(home, Math.max(movedAt ?? 0, this.fedAt.get(home) ?? 0))
  }

  /** The id of the home table that has claimed the table of this id; without a claim, of the last that fed it. */
  ownerOf(tableId: string | undefined): string | undefined {
    const { owner } = this
    return owner === ITSELF ? tableId : owner
  }

  /** When a dataset other than the owner last added rows, as older versions of Sluice let it. */
  get sharedAt(): number {
    const { owner } = this
    return Math.max(...[...this.fedAt].map(([home, time]) => (home === owner ? -Infinity : time)))
  }

  private get owner(): string | typeof ITSELF | undefined {
    return this.claim?.home ?? [...this.fedAt].sort((a, b) => b[1] - a[1])[0]?.[0]
  }
}
