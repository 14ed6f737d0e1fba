import { mergeSchemas } from '../../engine/merge.ts'
import type { Field } from '../../engine/types.ts'
import { BY_BRANCH, type ByBranch } from '../../formats/branches.ts'
import type { RowShape } from '../../formats/layout.ts'
import { NOTHING, type WriterSchema } from '../../formats/writer-schema.ts'
import { prefixProperties } from '../../table/added-prefix.ts'
import { FencedError } from '../../table/commit.ts'
import { fedMark } from '../../table/fed-tables.ts'
import { assertInStep } from '../../table/in-step.ts'
import { awaitUnpaused, sameLayout } from '../../table/layout-marks.ts'
import type { Change, MarkChange, StoredFile, Table } from '../../table/table.ts'
import { type OpenRecordTable, type Outbox, Outboxes } from './outbox.ts'
import { checkRules } from './recorded-rules.ts'
import type { BatchRows, RowsChange, TableRows } from './table-rows.ts'
import { checkPrefix, checkSettings, hasSettings, homeSchema, settingsOf } from './table-settings.ts'
import type { RoutingStop, Tables } from './tables.ts'

/** A tombstone names no record. No record can have this name either. */
const TOMBSTONES = 'null-values'

const UNNAMED = 'unnamed-records'

export const recordOf = (writer: WriterSchema) => (writer === NOTHING ? TOMBSTONES : writer.type.name || UNNAMED)

/** A table for each record name, behind one home table, which holds no rows but is the only commit point. */
export class RecordTables implements Tables {
  readonly awaitsFirstEvent = false
  private readonly byRecord = new Map<string, TableRows>()
  private readonly outboxes: Outboxes
  /** The id of each table that is known to exist. */
  private readonly ids = new Map<Table, string>()
  /** The home table's, from before any record's table was opened. */
  private readonly layoutMark: MarkChange
  private posted: MarkChange | undefined
  /** The fields of the struct in which the dataset has landed unions whole. Unknown until a union comes. */
  private wholeUnions: readonly Field[] | undefined

  /** @param slot names an outbox that other writers of the dataset are not using */
  constructor(
    private readonly home: Table,
    private readonly openTable: OpenRecordTable,
    private readonly rowsFor: (table: Table) => TableRows,
    private readonly slot: string,
    private readonly shape: RowShape,
  ) {
    this.layoutMark = sameLayout(home)
    this.outboxes = new Outboxes(home, async (record) => this.byRecord.get(record)?.table ?? openTable(record))
  }

  get all(): Iterable<TableRows> {
    return this.byRecord.values()
  }

  /** Finishes what a writer that died after its commit left undone. */
  recover(): Promise<void> {
    return this.outboxes.deliverAll()
  }

  /**
   * Refuses settings that the dataset's rows were not written with. Were each table to judge alone, a new record's
   * would take them, and then no config would suit all tables. The home table records them with its first rows.
   */
  async checkSettings(existing: () => Promise<Table[]>): Promise<void> {
    const { home, shape } = this
    checkPrefix(home, shape)
    checkRules(home, shape)
    for (const table of hasSettings(home) ? [home] : await existing()) checkSettings(table, shape)
  }

  route(writer: WriterSchema): TableRows | RoutingStop | ByBranch {
    const record = recordOf(writer)
    if (writer.branches.length > 0 && !this.shape.pinned) {
      if (!this.wholeUnions) return fromStore(() => this.findWholeUnions(record))
      if (!hasLanded(writer, this.wholeUnions)) return BY_BRANCH
    }
    return this.byRecord.get(record) ?? fromStore(() => this.open(record))
  }

  accepted(): void {}

  async prepare(batch: Map<TableRows, BatchRows>): Promise<Change> {
    const outbox: Outbox = []
    const sideFiles: StoredFile[] = []
    const fed: MarkChange[] = []
    let oldestStamp = Infinity
    for (const [record, rows] of [...this.byRecord]) {
      const ended = batch.get(rows)
      if (!ended || ended.files.isEmpty) continue
      await this.confirm(rows.table)
      await this.assertTakesRows(rows.table)
      await widen(rows.table, this.home, ended.change)
      this.ids.set(rows.table, rows.table.id)
      if (!rows.table.takes(ended.files.sealed)) throw new FencedError()
      const add = ended.files.sealed.map(({ columns, ...file }) => file)
      outbox.push({ record, tableId: rows.table.id, add })
      fed.push(fedMark(this.home, { id: rows.table.id, record }))
      for (const { path, size } of add) sideFiles.push({ store: rows.table.store, path, size })
      oldestStamp = add.reduce((oldest, { stamp }) => Math.min(oldest, stamp), oldestStamp)
    }
    const marks = outbox.length > 0 ? await this.outboxes.post(this.slot, outbox) : []
    this.posted = marks[0]
    const schema = this.home.schema ?? homeSchema(this.shape)
    return {
      schema,
      oldestStamp,
      properties: { ...prefixProperties(this.shape.addedPrefix), ...(this.posted && settingsOf(this.shape)) },
      sideFiles,
      marks: [...marks, ...fed, this.layoutMark],
    }
  }

  async landed(): Promise<void> {
    if (this.posted) await this.outboxes.complete(this.posted)
  }

  /** A table that was deleted may have taken files of this batch along, which is therefore read again. */
  private async confirm(table: Table): Promise<void> {
    const id = this.ids.get(table)
    if (id === undefined) return
    await table.refresh()
    if (table.version < 0 || table.id !== id) throw new FencedError()
  }

  private async assertTakesRows(table: Table): Promise<void> {
    table.assertWritable()
    // A rival may have created the home table, and this one for it.
    if (table.owner && this.home.version < 0) await this.home.refresh()
    table.assertOwnedBy(this.home)
    await assertInStep(table, this.home)
  }

  private async findWholeUnions(record: string): Promise<undefined> {
    const { owner, schema } = await this.openTable(record)
    const isOwn = this.home.version >= 0 && (!owner || owner === this.home.id)
    const type = isOwn && schema?.fields.find(({ name }) => name === 'value')?.type
    this.wholeUnions = typeof type === 'object' && 'fields' in type ? type.fields : []
  }

  private async open(record: string): Promise<undefined> {
    const table = await this.openTable(record)
    table.home = this.home
    await awaitUnpaused(table)
    await this.assertTakesRows(table)
    const rows = this.rowsFor(table)
    if (rows.table.version >= 0) this.ids.set(rows.table, rows.table.id)
    if (!this.byRecord.has(record)) this.byRecord.set(record, rows)
  }
}

const fromStore = (need: () => Promise<undefined>): RoutingStop => ({
  reason: 'need',
  need: Object.assign(need, { waitsFor: 'store' as const }),
})

/**
 * A union that has rows in one table stays there, as queries read it there. Its struct has a field for each record,
 * named after it, unless the union has only one.
 */
function hasLanded({ branches }: WriterSchema, fields: readonly Field[]): boolean {
  if (branches.length === 1) return fields.length > 0
  return branches.some(({ type }) => fields.some(({ name }) => name === type.recordName || name === type.name))
}

/** Done before the home table's commit, after which a record table must not be able to refuse the files. */
async function widen(table: Table, home: Table, change: RowsChange): Promise<void> {
  const { schema, properties, replaceProperties = {} } = change
  const isReady =
    table.owner === home.id &&
    table.schema &&
    mergeSchemas(table.schema, schema) === table.schema &&
    Object.keys(properties).every((name) => name in table.properties) &&
    Object.entries(replaceProperties).every(([name, value]) => table.properties[name] === value)
  if (isReady) return
  const outcome = await table.commit({
    ...change,
    home,
    operation: 'ADD COLUMNS',
    marks: [],
  })
  if (outcome === 'fenced') throw new FencedError()
}
