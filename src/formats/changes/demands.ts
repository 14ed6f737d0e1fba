import type { CauseKind } from '../../core/errors.ts'
import type { RowTree } from '../../engine/added-columns.ts'
import { Demands, LANDS, type Next } from '../../engine/demands.ts'
import { findSource } from '../../engine/partitioning.ts'
import type { ColumnNode } from '../../engine/tree.ts'
import { describeType, isStruct } from '../../engine/types.ts'
import { type ChangeShape, takesBareKeys } from './change-shape.ts'
import { areAlike, isBytes, isObjectWith, keyConversion } from './key-values.ts'

/** Refuses the events that a current table could apply only by a guess: those without a key, an order or a row. */
export const demandsOf = (shape: ChangeShape, tree: RowTree) =>
  new Demands((ask) => new ChangeDemands(shape, tree, ask)[shape.changes]())

class ChangeDemands {
  constructor(
    private readonly shape: ChangeShape,
    private readonly tree: RowTree,
    private readonly ask: Demands,
  ) {}

  upsert() {
    return { ofTombstone: this.keyOfDelete(LANDS), ofValue: this.keyOfRow('', this.orderBy(LANDS)) }
  }

  /** Debezium's tombstones only serve Kafka's compaction, and its truncates and messages have no key. */
  debezium() {
    const { ask, shape } = this
    const [op, after] = [this.find('op'), this.find('after')]
    const noRow = this.refuse('no-row', 'after', 'the change creates or updates a row, but after holds no record')
    const withRow = (then: Next) =>
      ask.has(after && isStruct(after.type) ? after : undefined, this.keyOfRow('after.', then), noRow)
    const ordered = shape.orderBy ? this.orderBy(LANDS) : this.position()
    const written = withRow(ordered)
    const byOp = {
      m: LANDS,
      t: ordered,
      // Postgres's incremental snapshots have no position.
      r: withRow(this.orderBy(LANDS)),
      d: this.keyOfDelete(ordered, 'before.'),
      c: written,
      u: written,
    }
    const unknown = ask.has(
      op,
      this.refuse('unknown-op', 'op', "op is none of Debezium's c, r, u, d, t and m"),
      this.refuse('no-envelope', 'op', "the value has no op, and so is not Debezium's envelope"),
    )
    const ofValue = Object.entries(byOp).reduce((no, [name, yes]) => ask.is(op, name, yes, no), unknown)
    return { ofTombstone: LANDS, ofValue }
  }

  /** Other databases than Postgres and MySQL have none that Sluice reads, and go by Kafka's order. */
  private position(): Next {
    const { ask } = this
    const [lsn, file, pos] = ['lsn', 'file', 'pos'].map((name) => this.find(`source.${name}`))
    if (!lsn && !(file && pos)) return LANDS
    const message = "the change has no position in its database's log, so its order cannot be told"
    const none = this.refuse('no-order', lsn ? 'source.lsn' : 'source.pos', message)
    return ask.has(lsn, LANDS, ask.has(file, ask.has(pos, LANDS, none), none))
  }

  private orderBy(then: Next): Next {
    const message = "the field of current.orderBy is null or missing, so the event's order cannot be told"
    return this.all(this.shape.orderBy ?? [], then, (path) => this.refuse('no-order', path, message))
  }

  /** @param image where the event has its row */
  private keyOfRow(image: string, then: Next): Next {
    const { keyFields } = this.shape
    if (!keyFields) return this.eventKey(then)
    const message = 'the field of current.keyFields is null or missing, so the row has no key'
    return this.all(
      keyFields.map((field) => image + field),
      then,
      (path) => this.refuse('no-key', path, message),
    )
  }

  /** @param image where else than in its key the event may have the fields */
  private keyOfDelete(then: Next, image?: string): Next {
    const { shape, tree } = this
    const { keyFields } = shape
    if (!keyFields) return this.eventKey(then)
    const key = this.find(tree.added.key)
    const isBare = takesBareKeys(shape) && key && !isStruct(key.type)
    const message = 'the event deletes a row, but lacks this field of current.keyFields, so it does not say which'
    const found = keyFields.reduceRight((rest, field) => {
      const inRow = this.find(image ? `after.${field}` : field)
      const inKey = isBare ? key : this.find(`${tree.added.key}.${field}`)
      const orImage = (no: Next) => (image ? this.standsFor(this.find(image + field), inRow, rest, no, () => no) : no)
      const refuse = (why: string) => orImage(this.refuse('no-key', `_key.${field}`, why))
      return this.standsFor(inKey, inRow, rest, refuse(message), (mismatch) =>
        refuse(`the event deletes a row, but does not say which: its key's ${mismatch} of current.keyFields`),
      )
    }, then)
    if (!isBare || !isBytes(key.type)) return found
    // Taken as text, such a key would match no row, and leave its own in place.
    const [field] = keyFields
    const why = 'the event deletes a row, but its key is a JSON object, and the dataset reads keys as text'
    const unread = this.refuse('no-key', `_key.${field}`, why)
    return this.ask.has(
      key,
      this.ask.passes(key, (value) => isObjectWith(value, field), unread, found),
      found,
    )
  }

  /** Whether a delete has a value at `place` that the rows' field could have. */
  private standsFor(
    place: ColumnNode | undefined,
    field: ColumnNode | undefined,
    yes: Next,
    absent: Next,
    unfit: (mismatch: string) => Next,
  ): Next {
    const { ask } = this
    if (!place || !field || areAlike(place.type, field.type)) return ask.has(place, yes, absent)
    const no = unfit(`${describeType(place.type)} cannot be read as the ${describeType(field.type)}`)
    const convert = keyConversion(place.type, field.type)
    return ask.has(place, convert ? ask.passes(place, (value) => !!convert(value), yes, no) : no, absent)
  }

  private eventKey(then: Next): Next {
    const none = this.refuse('no-key', '_key', 'the event has no key, which the current table goes by')
    return this.ask.has(this.find(this.tree.added.key), then, none)
  }

  private all(paths: string[], then: Next, otherwise: (path: string) => Next): Next {
    return paths.reduceRight((rest, path) => this.ask.has(this.find(path), rest, otherwise(path)), then)
  }

  private find(path: string) {
    return findSource(this.tree, path)
  }

  private refuse(kind: CauseKind, path: string, message: string): Next {
    return this.ask.refuse({ code: 'SCHEMA_MISMATCH', kind, path, message })
  }
}
