import { Share } from '../../core/capacity/memory.ts'
import type { Compressor } from '../../core/codecs/compress.ts'
import type { RowGroup } from '../../parquet/write/chunk.ts'
import { DataFiles } from '../../sink/rows/data-files.ts'
import type { Table } from '../../table/table.ts'
import { type Input, Merger, UnreadableFiles } from '../merger.ts'
import type { Loan } from './candidates.ts'
import { type Group, UnreadableRows } from './change-table.ts'
import { NO_EVENT } from './events.ts'
import type { Selection } from './log-search.ts'
import type { Projection } from './projection.ts'
import type { Resolution } from './resolution.ts'

/** What the stored row groups that are merged into one may add up to. */
const GROUP_BYTES = 32 << 20
const GROUP_ROWS = 1 << 20
const FILE_BYTES = 128 << 20

/** Writes the rows that a step gives a current table. Values go from page to page, a column at a time. */
export class NewRows {
  private readonly files: DataFiles
  private readonly merger: Merger
  private fileBytes = 0

  constructor(
    current: Table,
    private readonly projection: Projection,
    private readonly resolution: Resolution,
    tools: { compressor: Compressor; pace(bytes: number): Promise<void> },
  ) {
    this.files = new DataFiles(current, new Share(4 * GROUP_BYTES))
    this.merger = new Merger(projection.shape.schema, [], tools)
  }

  /** The files are durable when it resolves. */
  async write(): Promise<DataFiles> {
    const { files, resolution } = this
    try {
      const { winners, keys, loans, reader } = resolution
      const isCopied = (winner: number, key: number) =>
        winner !== NO_EVENT && !resolution.keepsRow(key) && (loans.size === 0 || !loans.has(winner))
      await this.copy(reader.selectionsOf(winners.subarray(0, keys.size).filter(isCopied)))
      await this.assemble([...resolution.loans].sort(([, [a]], [, [b]]) => this.compare(a.lender, b.lender)))
      files.seal()
      await files.stored
      return files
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

  private async add(group: RowGroup): Promise<void> {
    this.fileBytes += group.chunks.reduce((sum, { size }) => sum + size, 0)
    const isLast = this.fileBytes >= FILE_BYTES
    if (isLast) this.fileBytes = 0
    await this.files.stored
    await this.files.add(this.merger.format, group, {}, isLast)
  }
}
