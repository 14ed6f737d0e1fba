import { isDeepStrictEqual } from 'node:util'
import { addedNames, isAdded, type RowTree } from './added-columns.ts'
import { isDropped } from './dropped.ts'
import { HIDDEN, type Hidden, hiddenNote } from './hidden-partitions.ts'
import { aliasesOf, meaningOf, sourceOf, TIME_TYPES, timeOfColumn } from './meanings.ts'
import {
  hashPart,
  identityPart,
  identityType,
  type Part,
  type PartitionSpec,
  textTimePart,
  timePart,
  UNIT_DIGITS,
} from './partition-parts.ts'
import { Partitioner } from './partitioner.ts'
import type { RowBuffer } from './row-buffer.ts'
import { type ColumnNode, isLeftOut } from './tree.ts'
import { describeType, type Field, field, isStruct, type ScalarType } from './types.ts'

/** @param nodes the fields among which to look, if not the top level's */
export function findSource(tree: RowTree, source: string, nodes = tree.fields): ColumnNode | undefined {
  // A field of the event may have the name of an added column, but not its place.
  const ownName = (field: Field) => [isAdded(tree.added, sourceOf(field)) ? field.name : sourceOf(field)]
  const otherNames = (field: Field) => aliasesOf(field).filter((name) => !isAdded(tree.added, name))
  for (const namesOf of [ownName, otherNames]) {
    for (const node of nodes) {
      for (const name of namesOf(node.field)) {
        if (source === name) return node
        const isInside = source.startsWith(`${name}.`) && isStruct(node.type)
        const found = isInside && findSource(tree, source.slice(name.length + 1), node.children)
        if (found) return found
      }
    }
  }
  return undefined
}

/** Whether a partition's source has a column in `tree`, but under a name that only `foreseen` links it with. */
export function awaitsRename(specs: readonly PartitionSpec[], tree: RowTree, foreseen: RowTree): boolean {
  return specs.some(({ source }) => {
    const node = !findSource(tree, source) && findSource(foreseen, source)
    return node && tree.leaves.some(({ path }) => isDeepStrictEqual(path, foreseen.leaves[node.from]?.path))
  })
}

/** Columns whose plain values can stand for times. A float is too coarse. */
const PLAIN_TIMES: unknown[] = ['integer', 'long', 'double', 'string']

const withArticle = (type: string) => `${/^[ai]/.test(type) ? 'an' : 'a'} ${type}`

function misuse(spec: PartitionSpec, node: ColumnNode): string | undefined {
  if (isDropped(node.type)) return 'fields drops it'
  if (isLeftOut(node)) return `its column has the type ${describeType(node.type)}, which Sluice cannot write`
  if (typeof node.type !== 'string') return `it is ${withArticle(node.type.type)}, not a single value`
  const time = timeOfColumn(node)
  const isTime = time ? TIME_TYPES[time].family !== 'time' : PLAIN_TIMES.includes(node.type) && !meaningOf(node.field)
  return 'timeZone' in spec && !isTime
    ? `it is ${withArticle(node.type)}, not a date, a timestamp, a count since 1970 or ISO text`
    : undefined
}

function absence({ source }: PartitionSpec, { added }: RowTree): string {
  const meant = Object.values(added)[Object.values(addedNames()).indexOf(source)]
  return meant && meant !== source
    ? `under this addedPrefix that column is "${meant}"`
    : 'the schema has no such field outside arrays and maps'
}

/** Why the columns cannot be partitioned as asked, if they cannot. A missing source counts only if `complete`. */
export function partitioningProblem(specs: readonly PartitionSpec[], tree: RowTree, complete: boolean) {
  for (const [index, spec] of specs.entries()) {
    const node = findSource(tree, spec.source)
    const problem = node ? misuse(spec, node) : complete && absence(spec, tree)
    if (problem) return `partitionBy[${index}].source is "${spec.source}", but ${problem}`
  }
  return undefined
}

/** The type of a partition's source, if there is a column for it yet. */
export const sourceType = ({ source }: PartitionSpec, tree: RowTree) =>
  findSource(tree, source)?.type as ScalarType | undefined

export interface Partitioning {
  partitionBy: readonly PartitionSpec[]
  /** Whether the table's format derives partitions by itself. */
  hidesPartitions?: boolean
}

const CALENDAR_TYPES: unknown[] = ['date', 'timestamp', 'timestamp_ntz']
/** Those whose bytes are hashed as in Iceberg's buckets. */
const BUCKET_TYPES: unknown[] = ['integer', 'long', 'string', 'binary', ...CALENDAR_TYPES]

/** Set if one of Iceberg's transforms parts the rows just as this does, together with the coarser parts of its time. */
function hiddenAs(spec: PartitionSpec, partitioning: Partitioning, tree: RowTree): Hidden | undefined {
  const node = partitioning.hidesPartitions && findSource(tree, spec.source)
  if (!node || isLeftOut(node) || spec.type === 'identity' || spec.type === 'minute') return undefined
  const source = tree.leaves[node.from].path
  if (spec.type === 'hash')
    return BUCKET_TYPES.includes(node.type) ? { source, part: `bucket[${spec.buckets}]` } : undefined
  const isInUtc = (each: PartitionSpec) => 'timeZone' in each && (each.timeZone === 'UTC' || node.type !== 'timestamp')
  if (!CALENDAR_TYPES.includes(node.type) || !isInUtc(spec)) return undefined
  const has = (type: string) =>
    partitioning.partitionBy.some(
      (each) => each.type === type && isInUtc(each) && findSource(tree, each.source) === node,
    )
  const hasAll = (...types: string[]) => has('date') || types.every(has)
  const isWhole = {
    year: true,
    date: true,
    month: hasAll('year'),
    day: hasAll('year', 'month'),
    hour: hasAll('year', 'month', 'day') && node.type !== 'date',
  }
  return isWhole[spec.type] ? { source, part: spec.type } : undefined
}

/** The column that a new table would get. */
export function partitionField(spec: PartitionSpec, partitioning: Partitioning, tree: RowTree): Field {
  if (spec.type === 'identity') return field(spec.name, identityType(sourceType(spec, tree) ?? 'string'))
  const hidden = hiddenAs(spec, partitioning, tree)
  return field(spec.name, spec.type === 'date' ? 'date' : 'integer', hidden && { [HIDDEN]: hiddenNote(hidden) })
}

export function partitionerFor(partitioning: Partitioning, buffer: RowBuffer): Partitioner {
  const columns = partitioning.partitionBy.map((spec) => {
    const node = findSource(buffer.tree, spec.source)
    const isHidden = !!hiddenAs(spec, partitioning, buffer.tree)
    return {
      name: spec.name,
      source: node && !misuse(spec, node) ? { leaf: node.from, part: partOf(spec, node, isHidden) } : undefined,
    }
  })
  return new Partitioner(buffer, columns)
}

function partOf(spec: PartitionSpec, node: ColumnNode, isHidden: boolean): Part {
  const type = node.type as ScalarType
  if (spec.type === 'identity') return identityPart(type)
  if (spec.type === 'hash') return hashPart(type, spec.buckets)
  if (type === 'string') return textTimePart(spec.type, spec.timeZone)
  const time = timeOfColumn(node)
  if (!time) return timePart(type, UNIT_DIGITS[spec.unit ?? 'ms'], spec.type, spec.timeZone)
  const { family, digits } = TIME_TYPES[time]
  return timePart(
    type,
    family === 'date' ? 'days' : digits,
    spec.type,
    family === 'instant' ? spec.timeZone : 'UTC',
    isHidden,
  )
}
