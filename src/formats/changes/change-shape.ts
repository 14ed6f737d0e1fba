/** The part of a dataset's `current` that says how to read an event as a change. */
export interface ChangeShape {
  changes: 'upsert' | 'debezium'
  /** Paths in the row, which under `debezium` is `after`. Without them, the key is the event's. */
  keyFields?: string[]
  /** Paths in the event, which under `debezium` is the envelope. The first counts most. */
  orderBy?: string[]
}

/** Whether a key without fields is the value of the one key field. Debezium's keys have fields, in whatever encoding. */
export const takesBareKeys = (shape: ChangeShape | undefined) =>
  shape?.changes === 'upsert' && shape.keyFields?.length === 1

/** Where Debezium's envelope says a change is in its database's log: that of Postgres, and that of MySQL. */
export const SOURCE_POSITIONS = { lsn: ['source.lsn'], binlog: ['source.file', 'source.pos', 'source.row'] }
