import { NeedsAttentionError } from '../../core/errors.ts'
import type { RowTree } from '../../engine/added-columns.ts'
import { HIDDEN, isHidden } from '../../engine/hidden-partitions.ts'
import { confirmed, isProvisional, PROVISIONAL } from '../../engine/merge.ts'
import { digitsOf, padded, partitionForm } from '../../engine/partition-forms.ts'
import type { PartitionSpec } from '../../engine/partition-parts.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { type Partitioning, partitionField, partitioningProblem, sourceType } from '../../engine/partitioning.ts'
import { columnTree } from '../../engine/tree.ts'
import { describeType, type Field, type StructType } from '../../engine/types.ts'
import { partitionDigitsProperty } from '../../table/marks.ts'
import type { TableView } from '../../table/table.ts'

const HIVE_NULL = '__HIVE_DEFAULT_PARTITION__'

/** A table's partition columns, which another writer may have made, and how values are written in them. */
export class PartitionColumns {
  /** Table properties that the spelling relies on. */
  readonly properties: Record<string, string> = {}
  /** The table's columns that have been found to suit their values. */
  private readonly suitable = new Map<string, Field>()

  constructor(
    private readonly table: TableView,
    private readonly partitioning: Partitioning,
  ) {}

  private get specs(): readonly PartitionSpec[] {
    return this.partitioning.partitionBy
  }

  /** Throws `NeedsAttentionError` unless the table can take the partition values of rows with these columns. */
  check(tree: RowTree): void {
    const problem = partitioningProblem(this.specs, tree, false)
    if (problem) throw new NeedsAttentionError(problem)
    for (const [index, spec] of this.specs.entries()) {
      if (this.suitable.has(spec.name)) continue
      const column = this.storedColumn(spec.name)
      const misfit = column && this.adopt(column, spec, tree)
      if (!misfit) continue
      throw new NeedsAttentionError(
        `the column ${column.name} of ${this.table.store.url} cannot take partitionBy[${index}]: ${misfit}. ` +
          'Change partitionBy to what the column holds, or use a new dataset',
      )
    }
  }

  /** The values as their columns write them. */
  spell(values: PartitionValues): PartitionValues {
    let spelt = values
    for (const [name, { type }] of this.suitable) {
      const value = values[name]
      const digits = this.properties[partitionDigitsProperty(name)]
      if (value && digits) spelt = { ...spelt, [name]: padded(value, Number(digits)) }
      // Delta has no ISO form for a time without a zone.
      if (value && type === 'timestamp_ntz') spelt = { ...spelt, [name]: value.replace('T', ' ') }
    }
    return spelt
  }

  /**
   * The columns that a commit of rows with the columns `tree` relies on. One whose source has not come yet holds only
   * nulls, so its type is a guess, from `foreseen`, that a later commit may mend.
   */
  fields(tree: RowTree, foreseen: () => RowTree): Field[] {
    return this.specs.map((spec) => {
      const stored = this.suitable.get(spec.name)
      if (stored) return confirmed(stored)
      const isGuess = spec.type === 'identity' && !sourceType(spec, tree)
      const derived = partitionField(spec, this.partitioning, isGuess ? foreseen() : tree)
      return isGuess ? { ...derived, metadata: { [PROVISIONAL]: true } } : derived
    })
  }

  /** Not one whose type can still change. */
  private storedColumn(name: string): Field | undefined {
    const column = this.table.schema?.fields.find((field) => field.name.toLowerCase() === name.toLowerCase())
    return column && isProvisional(column) && this.valuesOf(name).length === 0 ? undefined : column
  }

  /** Learns how the column is written, or says why it cannot be. */
  private adopt(column: Field, spec: PartitionSpec, tree: RowTree): string | undefined {
    const { name, type } = column
    if (name !== spec.name) return `that is named ${spec.name}`
    if (isHidden(column)) {
      const stored = { ...columnTree(this.table.schema as StructType), added: tree.added }
      if (partitionField(spec, this.partitioning, stored).metadata[HIDDEN] !== column.metadata[HIDDEN])
        return `it no longer follows ${spec.source}, as after another engine has renamed that column`
      this.suitable.set(name, column)
      return undefined
    }
    const form = partitionForm(spec, sourceType(spec, tree))
    if (!form) return undefined
    const isText = type === 'string'
    if (!isText && !form.types.includes(type))
      return `its type is ${describeType(type)}, which does not hold ${form.what}`
    // A column of numbers may count in another way, as one of months such as 202603 does.
    const mayDiffer = isText || (form.digits !== undefined && spec.type !== 'identity')
    // Where partitions can be hidden, only Sluice makes columns for them.
    const values = form.matches && mayDiffer && !this.partitioning.hidesPartitions ? this.valuesOf(name) : []
    if (values.some((value) => !form.matches?.(value))) return `it has other values than ${form.what}`
    if (isText && form.digits !== undefined) {
      this.properties[partitionDigitsProperty(name)] =
        this.table.properties[partitionDigitsProperty(name)] ?? String(digitsOf(values, form.digits) ?? form.digits)
    }
    this.suitable.set(name, column)
    return undefined
  }

  /** The distinct values that the live files have, nulls aside. */
  private valuesOf(name: string): string[] {
    const values = new Set<string>()
    for (const { partitionValues } of this.table.files.values()) values.add(partitionValues?.[name] || HIVE_NULL)
    values.delete(HIVE_NULL)
    return [...values]
  }
}
