import { columnTree, type Leaf } from '../../engine/tree.ts'
import { type LeafSource, MISSING } from '../../parquet/read/leaf-sources.ts'
import type { Input } from '../merger.ts'
import type { Loan } from './candidates.ts'
import type { ChangeTable, Group } from './change-table.ts'
import type { CurrentShape } from './shape.ts'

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

  /** Of rows that borrow columns: the events that have their values of a leaf. */
  sourcesOf(rows: [winner: number, loans: Loan[]][], leaf: number): Int32Array {
    const place = this.log.columns.row.findIndex(({ field }) => field.name === this.leaves[leaf].path[0])
    const bit = place < 0 ? 0n : 1n << BigInt(place)
    return Int32Array.from(rows, ([winner, loans]) => loans.find(({ columns }) => columns & bit)?.lender ?? winner)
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
