import { isDeepStrictEqual } from 'node:util'
import { DAY, HOUR } from '../../core/clock.ts'
import {
  calendarOf,
  daysOf,
  HIDDEN,
  type HiddenPart,
  hiddenNote,
  hiddenOf,
  partsOfDate,
} from '../../engine/hidden-partitions.ts'
import { storedValue } from '../../engine/partition-forms.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { type Bound, type Bounds, widenBounds } from '../../engine/stats.ts'
import { type Field, field, type ScalarType, type StructType } from '../../engine/types.ts'
import type { RecordSchema } from './avro-files.ts'
import { optional, type PartitionSummary, record } from './manifest-schemas.ts'
import type { PartitionField, PartitionSpec, TableMetadata } from './metadata.ts'
import { boundBytes } from './metrics.ts'
import { type Column, columnsOf } from './schema.ts'

/** One of Sluice's partition columns. The parts of one time share a field, whose transform is the finest of them. */
export interface PartitionColumn {
  name: string
  /** The id of the partition field. */
  field: number
  /** Absent for a stored column, whose transform is the identity. */
  part?: HiddenPart
}

const LAST_INT = 2 ** 31 - 1
/** Finest first. */
const TIME_TRANSFORMS = ['hour', 'day', 'month', 'year']
const transformOf = (part: string) => (part === 'date' ? 'day' : part)

const AVRO_TYPES: Record<string, unknown> = { integer: 'int', date: { type: 'int', logicalType: 'date' } }

/** A partition spec, as the partition columns that Sluice knows. */
export class Partitioning {
  readonly columnNames: string[]
  /** The partition columns that the table's schema lacks. */
  readonly hidden: Field[] = []
  /** Whether another engine has given it a field, for which Sluice can make no values. */
  readonly isForeign: boolean
  private readonly sources: Map<number, Column>
  private readonly columns: PartitionColumn[]

  /** @param schema with ids */
  constructor(
    readonly spec: PartitionSpec,
    schema: StructType,
    recorded: PartitionColumn[],
  ) {
    this.sources = new Map(Array.from(columnsOf(schema), (column) => [column.id, column]))
    const byId = new Map(spec.fields.map((each) => [each['field-id'], each]))
    const pathOf = (each: PartitionField | undefined) => this.sources.get(each?.['source-id'] ?? 0)?.path ?? []
    this.columns = recorded.flatMap((column) => {
      const source = pathOf(byId.get(column.field))
      if (source.length === 0) return []
      const { name, part } = column
      if (part)
        this.hidden.push(field(name, part === 'date' ? 'date' : 'integer', { [HIDDEN]: hiddenNote({ source, part }) }))
      return part ? column : { ...column, name: source[0] }
    })
    const foreign = spec.fields.filter((each) => !this.columns.some((column) => column.field === each['field-id']))
    const foreignNames = foreign.map((each) => `${each.transform}(${pathOf(each).join('.')})`)
    this.hidden.push(...foreignNames.map((name) => field(name, 'string', { [HIDDEN]: '' })))
    this.columnNames = [...this.columns.map(({ name }) => name), ...foreignNames]
    this.isForeign = foreign.length > 0
  }

  /**
   * For these partition columns, with as much as fits of what the table has had.
   * @param schema with ids, and without the hidden columns
   */
  static of(columns: Field[], schema: StructType, metadata: TableMetadata): Partitioning {
    const specs = metadata['partition-specs']
    const known = specs.flatMap((spec) => spec.fields)
    const all = [...columnsOf(schema)]
    let lastId = metadata['last-partition-id'] ?? 999
    const wanted = columns.map((column) => {
      const { source = [column.name], part } = hiddenOf(column) ?? {}
      return {
        name: column.name,
        part,
        sourceId: all.find(({ path }) => isDeepStrictEqual(path, source))?.id as number,
      }
    })
    const fields: PartitionField[] = []
    const recorded = wanted.map(({ name, part, sourceId }): PartitionColumn => {
      const isPart = (transform: string) =>
        wanted.some((each) => each.sourceId === sourceId && transformOf(each.part ?? '') === transform)
      const own = transformOf(part ?? 'identity')
      const transform = TIME_TRANSFORMS.includes(own) ? (TIME_TRANSFORMS.find(isPart) as string) : own
      const isSame = (each: PartitionField) => each['source-id'] === sourceId && each.transform === transform
      if (!known.some(isSame)) {
        // Catalogs refuse a column that has the name of any spec's field, unless it is that field's source.
        const label = part ? transform.replace(/\[.*/, '') : name
        known.push({ 'source-id': sourceId, 'field-id': ++lastId, name: `${label}_${lastId}`, transform })
      }
      const found = known.find(isSame) as PartitionField
      if (!fields.includes(found)) fields.push(found)
      return { name, field: found['field-id'], part }
    })
    const idsOf = (list: PartitionField[]) => list.map((each) => each['field-id']).join()
    const nextId = Math.max(...specs.map((spec) => spec['spec-id'])) + 1
    const spec = specs.find((each) => idsOf(each.fields) === idsOf(fields)) ?? { 'spec-id': nextId, fields }
    return new Partitioning(spec, schema, recorded)
  }

  /** What a table property keeps, from which it can be built again. */
  get recorded(): string {
    return JSON.stringify(this.columns)
  }

  get avroSchema(): RecordSchema {
    const fields = this.spec.fields.map((each) => {
      const type = this.typeOf(each)
      return optional(each['field-id'], each.name.replace(/^\d|\W/g, '_'), AVRO_TYPES[type] ?? type)
    })
    return record('r102', fields)
  }

  /** A file's values for the spec's fields. */
  tupleOf(values: PartitionValues): unknown[] {
    return this.spec.fields.map((each) => {
      const columns = this.columns.filter((column) => column.field === each['field-id'])
      const text = values[columns[0].name]
      if (text === null || this.typeOf(each) === 'string') return text
      if (!TIME_TRANSFORMS.includes(each.transform)) return storedValue(this.typeOf(each), text)
      const { date, ...parts } = Object.fromEntries(columns.map(({ name, part }) => [part, values[name]]))
      const [year, month, day] = date ? partsOfDate(date) : [parts.year, parts.month, parts.day].map(Number)
      if (each.transform === 'year') return year - 1970
      if (each.transform === 'month') return (year - 1970) * 12 + month - 1
      if (each.transform === 'day') return daysOf(year, month, day)
      // Debezium's infinities have more hours than an int. At its ends, they are still found by a range.
      return Math.max(-LAST_INT, Math.min(LAST_INT, daysOf(year, month, day) * 24 + Number(parts.hour)))
    })
  }

  valuesOf(tuple: unknown[]): PartitionValues {
    const values: PartitionValues = {}
    for (const { name, field, part } of this.columns) {
      const at = this.spec.fields.findIndex((each) => each['field-id'] === field)
      values[name] = tuple[at] === null ? null : this.textOf(this.spec.fields[at], part, tuple[at])
    }
    return values
  }

  /** By which readers pass over a whole manifest. */
  summariesOf(tuples: unknown[][]): PartitionSummary[] {
    return this.spec.fields.map((each, at) => {
      const type = this.typeOf(each)
      const values = tuples.flatMap(({ [at]: value }) =>
        value === null ? [] : [(type === 'string' ? Buffer.from(String(value)) : value) as Bound],
      )
      const bounds =
        values.length > 0 ? values.map((value): Bounds => ({ min: value, max: value })).reduce(widenBounds) : null
      return {
        contains_null: values.length < tuples.length,
        contains_nan: false,
        lower_bound: bounds && boundBytes(type, bounds.min),
        upper_bound: bounds && boundBytes(type, bounds.max),
      }
    })
  }

  private typeOf({ transform, 'source-id': sourceId }: PartitionField): ScalarType {
    if (transform === 'identity') return this.sources.get(sourceId)?.type as ScalarType
    return transform === 'day' ? 'date' : 'integer'
  }

  private textOf(field: PartitionField, part: HiddenPart | undefined, value: unknown): string {
    const count = Number(value)
    if (!TIME_TRANSFORMS.includes(field.transform))
      return this.typeOf(field) === 'date' ? calendarOf(count * DAY).date : String(value)
    const months = field.transform === 'year' ? count * 12 : count
    const days =
      field.transform === 'day' ? count : daysOf(1970 + Math.floor(months / 12), (((months % 12) + 12) % 12) + 1, 1)
    return String(calendarOf(field.transform === 'hour' ? count * HOUR : days * DAY)[part as 'year'])
  }
}
