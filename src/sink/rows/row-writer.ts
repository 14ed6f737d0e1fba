import { NO_BYTES } from '../../core/bytes.ts'
import type { Share } from '../../core/capacity/memory.ts'
import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { NeedsAttentionError, NonRecoverableEventError } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { type Slice, SPAN, VALUE_LENGTH } from '../../core/slice.ts'
import { sumOf } from '../../core/sum.ts'
import { mergeSchemas } from '../../engine/merge.ts'
import { schemaChanges } from '../../engine/schema-changes.ts'
import { describeRetypes, KEEP_TYPES, retype, SAME_KIND } from '../../engine/widening.ts'
import { FramedKeys, goesByKeyBytes } from '../../formats/changes/framed-keys.ts'
import { Decoder, type WidenStop } from '../../formats/decoder.ts'
import type { EventType, Frame } from '../../formats/format.ts'
import { BuiltInFraming, type ValueOptions, valueFraming } from '../../formats/framing.ts'
import type { RowShape } from '../../formats/layout.ts'
import { type Framings, lookAhead } from '../../formats/look-ahead.ts'
import { RecordDecoder } from '../../formats/record-decoder.ts'
import type { SchemaResolver } from '../../formats/schema-resolver.ts'
import type { WriterSchema } from '../../formats/writer-schema.ts'
import { type Pending, RewrittenError } from '../../table/commit.ts'
import { RECORD_NAME_PROPERTY, SCHEMA_ID_PROPERTY, SKIPS_VALUES_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import type { OpenRecordTable } from './outbox.ts'
import { PartitionWarnings } from './partition-warnings.ts'
import { RecordTables } from './record-tables.ts'
import { recordRules } from './recorded-rules.ts'
import { Spill } from './spill.ts'
import { type BatchRows, PARTITION_OVERHEAD, TableRows } from './table-rows.ts'
import { type Need, type RoutingStop, SingleTable, type Tables } from './tables.ts'
import type { Widener, WideningPreview } from './widener.ts'

/** All that decides what rows an event becomes. Run, ingest and replay share it, and so cannot differ. */
export interface RowSettings extends ValueOptions {
  shape: RowShape
  skipTombstones: boolean
  compression: Compression
  resolver: SchemaResolver
  /** Row groups are sized to it, and count against it on their way to the store. */
  memory: Share
  log?: Log
  /** Without one, columns keep their types. */
  widener?: Widener | WideningPreview
  /** For a dataset with a table for each record name. */
  openRecordTable?: OpenRecordTable
  /** Those of its tables that exist. */
  listRecordTables?(): Promise<Table[]>
}

/** What became of the events from the first one offered up to `at`: all are rows but the skipped ones. */
export interface Written {
  at: number
  bytes: number
  /** Their indexes. */
  skipped: readonly number[]
  /** Why the event at `at` fails. */
  cause?: NonRecoverableEventError
  /** What that event needs. It may take long, and other slices may be written meanwhile. */
  need?: Need
}

/** The rows of a batch that has ended. */
export interface PendingRows extends Pending {
  /** The memory that they take until the commit is over. */
  heldBytes: number
  count(): { rows: number; files: number; opaque: number }
}

const MOST_WARNINGS = 20

/** Turns slices into Parquet files. Calls must not overlap; after a rejection, only `discard` may follow. */
export class RowWriter {
  private readonly decoder: Decoder<TableRows, RoutingStop>
  private readonly recordDecoder: RecordDecoder<TableRows, RoutingStop>
  /** Each event may begin a table partition, which weighs far more than its row. */
  private readonly mostAtOnce: number
  private readonly frames: Frame[]
  private readonly framings: Framings
  private readonly framedKeys: FramedKeys | undefined
  /** The widenings of which the log has told. */
  private readonly refused = new Set<string>()
  private knownSchemaId: string | undefined
  private skipsValues = false
  /** How many opaque values field rules have dropped from the open batch. */
  private opaque = 0
  /** By topic, its subject's newest schema, once a rule has found no field. */
  private readonly newest = new Map<string, EventType | undefined>()

  private constructor(
    private readonly home: Table,
    private readonly tables: Tables,
    private readonly options: RowSettings,
  ) {
    const { resolver, shape, skipTombstones, memory } = options
    const { cache } = resolver
    this.mostAtOnce = shape.partitionBy.length > 0 ? Math.ceil(memory.limit / 20 / PARTITION_OVERHEAD) : Infinity
    const values = valueFraming(options)
    const keys = shape.key === 'decoded' ? new BuiltInFraming(cache, 'key', undefined, options.takesJson) : undefined
    this.frames = keys ? [values.frame, keys.frame] : [values.frame]
    this.framings = { values, keys, skipTombstones }
    this.framedKeys = goesByKeyBytes(shape) ? new FramedKeys(resolver) : undefined
    const decoding = {
      keys,
      skipTombstones,
      leastRetyping: options.widener?.least,
      retypesConflicts: options.widener?.least !== undefined,
      route: (writer: WriterSchema, topic: string) => {
        if (writer.fromRegistry) this.knownSchemaId ??= writer.id
        return tables.route(writer, topic)
      },
    }
    this.decoder = new Decoder<TableRows, RoutingStop>({ ...decoding, values })
    this.recordDecoder = new RecordDecoder<TableRows, RoutingStop>(decoding)
  }

  /** @param slot tells this writer from the dataset's others, and is one of a bounded set of names */
  static async open(home: Table, options: RowSettings, slot: string): Promise<RowWriter> {
    const { shape, compression, openRecordTable, memory, log, widener } = options
    const compressor = await loadCompressor(compression)
    const rowsFor = (table: Table) => {
      const schema = widener && 'schemas' in widener ? widener.schemas.get(table.store.url) : undefined
      const warnings = new PartitionWarnings(table.store.url, log)
      return new TableRows(table, shape, compressor, memory, new Spill(log), warnings, schema && table.view({ schema }))
    }
    if (!openRecordTable)
      return new RowWriter(home, new SingleTable(rowsFor(home), options.resolver, !!shape.pinned), options)
    const tables = new RecordTables(home, openRecordTable, rowsFor, slot, shape)
    await tables.checkSettings(options.listRecordTables ?? (async () => []))
    await tables.recover()
    return new RowWriter(home, tables, options)
  }

  /** Takes events from `from` up to `to`. It may stop early without a reason, and is then called again. */
  async write(slice: Slice, from: number, to: number, epoch: number, byteLimit: number): Promise<Written> {
    const { tables } = this
    const need = this.framedKeys?.doubt(slice, from)
    if (need) return { at: from, bytes: 0, skipped: [], need }
    const oneByOne = tables.awaitsFirstEvent
    const last = Math.min(to, from + (oneByOne ? 1 : this.mostAtOnce))
    const { stop, at, bytes, skipped, opaque } = this.decode(slice, from, last, epoch, byteLimit)
    const foreseen = stop.reason === 'widen' ? lookAhead(stop, this.framings, slice, at, epoch) : undefined
    // Else each dataset would keep a whole reply alive, outside the budget. After a bad event, the rest follows at once.
    if (stop.reason !== 'failed' || at + 1 === to) for (const frame of this.frames) frame.point(NO_BYTES, 0, 0, -1)
    const written: Written = { at, bytes, skipped, cause: undefined, need: undefined }
    if (oneByOne && at - from > skipped.length) tables.accepted()
    this.opaque += opaque
    this.skipsValues ||= skipped.some((index) => slice.spans[index * SPAN + VALUE_LENGTH] >= 0)
    switch (stop.reason) {
      case 'full':
        await stop.destination.flushIfFull()
        break
      case 'widen':
        Object.assign(written, await this.widen({ ...stop, layout: foreseen ?? stop.layout }))
        break
      case 'failed':
        if (stop.cause.kind === 'unfit-rule' && !this.options.openRecordTable)
          written.need = await this.seekRuledField(slice.topic, stop.cause)
        else written.cause = stop.cause
        break
      case 'schema':
        written.need = () =>
          this.options.resolver.resolve(stop.ref, slice, at, this.home.properties[SCHEMA_ID_PROPERTY])
        break
      case 'parse': {
        const done = stop.done.then(() => undefined)
        // The caller may have been stopped before it gets to wait for this.
        done.catch(() => {})
        written.need = Object.assign(() => done, { waitsFor: 'parser' as const })
        break
      }
      case 'need':
        written.need = stop.need
    }
    return written
  }

  /** A run of events ends with the first that holds several records. */
  private decode(slice: Slice, from: number, to: number, epoch: number, byteLimit: number) {
    const { decoder, recordDecoder: records } = this
    const stop = decoder.run(slice, from, to, epoch, byteLimit)
    const { at, bytes, skipped, opaque } = decoder
    if (stop.reason !== 'failed' || !stop.records) return { stop, at, bytes, skipped, opaque }
    return {
      stop: records.run(slice, at, epoch, stop.records),
      at: records.at,
      bytes: bytes + records.bytes,
      skipped: [...skipped, ...records.skipped],
      opaque: opaque + records.opaque,
    }
  }

  /**
   * A rule may be for a field that older events lack, so the table takes the newest schema's fields. If that does not
   * help, the config is at fault and not the event.
   */
  private async seekRuledField(topic: string, cause: NonRecoverableEventError): Promise<Need | undefined> {
    const { newest, options } = this
    const [rows] = this.tables.all
    const name = rows.notes[RECORD_NAME_PROPERTY] ?? rows.table.properties[RECORD_NAME_PROPERTY]
    if (!newest.has(topic)) return async () => void newest.set(topic, await options.resolver.latest(topic, name))
    const type = newest.get(topic)
    newest.set(topic, undefined)
    const wider = type && !type.isUnion ? rows.layout.widenedAhead(type, 'value', KEEP_TYPES) : rows.layout
    if (wider === rows.layout || wider.ruling?.problemOf('value')) throw new NeedsAttentionError(cause.message)
    await rows.widen(wider)
  }

  /** New columns are simply added. For other types the event waits, or fails, or is tried on the old ones. */
  private async widen(stop: WidenStop<TableRows>): Promise<Pick<Written, 'cause' | 'need'>> {
    const { destination: rows, layout, writer, misfit } = stop
    const { widener } = this.options
    const { table, layout: narrow } = rows
    const { retypes } = retype(narrow.schema, layout.schema)
    if (retypes.length === 0) return rows.widen(layout, writer.type).then(() => ({}))
    const changes = describeRetypes(retypes)
    const refusal = widener
      ? widener.refusal(table, changes, misfit?.retyping ?? SAME_KIND, layout.schema)
      : 'this sink keeps its types'
    if (refusal !== undefined || !widener) {
      if (widener && !('schemas' in widener) && !this.refused.has(changes) && this.refused.size < MOST_WARNINGS) {
        this.refused.add(changes)
        this.options.log?.warn({ table: table.store.url, changes, reason: refusal }, 'the table is not widened unasked')
      }
      if (!misfit) {
        narrow.keepTypes()
        return {}
      }
      const { code, message, ...details } = misfit.cause
      const wayOut = `${message}. It would land if ${changes}, but ${refusal}, so run sluice widen`
      return { cause: new NonRecoverableEventError(code, wayOut, { ...details, kind: 'narrow-column' }) }
    }
    if ('schemas' in widener) {
      widener.schemas.set(table.store.url, layout.schema)
      // So that the preview counts the rows so far.
      await rows.seal()
      rows.assume(layout)
      return {}
    }
    // The table has been widened since this writer was opened.
    if (table.schema && !mergeSchemas(table.schema, narrow.schema)) throw new RewrittenError()
    const need = async () => {
      await widener.rewrite(table, changes, narrow.schema, layout.schema)
      await this.home.refresh()
      return undefined
    }
    return { need: Object.assign(need, { waitsFor: 'widening' as const }) }
  }

  /** The memory that only the end of the batch, and `release`, give back. */
  get heldBytes(): number {
    let bytes = 0
    for (const rows of this.tables.all) bytes += rows.heldBytes
    return bytes
  }

  /** How much of that can go to local disk instead, as `spill` has it. */
  get spillableBytes(): number {
    return sumOf([...this.tables.all], (rows) => rows.spillableBytes)
  }

  async spill(): Promise<void> {
    for (const rows of [...this.tables.all]) if (rows.spillableBytes > 0) await rows.spillBuffer()
  }

  /**
   * Ends the batch, which must then go to `commitAll`. The next may be written while this one lands.
   * @param earlier waits for the batch before to land. This one's files are on their way meanwhile
   */
  async endBatch(earlier?: () => Promise<void>): Promise<PendingRows> {
    const { tables, home } = this
    const all = [...tables.all]
    for (const rows of all) await rows.seal()
    await earlier?.()
    const batch = new Map(all.map((rows) => [rows, rows.endBatch()]))
    const files = Array.from(batch.values(), (each) => each.files)
    const { knownSchemaId, skipsValues, opaque, options } = this
    this.opaque = 0
    const logChanges = this.changeLogger(batch)
    return {
      heldBytes: sumOf(files, (each) => each.heldBytes),
      count: () => ({
        rows: sumOf(files, (each) => each.rows),
        files: sumOf(files, ({ sealed }) => sealed.length),
        opaque,
      }),
      async prepare() {
        await Promise.all(files.map(({ stored }) => stored))
        const change = await tables.prepare(batch).finally(logChanges)
        const properties = { ...change.properties }
        if (knownSchemaId !== undefined && !(SCHEMA_ID_PROPERTY in home.properties))
          properties[SCHEMA_ID_PROPERTY] = knownSchemaId
        if (skipsValues) properties[SKIPS_VALUES_PROPERTY] = 'true'
        return recordRules(home, options.shape, { ...change, properties })
      },
      landed() {
        logChanges()
        return tables.landed()
      },
      discard: async () => void (await Promise.all(files.map((each) => each.discard()))),
    }
  }

  /** The function logs the batch's changes to each table's schema, once, when the table has them. */
  private changeLogger(batch: Map<TableRows, BatchRows>): () => void {
    const { log } = this.options
    let awaited = Array.from(batch, ([{ table }, { change }]) => ({
      table,
      schema: change.schema,
      changes: schemaChanges(table.schema, change.schema),
    })).filter(({ changes }) => changes.length > 0)
    return () => {
      const made = awaited.filter(({ table, schema }) => schemaChanges(table.schema, schema).length === 0)
      for (const { table, changes } of made)
        log?.info({ table: table.store.url }, `the table's schema has changed: ${changes.join('; ')}`)
      awaited = awaited.filter((each) => !made.includes(each))
    }
  }

  /** Gives back the memory of the buffers, which must be empty. */
  release(): void {
    for (const rows of this.tables.all) rows.release()
    this.decoder.release()
  }

  /** Deletes the files of the open batch. */
  async discard(): Promise<void> {
    this.decoder.release()
    await Promise.all(Array.from(this.tables.all, (rows) => rows.discard()))
  }
}
