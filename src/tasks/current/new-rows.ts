import { Share } from '../../core/capacity/memory.ts'
import type { Compressor } from '../../core/codecs/compress.ts'
import { columnTree, type Leaf } from '../../engine/tree.ts'
import { type LeafSource, MISSING } from '../../parquet/read/leaf-sources.ts'
import type { RowGroup } from '../../parquet/write/chunk.ts'
import { DataFiles } from '../../sink/rows/data-files.ts'
import type { Table } from '../../table/table.ts'
import { type Input, Merger, UnreadableFiles } from '../merger.ts'
import type { Loan } from './candidates.ts'
import { type ChangeTable, type Group, UnreadableRows } from './change-table.ts'
import { NO_EVENT } from './events.ts'
import type { Resolution } from './resolution.ts'
import type { CurrentShape } from './shape.ts'

/** What the stored row groups that are merged into one may add up to. */
const GROUP_BYTES = 32 << 20
const GROUP_ROWS = 1 << 20
const FILE_BYTES = 128 << 20

/** Reads the columns of a current table from the rows of either table. */
export class Projection {
  readonly leaves: Leaf[]
  private readonly origins = new Map<ChangeTable, number[]>()
  private readonly sources = new WeakMap<LeafSource[], LeafSource[]>()

  constructor(
    readonly shape: CurrentShape,
    private readonly log: ChangeTable,
  ) {
    this.leaves = columnTree(shape.schema).leaves
  }

  /** The kept rows of a group, of which only the given leaves can be read. */
  async fetch(group: Group, leaves: Iterable<number>, kept: Uint32Array | undefined): Promise<Input> {
    const origins = this.originsIn(group.of)
    const wanted = [...Array.from(leaves, (leaf) => origins[leaf]), ...(group.of === this.log ? [this.op] : [])]
    const input = await group.of.read(group, (stored) =>
      stored.fetch(
        wanted.filter((leaf) => leaf >= 0),
        kept,
      ),
    )
    const sources = this.sources.get(input.sources) ?? this.project(group.of, input.sources)
    this.sources.set(input.sources, sources)
    return { ...input, sources }
  }

  private get op(): number {
    return this.log.columns.envelope?.op ?? -1
  }

  /** For each leaf, that table's. */
  private originsIn(table: ChangeTable): number[] {
    const known = this.origins.get(table)
    if (known) return known
    const byPath = new Map(table.tree.leaves.map(({ path }, leaf) => [JSON.stringify(path), leaf]))
    const pathOf = table === this.log ? this.shape.pathInLog : (path: string[]) => path
    const origins = this.leaves.map(({ path }) => byPath.get(JSON.stringify(pathOf(path))) ?? -1)
    this.origins.set(table, origins)
    return origins
  }

  /** A field of `after` loses a definition level, and one of the envelope gains one. */
  private project(table: ChangeTable, sources: LeafSource[]): LeafSource[] {
    return this.originsIn(table).map((origin, leaf) => {
      const source = sources[origin] ?? MISSING
      const shift = origin < 0 ? 0 : this.leaves[leaf].def - table.tree.leaves[origin].def
      if (shift === 0) return source
      // All leaves of the envelope must agree that it is there.
      if (shift > 0 && source.column < 0)
        return { ...sources[this.op], element: undefined, defs: sources[this.op].defs.map(() => 1) }
      return { ...source, defs: source.defs.map((def) => Math.max(def + shift, 0)), isRetyped: true }
    })
  }
}

/** Some events' rows, each in a row group with the others that are there. */
interface Selection {
  group: Group
  kept: Uint32Array
}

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
      await this.copy(this.wholeRows())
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

  /** The winners that borrow nothing, in the order of their row groups. */
  private wholeRows(): Selection[] {
    const { resolution } = this
    const { winners, events, loans, keys, reader } = resolution
    const counts = new Int32Array(reader.groups.length)
    const isCopied = (key: number) =>
      winners[key] !== NO_EVENT && !resolution.keepsRow(key) && (loans.size === 0 || !loans.has(winners[key]))
    for (let key = 0; key < keys.size; key++) if (isCopied(key)) counts[events.groups[winners[key]]]++
    const rows = Array.from(counts, (count) => new Uint32Array(count))
    for (let key = keys.size - 1; key >= 0; key--) {
      if (!isCopied(key)) continue
      const group = events.groups[winners[key]]
      rows[group][--counts[group]] = events.rows[winners[key]]
    }
    return rows.flatMap((kept, group) => (kept.length > 0 ? { group: reader.groups[group], kept: kept.sort() } : []))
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
    const { row } = this.resolution.reader.groupOf(rows[0][0]).of.columns
    const bits = new Map(row.map(({ field }, place) => [field.name, 1n << BigInt(place)]))
    const group = await merger.gather(rows.length, (leaf) => {
      const bit = bits.get(projection.leaves[leaf].path[0]) ?? 0n
      return this.gathered(
        rows.map(([winner, loans]) => loans.find(({ columns }) => columns & bit)?.lender ?? winner),
        leaf,
      )
    })
    if (group) return this.add(group)
    await this.assemble(rows.slice(0, rows.length >> 1))
    await this.assemble(rows.slice(rows.length >> 1))
  }

  /** One leaf of these events' rows, as they are stored, and the order that they are wanted in. */
  private gathered(wanted: number[], leaf: number) {
    const { projection, resolution } = this
    const { events, reader } = resolution
    const places = [...wanted.keys()].sort((a, b) => this.compare(wanted[a], wanted[b]))
    const order = new Int32Array(wanted.length)
    const selections: { group: Group; rows: number[] }[] = []
    for (const [at, place] of places.entries()) {
      const [group, row] = [reader.groupOf(wanted[place]), events.rows[wanted[place]]]
      const last = selections.at(-1)
      if (last?.group === group && row > last.rows[last.rows.length - 1]) last.rows.push(row)
      else selections.push({ group, rows: [row] })
      order[place] = at
    }
    async function* inputs() {
      for (const { group, rows } of selections) yield await projection.fetch(group, [leaf], Uint32Array.from(rows))
    }
    return { inputs: inputs(), order }
  }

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
