import { BytesColumn } from './bytes-column.ts'
import type { Column } from './column.ts'
import { FixedColumn } from './fixed-column.ts'
import { grown } from './grow.ts'
import { type ColumnNode, type ColumnTree, columnTree, isLeftOut } from './tree.ts'
import type { StructType } from './types.ts'

/** The rows that wait to be encoded, a column at a time, whichever table partitions they belong to. */
export class RowBuffer {
  readonly tree: ColumnTree
  readonly columns: Column[]
  private readonly bytesColumns: BytesColumn[]
  rows = 0
  /** For each row, the number of its table partition. */
  partitions = new Int32Array(0)

  constructor(readonly schema: StructType) {
    this.tree = columnTree(schema)
    this.columns = this.tree.leaves.map((leaf) =>
      leaf.type === 'string' || leaf.type === 'binary' ? new BytesColumn(leaf) : new FixedColumn(leaf),
    )
    this.bytesColumns = this.columns.filter((column) => column instanceof BytesColumn)
  }

  /** Whether these rows make a better row group than they would with more, which a dictionary has no ids for. */
  get isCrowded(): boolean {
    return this.bytesColumns.some((column) => column.isCrowded)
  }

  /** Makes room for the next row and returns its number. `endRow` or `rewind` follows. */
  beginRow(): number {
    if (this.rows === this.partitions.length) this.reserve(this.rows + 1)
    return this.rows
  }

  endRow(): void {
    this.rows++
  }

  rewind(): void {
    for (const column of this.columns) column.takeBack(this.rows, this.rows + 1)
  }

  /** Keeps only the first rows. */
  truncate(rows: number): void {
    for (const column of this.columns) column.takeBack(rows, this.rows)
    this.rows = rows
  }

  /** Takes in the values that wait on the stage. Returns whether all strings among them are UTF-8. */
  absorb(): boolean {
    let allText = true
    for (const column of this.bytesColumns) allText = column.absorb() && allText
    return allText
  }

  /** Marks a range of columns as null or empty, at the given definition level. */
  absent(from: number, to: number, row: number, rep: number, def: number): void {
    for (let at = from; at < to; at++) {
      const column = this.columns[at]
      if (column.leaf.rep === 0) column.defs[row] = def
      else column.level(rep, def)
    }
  }

  /** An upper bound of the memory that a column's rows use. */
  bytesOf(column: Column): number {
    return column.heldBytes + this.rows + column.entries * 2
  }

  clear(): void {
    for (const column of this.bytesColumns) column.judgeDictionary()
    for (const column of this.columns) column.clear(this.rows)
    this.rows = 0
  }

  /**
   * Takes over the rows, and the memory, of a buffer that has only some of these columns and is not used again. This one
   * must be empty. The rows have yet to be routed to their partitions.
   */
  takeRowsOf(narrower: RowBuffer): void {
    const { rows } = narrower
    const gained: [node: ColumnNode, struct: ColumnNode | undefined][] = []
    const take = (nodes: ColumnNode[], parent: ColumnNode | undefined) => {
      const olds = parent?.children ?? narrower.tree.fields
      const byName = new Map(olds.map((old) => [old.field.name, old]))
      const isCollection = typeof parent?.type === 'object' && parent.type.type !== 'struct'
      for (const [at, node] of nodes.entries()) {
        const old = isCollection ? olds[at] : byName.get(node.field.name)
        if (!old || isLeftOut(old)) gained.push([node, parent])
        else if (typeof node.type === 'string') Object.assign(this.columns[node.from], narrower.columns[old.from])
        else take(node.children, old)
      }
    }
    take(this.tree.fields, undefined)
    this.rows = rows
    this.reserve(rows)
    for (const [{ from, to }, struct] of gained) {
      for (const column of this.columns.slice(from, to))
        column.addNulls(rows, struct ?? { def: 0, rep: 0 }, struct && narrower.columns[struct.from])
    }
  }

  /** Gives an empty buffer's memory back. */
  release(): void {
    for (const column of this.columns) column.release()
    this.partitions = new Int32Array(0)
  }

  private reserve(rows: number): void {
    if (rows > this.partitions.length) this.partitions = grown(this.partitions, rows)
    for (const column of this.columns) column.reserveRows(this.partitions.length)
  }
}
