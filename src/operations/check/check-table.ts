import { commandLine } from '../../core/command-line.ts'
import { problemOf } from '../../core/errors.ts'
import { isAdded } from '../../engine/added-columns.ts'
import { isHidden } from '../../engine/hidden-partitions.ts'
import { sourceOf } from '../../engine/meanings.ts'
import { isProvisional } from '../../engine/merge.ts'
import { partitionField, partitioningProblem } from '../../engine/partitioning.ts'
import { schemaChanges } from '../../engine/schema-changes.ts'
import { describeType, type Field } from '../../engine/types.ts'
import { describeRetype, describeRetypes, ON_REQUEST, retype } from '../../engine/widening.ts'
import type { EventType } from '../../formats/format.ts'
import { Layout, type RowShape } from '../../formats/layout.ts'
import { openLayout } from '../../sink/rows/recorded-rules.ts'
import { checkColumns } from '../../sink/rows/table-rows.ts'
import { checkSettings } from '../../sink/rows/table-settings.ts'
import { RECORD_NAME_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'

export interface ColumnReport {
  name: string
  type: string
  kind: 'field' | 'added' | 'partition' | 'hidden partition'
  /** The field's name, where the column cannot have it. */
  renamedFrom?: string
  /** Whether the table lacks it, or some field inside it. */
  isNew: boolean
}

/** A schema that events are expected to be written with. */
export interface ExpectedSchema {
  /** Where it comes from, for messages. */
  source: string
  type: EventType
}

export interface TableReport extends Findings {
  name: string
  exists: boolean
  /** Where the schemas come from that the columns are made of. */
  schemas: string[]
  columns: ColumnReport[]
  /** What those schemas would change in the schema of a table that exists. */
  changes: string[]
  /** Whether that takes a widening. */
  isRewritten?: boolean
  /** What would land, but probably not as it is meant to. */
  warnings: string[]
}

interface Foresight {
  key?: EventType
  /** The table's columns, with those of events that name no schema. */
  inferred?: Layout
  /** Gets the columns, if they can be told. */
  onLayout?(layout: Layout): void
}

/** The columns that a table would have once events of these schemas had landed. It writes nothing. */
export function checkTable(
  name: string,
  table: Table,
  shape: RowShape,
  values: ExpectedSchema[],
  { key, inferred, onLayout }: Foresight = {},
) {
  const schemas = [...(shape.pinned ? ['the pinned schema'] : []), ...values.map(({ source }) => source)]
  if (inferred && !shape.pinned) schemas.push('the columns of the newest events')
  // A log that cannot be read gives no version, but a refusal.
  const exists = table.version >= 0 || table.writeRefusal() !== undefined
  const report: TableReport = {
    name,
    exists,
    schemas,
    columns: [],
    changes: [],
    warnings: [],
    problems: [],
    remedies: [],
  }
  try {
    table.assertWritable()
    checkSettings(table, shape)
    let layout = inferred ?? openLayout(table, shape)
    const remedy = commandLine`widen --dataset ${name}`
    let recordName = table.properties[RECORD_NAME_PROPERTY]
    for (const { source, type } of values) {
      recordName ??= type.recordName
      const fitted = shape.pinned || type.answersTo(recordName) ? layout.fit(type) : otherRecord(type, recordName)
      if (fitted instanceof Layout) layout = fitted
      else report.problems.push(`events written with ${source} would fail: ${fitted}`)
      const requested = layout.fit(type, ON_REQUEST)
      const { retypes } = retype(layout.schema, typeof requested === 'string' ? layout.schema : requested.schema)
      if (retypes.length === 0 || !(shape.pinned || typeof fitted === 'string')) continue
      if (typeof fitted !== 'string')
        report.warnings.push(`events written with ${source} may fail until ${describeRetypes(retypes)}: ${remedy}`)
      else if (!report.remedies.includes(remedy)) report.remedies.push(remedy)
    }
    if (key) layout = layout.widenedAhead(key, 'key')
    onLayout?.(layout)
    const widened = table.schema && retype(table.schema, layout.schema)
    if (widened?.retypes.length) report.isRewritten = true
    report.changes = [
      ...(widened?.retypes.map(describeRetype) ?? []),
      ...schemaChanges(widened?.schema ?? null, layout.schema),
    ]
    const { tree } = layout.buffer
    const problem = partitioningProblem(shape.partitionBy, tree, layout.hasFields && (shape.key !== 'decoded' || !!key))
    if (problem) report.problems.push(problem)
    else if (report.problems.length === 0)
      report.warnings.push(...values.flatMap((value) => lackedSources(layout, value)))
    const stored = new Map(table.schema?.fields.map(({ name, type }) => [name, describeType(type)]))
    report.columns = [
      ...layout.schema.fields.map((field) =>
        columnOf(field, isAdded(tree.added, field.name) ? 'added' : 'field', stored),
      ),
      ...shape.partitionBy
        .map((spec) => asStored(table, partitionField(spec, shape, tree)))
        .map((field) => columnOf(field, isHidden(field) ? 'hidden partition' : 'partition', stored)),
    ]
    // A widening gives the partition columns their new types too.
    if (!problem) checkColumns(table, shape, report.isRewritten ? undefined : layout)
    if (table.recovery.checkpointDamage) throw table.recovery.checkpointDamage
  } catch (error) {
    addProblem(report, error)
  }
  return report
}

const lackedSources = (layout: Layout, { source, type }: ExpectedSchema) =>
  layout
    .unfedBy(layout.plan(type, 'value'), 'value')
    .map((spec) => `${source} lacks "${spec.source}", so its events would go to the null partition of ${spec.name}`)

/** A partition column keeps the type that the table has, unless that was a guess. */
const asStored = ({ schema }: Table, field: Field) =>
  schema?.fields.find((stored) => stored.name === field.name && !isProvisional(stored)) ?? field

const otherRecord = (type: EventType, name: string) =>
  `its type is ${type.description}, but the table holds ${name} records`

function columnOf(field: Field, kind: ColumnReport['kind'], stored: Map<string, string>): ColumnReport {
  const { name } = field
  const type = describeType(field.type)
  const source = sourceOf(field)
  return { name, type, kind, renamedFrom: source === name ? undefined : source, isNew: stored.get(name) !== type }
}

/** What is wrong with a dataset or a table. */
export interface Findings {
  problems: string[]
  /** Commands to paste, for those of the problems that have one. */
  remedies: string[]
}

/** @param about what the problem concerns, unless that is clear */
export function addProblem({ problems, remedies }: Findings, error: unknown, about?: string): void {
  const { reason, remedy } = problemOf(error)
  problems.push(about ? `${about}: ${reason}` : reason)
  if (remedy && !remedies.includes(remedy)) remedies.push(remedy)
}
