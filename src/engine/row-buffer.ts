import { type AddedOptions, addedNames, defineAdded, type RowTree } from './added-columns.ts'
import type { Column } from './column.ts'
import type { ColumnRules } from './column-rules.ts'
import { Columns } from './columns.ts'
import type { Demands } from './demands.ts'
import type { Engine } from './engine.ts'
import { defineNanos } from './nanos.ts'
import { type ColumnNode, columnTree, isLeftOut } from './tree.ts'
import type { StructType } from './types.ts'

interface Measure {
  /** An upper bound of the memory that the rows need. */
  weight: number
  /** What the columns hold, which they keep until they are released. */
  capacity: number
  /** Whether these rows make a better row group than they would with more, as when a dictionary runs out of ids. */
  isCrowded: boolean
}

/**
 * The rows that wait to be encoded, a column at a time, whichever table partitions they belong to. It takes none of an
 * engine's memory before its first row, or after `release`.
 */
export class RowBuffer {
  readonly tree: RowTree
  rows = 0
  /** They must be set before the first row. */
  rules: ColumnRules | undefined
  demands: Demands | undefined
  private allocated: Columns | undefined

  constructor(
    readonly schema: StructType,
    private readonly added: AddedOptions,
  ) {
    this.tree = { ...columnTree(schema), added: addedNames(added.addedPrefix) }
  }

  get columns(): Columns {
    return this.allocated ?? this.allocate()
  }

  /** Whether it should be emptied and released, to make room in its engine. */
  get crowdsEngine(): boolean {
    return this.allocated?.engine.isFull ?? false
  }

  measure(): Measure {
    if (!this.allocated) return { weight: 0, capacity: 0, isCrowded: false }
    const { engine, address } = this.allocated
    const isCrowded = engine.wasm.measureColumns(address) !== 0
    return { weight: engine.results[0], capacity: engine.results[1], isCrowded }
  }

  /** Applies the rules, and takes in the strings that wait on the stage. Returns how many opaque values it has dropped. */
  absorb(): number {
    const { allocated: columns } = this
    const opaque = columns && this.rules?.apply(columns, this.rows)
    columns?.engine.wasm.absorbColumns(columns.address)
    return opaque ?? 0
  }

  /** Says which of its event's rows the next one is. The schema must have the columns for that. */
  numberNextRow(index: number, count: number): void {
    this.columns.engine.wasm.numberNextRow(this.columns.address, index, count)
  }

  /** Once no buffer has strings to absorb: frees those that were made for it. */
  freeMade(): void {
    this.allocated?.engine.wasm.freeMade()
  }

  clear(): void {
    this.allocated?.clear()
    this.rows = 0
  }

  /** Drops any rows, and gives the memory back. */
  release(): void {
    this.allocated?.free()
    this.allocated = undefined
    this.rows = 0
  }

  /**
   * Takes over the rows, and the memory, of a buffer that has only some of these columns. This one must be released. The
   * rows have yet to be routed to their partitions.
   */
  takeRowsOf(narrower: RowBuffer): void {
    const { rows, columns: old } = narrower
    const columns = this.allocate(old.engine)
    const { wasm } = old.engine
    const moves: [to: number, from: number][] = []
    const take = (nodes: ColumnNode[], parent: ColumnNode | undefined) => {
      const olds = parent?.children ?? narrower.tree.fields
      const byName = new Map(olds.map((node) => [node.field.name, node]))
      const isCollection = typeof parent?.type === 'object' && parent.type.type !== 'struct'
      for (const [at, node] of nodes.entries()) {
        if (isLeftOut(node)) continue
        const known = isCollection ? olds[at] : byName.get(node.field.name)
        if (!known || isLeftOut(known)) {
          const sibling = parent ? old.addressOf(parent.from) : 0
          for (let leaf = node.from; leaf < node.to; leaf++)
            wasm.addNulls(columns.addressOf(leaf), rows, parent?.def ?? 0, parent?.rep ?? 0, sibling)
        } else if (typeof node.type === 'string') moves.push([node.from, known.from])
        else take(node.children, known)
      }
    }
    take(this.tree.fields, undefined)
    for (const [to, from] of moves) wasm.moveColumn(columns.addressOf(to), old.addressOf(from))
    wasm.setRows(columns.address, rows)
    this.rows = rows
  }

  /** Adds stored rows. `fill` gives each column its part, after the rows that it has. */
  addStored(rows: number, fill: (column: Column, leaf: number, firstRow: number) => void): void {
    const { columns } = this
    for (const leaf of this.tree.leaves.keys()) fill(columns.at(leaf), leaf, this.rows)
    this.rows += rows
    columns.engine.wasm.setRows(columns.address, this.rows)
  }

  /** Puts the rows in another order, in which `takeColumn` and `save` then hand them out. Only `clear` may follow those. */
  sort(order: Int32Array): void {
    this.columns.sort(order)
  }

  /** The next rows of a leaf. The column lasts until the next call. */
  takeColumn(leaf: number, rows: number): Column {
    return this.filled.take(leaf, rows)
  }

  /** The next rows of all leaves, as bytes that last until the engine is next called. */
  save(rows: number): Uint8Array {
    const { engine, address } = this.filled
    engine.window = undefined
    engine.wasm.saveRows(address, rows)
    return engine.reportedBytes(0)
  }

  /** Adds rows that were saved from this buffer. `read` fills the room that it is given with their bytes. */
  restore(rows: number, size: number, read: (room: Uint8Array) => void): void {
    const { engine, address } = this.columns
    read(engine.view(engine.stage(size), size))
    engine.wasm.restoreRows(address, rows)
    this.rows += rows
  }

  /** The engine would take rows that are not there from whatever its memory holds. */
  private get filled(): Columns {
    if (!this.allocated || this.rows === 0) throw new Error('the rows were dropped while they were being written')
    return this.allocated
  }

  private allocate(engine?: Engine): Columns {
    this.allocated = new Columns(this.tree.leaves, engine)
    defineAdded(this.allocated, this.tree, this.added)
    defineNanos(this.allocated, this.tree.fields)
    return this.allocated
  }
}
