import { NonRecoverableEventError } from '../core/errors.ts'
import { KEY_LENGTH, KEY_START, type Slice, SPAN, tooManyHeaders, visitHeaders } from '../core/slice.ts'
import type { BytesColumn } from './bytes-column.ts'
import type { Column } from './column.ts'
import type { FixedColumn } from './fixed-column.ts'
import { grown } from './grow.ts'
import { charge } from './limits.ts'
import { addThousandfold } from './numbers.ts'
import type { RowBuffer } from './row-buffer.ts'
import { StagedBytes } from './stage.ts'
import type { ColumnNode } from './tree.ts'
import { arrayOf, type Field, field, structOf } from './types.ts'
import { place, windowShift } from './window.ts'

export type KeyFormat = 'bytes' | 'string' | 'avro' | 'none'

/** Reserved in every table, so that turning a column on later cannot clash with a field. */
export const ADDED_NAMES = [
  '_topic',
  '_partition',
  '_offset',
  '_epoch',
  '_timestamp',
  '_key',
  '_schema_id',
  '_tombstone',
  '_headers',
]

/** The lengths and levels of a header's key and value. */
const HEADER_WEIGHT = 20

/** A decoded key's column is made when its first schema is seen. */
export function addedFields({ key, headers }: { key: KeyFormat; headers: boolean }): Field[] {
  return [
    field('_topic', 'string'),
    field('_partition', 'integer'),
    field('_offset', 'long'),
    field('_epoch', 'integer'),
    field('_timestamp', 'timestamp'),
    ...(key === 'bytes' || key === 'string' ? [field('_key', key === 'bytes' ? 'binary' : 'string')] : []),
    field('_schema_id', 'string'),
    field('_tombstone', 'boolean'),
    ...(headers ? [field('_headers', arrayOf(structOf([field('key', 'string'), field('value', 'binary')])))] : []),
  ]
}

/** Fills the columns that Sluice adds: keys and headers with each row, and those that cannot fail after a run of rows. */
export class AddedColumns {
  private readonly topic: BytesColumn
  private readonly partition: FixedColumn
  private readonly offset: FixedColumn
  private readonly epoch: FixedColumn
  private readonly timestamp: FixedColumn
  private readonly schemaId: BytesColumn
  private readonly tombstone: FixedColumn
  private readonly key: BytesColumn | null
  private readonly headers: ColumnNode | null
  private readonly keepsHeaders: boolean
  private lastTopic = { name: '', staged: new StagedBytes(Buffer.alloc(0)) }
  /** For each row of the run, its event's index in the slice. */
  private events = new Int32Array(0)
  /** The ids of the run's schemas, null for tombstones, each with the first of the run's rows that has it. */
  private readonly schemaIds: (StagedBytes | null)[] = []
  private readonly sourceStarts: number[] = []
  private sources = 0
  /** The rows of the run so far, which are the buffer's last. */
  rows = 0

  constructor(
    private readonly buffer: RowBuffer,
    options: { key: KeyFormat; headers: boolean },
  ) {
    const node = (name: string) => buffer.tree.fields.find(({ field }) => field.name === name) ?? null
    const column = <T extends Column>(name: string) => buffer.columns[(node(name) as ColumnNode).from] as T
    this.topic = column('_topic')
    this.partition = column('_partition')
    this.offset = column('_offset')
    this.epoch = column('_epoch')
    this.timestamp = column('_timestamp')
    this.schemaId = column('_schema_id')
    this.tombstone = column('_tombstone')
    this.key = options.key === 'bytes' || options.key === 'string' ? column<BytesColumn>('_key') : null
    this.headers = node('_headers')
    this.keepsHeaders = options.headers
  }

  /** Returns why the event, which is in the open window, cannot land, if it cannot. */
  addKeyAndHeaders(slice: Slice, index: number, row: number): NonRecoverableEventError | undefined {
    const { key } = this
    const { spans } = slice
    const length = spans[index * SPAN + KEY_LENGTH]
    if (key && length >= 0) {
      if (!key.noteChecked(spans[index * SPAN + KEY_START] + windowShift(), length)) return notText('the key', '_key')
      key.defs[row] = 1
    }
    return this.headers ? this.addHeaders(this.headers, slice, index, row) : undefined
  }

  get isInRun(): boolean {
    return this.sources > 0
  }

  /** The source of the rows that follow. Its names are staged now, as a bad event may leave no room for them later. */
  noteSource(topic: string, schemaId: StagedBytes | null): void {
    if (topic !== this.lastTopic.name) this.lastTopic = { name: topic, staged: new StagedBytes(Buffer.from(topic)) }
    this.lastTopic.staged.put()
    schemaId?.put()
    this.schemaIds[this.sources] = schemaId
    this.sourceStarts[this.sources++] = this.rows
  }

  /** The events from `from` up to `to` have become rows. */
  noteRows(from: number, to: number): void {
    const end = this.rows + to - from
    if (end > this.events.length) this.events = grown(this.events, end)
    const { events } = this
    for (let at = this.rows, index = from; at < end; at++, index++) events[at] = index
    this.rows = end
  }

  /** Fills the other columns of the run's rows. */
  fillRun(slice: Slice, epoch: number): void {
    const { rows, schemaIds, sourceStarts } = this
    const end = this.buffer.rows
    repeatText(this.topic, this.lastTopic.staged, end, rows)
    repeatWord(this.partition, slice.partition, end, rows)
    repeatWord(this.epoch, epoch, end, rows)
    sourceStarts[this.sources] = rows
    for (let at = 0; at < this.sources; at++) {
      const count = sourceStarts[at + 1] - sourceStarts[at]
      const last = end - rows + sourceStarts[at + 1]
      const schemaId = schemaIds[at]
      repeatWord(this.tombstone, Number(schemaId === null), last, count)
      if (schemaId) repeatText(this.schemaId, schemaId, last, count)
    }
    this.topic.absorb()
    this.schemaId.absorb()
    this.fillPositions(slice, end - rows)
  }

  endRun(): void {
    this.rows = 0
    this.sources = 0
  }

  private fillPositions({ offsets, timestamps }: Slice, firstRow: number): void {
    const { offset, timestamp, events, rows } = this
    if (!offset.addSafeIntegers(offsets, events, rows, 1)) throw new RangeError('an offset is above 2^53')
    offset.present(firstRow + rows, rows)
    if (timestamp.addSafeIntegers(timestamps, events, rows, 1000)) {
      timestamp.present(firstRow + rows, rows)
      return
    }
    for (let at = 0; at < rows; at++) {
      const millis = timestamps[events[at]]
      // Also false for NaN. Past 2^53 a time is no time, and microseconds could not hold it.
      if (!(Math.abs(millis) <= Number.MAX_SAFE_INTEGER)) continue
      if (addThousandfold(timestamp, millis | 0, Math.floor(millis / 2 ** 32) | 0)) timestamp.defs[firstRow + at] = 1
    }
  }

  private addHeaders({ from, to, def }: ColumnNode, slice: Slice, index: number, row: number) {
    const keys = this.buffer.columns[from] as BytesColumn
    const values = this.buffer.columns[from + 1] as BytesColumn
    let rep = 0
    let allText = true
    if (this.keepsHeaders) {
      const tooMany = tooManyHeaders(slice, index)
      if (tooMany) return tooMany
      visitHeaders(slice, index, (keyStart, keyLength, valueStart, valueLength) => {
        // Else a batch of small events with large headers would seem to take no memory.
        charge(keyLength + Math.max(valueLength, 0) + HEADER_WEIGHT)
        allText &&= keys.noteChecked(place(slice.bytes, keyStart, keyLength), keyLength)
        if (!allText) return
        keys.level(rep, keys.leaf.def)
        if (valueLength >= 0) values.note(place(slice.bytes, valueStart, valueLength), valueLength)
        values.level(rep, values.leaf.def - Number(valueLength < 0))
        rep = 1
      })
    }
    if (!allText) return notText("a header's name", '_headers')
    if (rep === 0) this.buffer.absent(from, to, row, 0, this.keepsHeaders ? def : 0)
    return undefined
  }
}

/** These two fill the `count` rows before `end`. */
function repeatWord(column: FixedColumn, word: number, end: number, count: number): void {
  column.addRepeated32(word, count)
  column.present(end, count)
}

function repeatText(column: BytesColumn, text: StagedBytes, end: number, count: number): void {
  column.noteRepeated(text.start, text.bytes.length, count)
  column.present(end, count)
}

const notText = (what: string, path: string) =>
  new NonRecoverableEventError('MALFORMED_BODY', `${what} is not valid UTF-8`, { path })
