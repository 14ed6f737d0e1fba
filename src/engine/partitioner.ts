import type { Column } from './column.ts'
import type { Part } from './partition-parts.ts'
import type { RowBuffer } from './row-buffer.ts'

export type PartitionValues = Record<string, string | null>

/** A partition column; without a source, the table has no such field yet and every value is null. */
interface PartitionColumn {
  name: string
  source?: { column: Column; part: Part }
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
  private root = branchOf({})
  /** For each partition column, the index of its source's next value. */
  private readonly nextValues: Int32Array

  constructor(private readonly columns: PartitionColumn[]) {
    this.nextValues = new Int32Array(columns.length)
  }

  /** Notes the partitions of the buffer's rows from `from` on. Each row is routed once, in order. */
  route({ rows, partitions }: RowBuffer, from: number): void {
    const { columns, nextValues } = this
    for (let row = from; row < rows; row++) {
      let branch = this.root
      for (let at = 0; at < columns.length; at++) {
        const { source } = columns[at]
        const isPresent = source !== undefined && source.column.defs[row] === source.column.leaf.def
        const key = isPresent ? source.part.keyAt(nextValues[at]++) : null
        if (key !== branch.lastKey || !branch.last) {
          branch.last = branch.byKey.get(key) ?? this.grow(branch, at, key)
          branch.lastKey = key
        }
        branch = branch.last
      }
      if (branch.id < 0) branch.id = this.partitions.push(branch.values) - 1
      partitions[row] = branch.id
    }
  }

  clear(): void {
    this.partitions = []
    this.root = branchOf({})
    this.nextValues.fill(0)
  }

  private grow(parent: Branch, at: number, key: Key): Branch {
    const { name, source } = this.columns[at]
    const text = key === null || !source ? null : source.part.textAt(this.nextValues[at] - 1)
    const branch = parent.byText.get(text) ?? branchOf({ ...parent.values, [name]: text })
    parent.byText.set(text, branch)
    parent.byKey.set(key, branch)
    return branch
  }
}
