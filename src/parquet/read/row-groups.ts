import { NO_BYTES } from '../../core/bytes.ts'
import type { Column } from '../../engine/column.ts'
import { InexactValue } from './conversions.ts'
import { bitWidth, damagedPage, onlyValue, readHybrid, scratch, truncatedPage } from './encodings.ts'
import { type ChunkMetadata, type Footer, readFooter } from './footer.ts'
import type { LeafSource } from './leaf-sources.ts'
import { hasLimitedCodec, loadCodecs, type PageLevels, PageReader } from './pages.ts'
import type { OpenedFile } from './stored-file.ts'
import { ColumnTooLarge, MAX_COLUMN_BYTES, valueReader } from './values.ts'

// Reads row groups into the engine's columns, to be written again: exactly, in bounded memory, or not at all.

export interface StoredChunk extends ChunkMetadata {
  bytes: Buffer
}

export interface StoredGroup {
  rows: number
  chunks: StoredChunk[]
}

const MAX_ENTRIES = MAX_COLUMN_BYTES / 8
const repScratch = scratch()
const defScratch = scratch()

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
export function readLeaf({ rows, chunks }: StoredGroup, source: LeafSource, column: Column, firstRow: number): void {
  if (source.column < 0) {
    const zeros = new Uint8Array(rows)
    column.addLevels(firstRow, rows, zeros, zeros)
    return
  }
  const chunk = chunks[source.column]
  if ((column.leaf.rep > 0 ? column.arrays().entries : 0) + chunk.entries > MAX_ENTRIES) throw new ColumnTooLarge()
  const levels = new Levels(source, column, firstRow)
  const values = source.element && valueReader(column, source.element, source.conversion)
  for (const page = new PageReader(chunk.bytes, chunk, source.maxRep, levels.maxDef); page.next(); ) {
    if (page.size > MAX_COLUMN_BYTES) throw new ColumnTooLarge()
    if (page.entries > MAX_ENTRIES) throw truncatedPage()
    if (page.isDictionary) {
      if (page.entries > 0) values?.dictionary(page.values(), page.entries)
    } else {
      const count = levels.add(page.levels(), page.entries)
      if (count > 0 && source.mustBeNull) throw new InexactValue(column.leaf)
      if (count > 0) values?.page(page.values(), page.encoding, count)
    }
  }
  if (levels.row !== firstRow + rows) throw new Error('its columns differ in length')
}

/** Turns a stored column's levels into those of the table's leaf. */
class Levels {
  readonly maxDef: number

  constructor(
    private readonly source: LeafSource,
    private readonly column: Column,
    public row: number,
  ) {
    this.maxDef = source.defs.length - 1
  }

  /** Returns how many values the page has. */
  add({ bytes, repsFrom, repsTo, defsFrom, defsTo }: PageLevels, entries: number): number {
    const { column, maxDef } = this
    const { defs: converted, maxRep, keptRep } = this.source
    // Outside arrays and maps, most pages have one level throughout.
    const only = maxRep > 0 ? undefined : maxDef === 0 ? 0 : onlyValue(bytes, defsFrom, defsTo, entries)
    const [keptReps, keptDefs] = [column.leaf.rep > 0 ? new Uint8Array(entries) : NO_BYTES, Buffer.allocUnsafe(entries)]
    if (only !== undefined && only <= maxDef) {
      this.keep(entries, keptReps, keptDefs.fill(converted[only]))
      return only === maxDef ? entries : 0
    }
    const reps = repScratch(entries)
    const defs = defScratch(entries)
    if (maxRep > 0) readHybrid(bytes, repsFrom, repsTo, bitWidth(maxRep), reps, entries)
    else reps.fill(0, 0, entries)
    if (maxDef > 0) readHybrid(bytes, defsFrom, defsTo, bitWidth(maxDef), defs, entries)
    else defs.fill(0, 0, entries)

    let [rows, kept, count] = [0, 0, 0]
    for (let at = 0; at < entries; at++) {
      const rep = reps[at]
      const def = defs[at]
      if (def > maxDef || rep > maxRep) throw damagedPage()
      if (def === maxDef) count++
      if (rep > keptRep) continue
      if (rep === 0) rows++
      else keptReps[kept] = rep
      keptDefs[kept++] = converted[def]
    }
    this.keep(rows, keptReps.subarray(0, kept), keptDefs.subarray(0, kept))
    return count
  }

  private keep(rows: number, reps: Uint8Array, defs: Uint8Array): void {
    this.column.addLevels(this.row, rows, reps, defs)
    this.row += rows
  }
}
