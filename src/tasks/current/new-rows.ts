import { Share } from '../../core/capacity/memory.ts'
import type { Compressor } from '../../core/codecs/compress.ts'
import { sumOf } from '../../core/sum.ts'
import type { RowGroup } from '../../parquet/write/chunk.ts'
import { DataFiles } from '../../sink/rows/data-files.ts'
import { keptRows, unionOf } from '../../table/deleted-rows.ts'
import type { RowDeletion, Table } from '../../table/table.ts'
import { type Input, Merger, UnreadableFiles } from '../merger.ts'
import type { Loan } from './candidates.ts'
import { type Group, UnreadableRows } from './change-table.ts'
import type { Selection } from './log-search.ts'
import type { Projection } from './projection.ts'
import type { Resolution } from './resolution.ts'

/** What the stored row groups that are merged into one may add up to. */
const GROUP_BYTES = 32 << 20
const GROUP_ROWS = 1 << 20
const FILE_BYTES = 128 << 20
/** A row group of so many rows, of which this share is wanted, is copied page for page, with the rest marked as deleted. */
const WHOLE = { rows: 4096, share: 0.8 }

/** Writes the rows that a step gives a current table. Values go from page to page, a column at a time. */
export class NewRows {
  private readonly files: DataFiles
  private readonly merger: Merger
  private fileBytes = 0
  /** For each new file, its rows so far, and those of them that are deleted from the start. */
  private readonly written = new Map<string, { rows: number; unwanted: Uint32Array[] }>()

  constructor(
    current: Table,
    private readonly projection: Projection,
    private readonly resolution: Resolution,
    private readonly copiesPages: boolean,
    tools: { compressor: Compressor; pace(bytes: number): Promise<void> },
  ) {
    this.files = new DataFiles(current, new Share(4 * GROUP_BYTES))
    this.merger = new Merger(projection.shape.schema, [], tools)
  }

  /** The files are durable when it resolves. */
  async write(): Promise<{ files: DataFiles; unwanted: RowDeletion[] }> {
    const { files, resolution } = this
    try {
      await this.copy(resolution.reader.selectionsOf(resolution.wholeRows))
      await this.assemble([...resolution.loans].sort(([, [a]], [, [b]]) => this.compare(a.lender, b.lender)))
      files.seal()
      await files.stored
      const thinned = [...this.written].filter(([, { unwanted }]) => unwanted.length > 0)
      return { files, unwanted: thinned.map(([path, { unwanted }]) => ({ path, positions: unionOf(unwanted) })) }
    } catch (error) {
      await files.discard()
      if (!(error instanceof UnreadableFiles)) throw error
      const [[path, reason]] = error.reasons
      const { of } = resolution.reader.groups.find(({ file }) => file.path === path) as Group
      throw new UnreadableRows(of.table, path, reason)
    }
  }

  private async copy(selections: Selection[]): Promise<void> {
    const { projection, merger } = this
    let waiting = { inputs: [] as Input[], bytes: 0, rows: 0 }
    const flush = async () => {
      if (waiting.rows > 0) for await (const group of merger.merge(waiting.inputs)) await this.add(group)
      waiting = { inputs: [], bytes: 0, rows: 0 }
    }
    for (const { group, kept } of selections) {
      if (this.copiesPages && group.rows >= WHOLE.rows && kept.length >= group.rows * WHOLE.share) {
        const input = await projection.fetch(group, projection.leaves.keys(), undefined)
        for await (const copy of merger.merge([input]))
          await this.add(copy, kept.length < group.rows ? keptRows(kept, 0, group.rows) : undefined)
        continue
      }
      if (waiting.bytes + group.bytes > GROUP_BYTES || waiting.rows + kept.length > GROUP_ROWS) await flush()
      waiting.inputs.push(await projection.fetch(group, projection.leaves.keys(), kept))
      waiting.bytes += group.bytes
      waiting.rows += kept.length
    }
    await flush()
  }

  /** Rows whose columns come from several events. */
  private async assemble(rows: [winner: number, loans: Loan[]][]): Promise<void> {
    if (rows.length === 0) return
    const { projection, merger } = this
    const group = await merger.gather(rows.length, (leaf) => {
      const selections = this.resolution.reader.selectionsOf(projection.sourcesOf(rows, leaf))
      const order = new Int32Array(rows.length)
      let stored = 0
      for (const { places } of selections) for (const place of places) order[place] = stored++
      async function* inputs() {
        for (const { group, kept } of selections) yield await projection.fetch(group, [leaf], kept)
      }
      return { inputs: inputs(), order }
    })
    if (group) return this.add(group)
    await this.assemble(rows.slice(0, rows.length >> 1))
    await this.assemble(rows.slice(rows.length >> 1))
  }

  /** By where they are stored, so that each row group of lenders is read for few of the new ones. */
  private compare(a: number, b: number): number {
    const { groups, rows } = this.resolution.events
    return groups[a] - groups[b] || rows[a] - rows[b]
  }

  /** @param unwanted its rows that are to be deleted */
  private async add(group: RowGroup, unwanted?: Uint32Array): Promise<void> {
    this.fileBytes += sumOf(group.chunks, ({ size }) => size)
    const isLast = this.fileBytes >= FILE_BYTES
    if (isLast) this.fileBytes = 0
    await this.files.stored
    const path = await this.files.add(this.merger.format, group, {}, isLast)
    const file = this.written.get(path) ?? { rows: 0, unwanted: [] }
    if (unwanted?.length) file.unwanted.push(unwanted.map((row) => file.rows + row))
    file.rows += group.rows
    this.written.set(path, file)
  }
}
