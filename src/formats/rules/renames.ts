import { NonRecoverableEventError } from '../../core/errors.ts'
import { besideOf, countFields, sourceOf, withBeside } from '../../engine/meanings.ts'
import type { ColumnNode } from '../../engine/tree.ts'
import type { Field, StructType } from '../../engine/types.ts'
import type { EventPart, RenameWatch } from '../format.ts'
import { hides } from './field-rules.ts'
import { mapFields, withoutFields } from './placeholders.ts'
import { eventPath, type Located, type Ruling } from './ruling.ts'

// A ruled field may come back under a name that has no rule, often after a time in which events have both. So a field that
// may be its new name lands only beside it: one that came later than it did, or one that is named like it.

/** Gives a schema a writer's fields. */
type Widen = (schema: StructType) => StructType

const fieldOf = ({ nodes }: Located) => (nodes.at(-1) as ColumnNode).field

/** Only the format knows which of a writer's fields feeds a column. One that has the field brings the column back. */
function hasAny(fields: Set<Field>, schema: StructType, widen: Widen): boolean {
  const lacking = withoutFields(schema, (field) => fields.has(field))
  return countFields(widen(lacking)) > countFields(lacking)
}

const refuse = (message: string, path: string) =>
  new NonRecoverableEventError('SCHEMA_MISMATCH', message, { kind: 'ruled-field', path })

/** The rules whose fields a part of each event is expected to have, and their columns. */
function guarded({ columns }: Ruling, part: EventPart) {
  return [...columns].flatMap(([rule, all]) => {
    const ruled = all.filter((each) => each.part === part)
    return hides(rule) && !rule.isOptional && ruled.length > 0 ? { rule, ruled } : []
  })
}

/**
 * The wider ruling's schema, in which the new columns say which ruled fields were there before them. Throws
 * `NonRecoverableEventError` if the writer brings what a rule cannot take, or brings a new field and lacks a ruled one.
 */
export function admitColumns(narrower: Ruling, wider: Ruling, part: EventPart, schema: StructType, widen: Widen) {
  const unfit = wider.problems.find(({ rule }) => rule.action && narrower.columns.has(rule))
  if (unfit && narrower.problems.length === 0) throw refuse(unfit.message, unfit.rule.path)
  const brought = [...wider.unnamed].flatMap(([id, column]) => (narrower.unnamed.has(id) ? [] : column))
  if (brought.length === 0) return schema
  for (const { rule, ruled } of guarded(wider, part))
    if (!hasAny(new Set(ruled.map(fieldOf)), schema, widen))
      throw refuse(`this new field may be ${rule.path} renamed, which has a rule and is missing`, eventPath(brought[0]))
  const earlier = guarded(narrower, part).map(({ rule }) => rule.path)
  const fields = new Set(brought.map(fieldOf))
  return mapFields(schema, (field) => (fields.has(field) ? withBeside(field, earlier) : field))
}

const LEAST_IN_COMMON = 3
const lettersOf = (column: Located) =>
  sourceOf(fieldOf(column))
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '')

/** As `mail` or `emailAddress` beside `email`, or `customer.phone` with `user.phone`. */
function areAlike(a: Located, b: Located): boolean {
  const [short, long] = [lettersOf(a), lettersOf(b)].sort((a, b) => a.length - b.length)
  const areSiblings = a.nodes.at(-2) === b.nodes.at(-2)
  return short === long || (areSiblings && short.length >= LEAST_IN_COMMON && long.includes(short))
}

/** For each rule whose field may have another name among the columns. */
export function suspectsOf(ruling: Ruling, part: EventPart): Omit<RenameWatch, 'isDeclared'>[] {
  const candidates = [...ruling.unnamed.values()].filter(
    (column) => column.part === part && fieldOf(column).type !== 'boolean',
  )
  return guarded(ruling, part).flatMap(({ rule, ruled }) => {
    const suspects = candidates.filter(
      (column) =>
        column.nodes.some(({ field }) => besideOf(field).includes(rule.path)) ||
        ruled.some((each) => areAlike(each, column)),
    )
    if (suspects.length === 0) return []
    const holders = ruled[0].nodes.filter((node) => node.rep === 0 && ruled.every(({ nodes }) => nodes.includes(node)))
    return {
      ruled: new Set(ruled.map(fieldOf)),
      holders: new Set(holders.map(({ field }) => field)),
      suspects: new Map(suspects.map((column) => [fieldOf(column), eventPath(column)])),
      message: `this field may be ${rule.path} renamed, which has a rule and is missing`,
    }
  })
}

/** What is left to ask of each of a writer's events. Throws `NonRecoverableEventError` if its schema fails already. */
export function watchesFor(ruling: Ruling, part: EventPart, schema: StructType, widen: Widen): RenameWatch[] {
  const has = (fields: Iterable<Field>) => hasAny(new Set(fields), schema, widen)
  return suspectsOf(ruling, part).map((watch) => {
    const { ruled, suspects, message } = watch
    const isDeclared = has(ruled)
    const found = !isDeclared && has(suspects.keys()) && [...suspects].find(([field]) => has([field]))
    if (found) throw refuse(message, found[1])
    return { ...watch, isDeclared }
  })
}
