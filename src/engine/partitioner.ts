import type { ColumnArrays } from './column.ts'
import type { Part } from './partition-parts.ts'
import type { RowBuffer } from './row-buffer.ts'

export type PartitionValues = Record<string, string | null>

/** A partition column; without a source, the table has no such field yet and every value is null. */
interface PartitionColumn {
  name: string
  source?: { leaf: number; part: Part }
}

type Key = ReturnType<Part['keyAt']> | null

/** The partitions that share their first values. */
interface Branch {
  values: PartitionValues
  id: number
  byKey: Map<Key, Branch>
  /** Several keys may mean one value, as every day of a month does. */
  byText: Map<string | null, Branch>
  lastKey: Key
  last: Branch | undefined
}

const branchOf = (values: PartitionValues): Branch => ({
  values,
  id: -1,
  byKey: new Map(),
  byText: new Map(),
  lastKey: null,
  last: undefined,
})

/** Numbers the table partitions that the rows of one buffer fall in. */
export class Partitioner {
  partitions: PartitionValues[] = []
  /** By partition column, what is odd about its source's values. */
  readonly doubts = new Map<string, string>()
  private root = branchOf({})
  /** For each row that has been routed, the number of its partition. */
  private ids = new Int32Array(0)
  private routed = 0
  /** For each partition column, the index of its source's next value. */
  private readonly nextValues: Int32Array

  constructor(
    private readonly buffer: RowBuffer,
    private readonly columns: PartitionColumn[],
  ) {
    this.nextValues = new Int32Array(columns.length)
  }

  /** Notes the partitions of the rows that the buffer has gained and absorbed. */
  route(): void {
    const { buffer, columns, nextValues } = this
    const { rows } = buffer
    if (rows === this.routed) return
    if (columns.length === 0) {
      this.partitions[0] = this.root.values
      return
    }
    if (rows > this.ids.length) {
      const known = this.ids
      this.ids = new Int32Array(rows * 2)
      this.ids.set(known)
    }
    const { ids } = this
    const sources = columns.map(({ source }) => {
      const column = source && buffer.columns.at(source.leaf)
      return source && column && { part: source.part, def: column.leaf.def, arrays: column.arrays() }
    })
    for (let row = this.routed; row < rows; row++) {
      let branch = this.root
      for (let at = 0; at < sources.length; at++) {
        const source = sources[at]
        const isPresent = source !== undefined && source.arrays.memory.getUint8(source.arrays.defs + row) === source.def
        const key = isPresent ? source.part.keyAt(source.arrays, nextValues[at]++) : null
        if (key !== branch.lastKey || !branch.last) {
          branch.last = branch.byKey.get(key) ?? this.grow(branch, at, key, source?.arrays)
          branch.lastKey = key
        }
        branch = branch.last
      }
      if (branch.id < 0) branch.id = this.partitions.push(branch.values) - 1
      ids[row] = branch.id
    }
    this.routed = rows
  }

  /** Sorts the buffer's rows by the numbers of their partitions, and returns how many each has. */
  sort(): Int32Array {
    const { ids, routed: rows } = this
    const sizes = new Int32Array(this.partitions.length)
    for (let row = 0; row < rows; row++) sizes[ids[row]]++
    const next = new Int32Array(sizes.length)
    for (let id = 1; id < sizes.length; id++) next[id] = next[id - 1] + sizes[id - 1]
    const order = new Int32Array(rows)
    for (let row = 0; row < rows; row++) order[next[ids[row]]++] = row
    this.buffer.sort(order)
    return sizes
  }

  clear(): void {
    this.partitions = []
    this.root = branchOf({})
    this.routed = 0
    this.nextValues.fill(0)
  }

  /** As `clear`, and gives the memory back. */
  release(): void {
    this.clear()
    this.ids = new Int32Array(0)
  }

  private grow(parent: Branch, at: number, key: Key, column: ColumnArrays | undefined): Branch {
    const { name, source } = this.columns[at]
    const text = key === null || !source || !column ? null : source.part.textAt(column, this.nextValues[at] - 1)
    const doubt = key !== null && column && source?.part.doubtAt?.(column, this.nextValues[at] - 1)
    if (doubt) this.doubts.set(name, doubt)
    const branch = parent.byText.get(text) ?? branchOf({ ...parent.values, [name]: text })
    parent.byText.set(text, branch)
    parent.byKey.set(key, branch)
    return branch
  }
}
