import { NO_BYTES } from '../../core/bytes.ts'
import { InexactValue } from './conversions.ts'
import { bitWidth, damagedPage, onlyValue, readHybrid, scratch, truncatedPage } from './encodings.ts'
import { type ChunkMetadata, type Footer, readFooter } from './footer.ts'
import type { LeafSource } from './leaf-sources.ts'
import { hasLimitedCodec, loadCodecs, type PageLevels, PageReader } from './pages.ts'
import type { OpenedFile } from './stored-file.ts'
import { type ColumnSink, ColumnTooLarge, MAX_COLUMN_BYTES, valueReader } from './values.ts'

// Reads row groups into the engine's columns, to be written again: exactly, in bounded memory, or not at all.

export interface StoredChunk extends ChunkMetadata {
  bytes: Buffer
}

export interface StoredGroup {
  rows: number
  chunks: StoredChunk[]
  /** The rows to read, in ascending order, if not all. Nothing of the others reaches a dictionary or a bound. */
  kept?: Uint32Array
}

export const rowsToRead = ({ rows, kept }: StoredGroup) => kept?.length ?? rows

const MAX_ENTRIES = MAX_COLUMN_BYTES / 8
const repScratch = scratch()
const defScratch = scratch()
const pickScratch = scratch()

/** A whole file's footer, with each chunk's bytes. */
export function readRowGroups(file: Buffer): Omit<Footer, 'groups'> & { groups: StoredGroup[] } {
  const footer = readFooter(file)
  assertRewritable(footer)
  const withBytes = (chunk: ChunkMetadata) => Object.assign(chunk, { bytes: file.subarray(chunk.start, chunk.end) })
  return { ...footer, groups: footer.groups.map(({ rows, chunks }) => ({ rows, chunks: chunks.map(withBytes) })) }
}

/** One of a file's row groups, fetched in one read. */
export async function fetchRowGroup(
  { slice }: OpenedFile,
  { rows, chunks }: Footer['groups'][number],
): Promise<StoredGroup> {
  const from = chunks.reduce((least, { start }) => Math.min(least, start), Infinity)
  const bytes = await slice(
    from,
    chunks.reduce((most, { end }) => Math.max(most, end), from),
  )
  return {
    rows,
    chunks: chunks.map((chunk) => ({ ...chunk, bytes: bytes.subarray(chunk.start - from, chunk.end - from) })),
  }
}

/** Spark shifts old dates when it reads a file that it wrote in the Julian calendar, and would not in a new one. */
export function assertRewritable({ properties }: Footer): void {
  if (properties.size === 0) return
  const version = Buffer.from(properties.get('org.apache.spark.version') ?? []).toString()
  if (
    /^([012]|3\.0)\./.test(version) ||
    [...properties.keys()].some((key) => key.startsWith('org.apache.spark.legacy'))
  )
    throw new Error('Spark wrote its dates in the Julian calendar')
}

/** Must have resolved before a group's columns are read. */
export async function prepareToRead({ rows, chunks }: StoredGroup): Promise<void> {
  if (!(rows >= 0 && rows <= MAX_ENTRIES)) throw new ColumnTooLarge()
  const unlimited = chunks.find((chunk) => !hasLimitedCodec(chunk))
  if (unlimited) throw new Error(`it is compressed with ${unlimited.codec}`)
  await loadCodecs(chunks)
}

/** Adds one leaf of a stored row group to a column that has `firstRow` rows so far. */
export function readLeaf(group: StoredGroup, source: LeafSource, column: ColumnSink, firstRow: number): void {
  if (source.column < 0) {
    const zeros = new Uint8Array(rowsToRead(group))
    column.addLevels(firstRow, zeros.length, zeros, zeros)
    return
  }
  const chunk = group.chunks[source.column]
  if ((column.leaf.rep > 0 ? column.arrays().entries : 0) + chunk.entries > MAX_ENTRIES) throw new ColumnTooLarge()
  const levels = new Levels(source, column, firstRow, group.kept)
  const values = source.element && valueReader(column, source.element, source.conversion)
  for (const page = new PageReader(chunk.bytes, chunk, source.maxRep, levels.maxDef); page.next(); ) {
    if (page.size > MAX_COLUMN_BYTES) throw new ColumnTooLarge()
    if (page.entries > MAX_ENTRIES) throw truncatedPage()
    if (page.isDictionary) {
      if (page.entries > 0) values?.dictionary(page.values(), page.entries)
    } else if (!levels.skips(page.entries)) {
      const { count, picks } = levels.add(page.levels(), page.entries)
      if ((picks?.length ?? count) === 0) continue
      if (source.mustBeNull) throw new InexactValue(column.leaf)
      values?.page(page.values(), page.encoding, count, picks)
    }
  }
  if (levels.storedRows !== group.rows || levels.row !== firstRow + rowsToRead(group))
    throw new Error('its columns differ in length')
}

/** How many values a page has, and which of them are in kept rows, if not all. */
interface PageValues {
  count: number
  picks?: Int32Array
}

/** Turns a stored column's levels into those of the table's leaf. */
class Levels {
  readonly maxDef: number
  /** How many of the group's rows have begun, kept or not. */
  storedRows = 0
  /** The place in `kept` of the next row to keep. */
  private next = 0
  /** Whether the last row that began is kept. It may go on in the next page. */
  private isKept = true

  constructor(
    private readonly source: LeafSource,
    private readonly column: ColumnSink,
    public row: number,
    private readonly kept: Uint32Array | undefined,
  ) {
    this.maxDef = source.defs.length - 1
  }

  /** Passes over a page, if it is known to have no kept row. */
  skips(entries: number): boolean {
    const { kept, next } = this
    if (!kept || this.source.maxRep > 0 || kept[next] < this.storedRows + entries) return false
    this.storedRows += entries
    return true
  }

  add(page: PageLevels, entries: number): PageValues {
    const { maxDef } = this
    const { bytes, defsFrom, defsTo } = page
    // Outside arrays and maps, most pages have one level throughout.
    const only = this.source.maxRep > 0 ? undefined : maxDef === 0 ? 0 : onlyValue(bytes, defsFrom, defsTo, entries)
    return only !== undefined && only <= maxDef ? this.addUniform(only, entries) : this.addMixed(page, entries)
  }

  private addUniform(def: number, entries: number): PageValues {
    const picks = this.kept && this.keptAmong(this.kept, entries)
    const rows = picks?.length ?? entries
    const reps = this.column.leaf.rep > 0 ? new Uint8Array(rows) : NO_BYTES
    this.storedRows += entries
    this.keep(rows, reps, Buffer.allocUnsafe(rows).fill(this.source.defs[def]))
    return def === this.maxDef ? { count: entries, picks } : { count: 0 }
  }

  /** Which of the next rows are kept. */
  private keptAmong(kept: Uint32Array, rows: number): Int32Array {
    const picks = pickScratch(rows)
    const { storedRows } = this
    let [next, picked] = [this.next, 0]
    while (next < kept.length && kept[next] < storedRows + rows) picks[picked++] = kept[next++] - storedRows
    this.next = next
    return picks.subarray(0, picked)
  }

  private addMixed({ bytes, repsFrom, repsTo, defsFrom, defsTo }: PageLevels, entries: number): PageValues {
    const { column, maxDef, kept } = this
    const { defs: converted, maxRep, keptRep } = this.source
    const [keptReps, keptDefs] = [column.leaf.rep > 0 ? new Uint8Array(entries) : NO_BYTES, Buffer.allocUnsafe(entries)]
    const reps = repScratch(entries)
    const defs = defScratch(entries)
    const picks = pickScratch(entries)
    if (maxRep > 0) readHybrid(bytes, repsFrom, repsTo, bitWidth(maxRep), reps, entries)
    else reps.fill(0, 0, entries)
    if (maxDef > 0) readHybrid(bytes, defsFrom, defsTo, bitWidth(maxDef), defs, entries)
    else defs.fill(0, 0, entries)

    let { storedRows, next, isKept } = this
    let [rows, taken, count, picked] = [0, 0, 0, 0]
    for (let at = 0; at < entries; at++) {
      const rep = reps[at]
      const def = defs[at]
      if (def > maxDef || rep > maxRep) throw damagedPage()
      if (rep === 0) {
        if (kept) isKept = next < kept.length && kept[next] === storedRows
        if (isKept) next++
        storedRows++
      }
      if (def === maxDef) {
        if (isKept) picks[picked++] = count
        count++
      }
      if (rep > keptRep || !isKept) continue
      if (rep === 0) rows++
      else keptReps[taken] = rep
      keptDefs[taken++] = converted[def]
    }
    Object.assign(this, { storedRows, next, isKept })
    this.keep(rows, keptReps.subarray(0, taken), keptDefs.subarray(0, taken))
    return { count, picks: kept && picks.subarray(0, picked) }
  }

  private keep(rows: number, reps: Uint8Array, defs: Uint8Array): void {
    this.column.addLevels(this.row, rows, reps, defs)
    this.row += rows
  }
}
