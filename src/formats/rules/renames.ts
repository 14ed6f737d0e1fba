import { NonRecoverableEventError } from '../../core/errors.ts'
import type { Copy } from '../../engine/column-rules.ts'
import { besideOf, countFields, sourceOf, withBeside } from '../../engine/meanings.ts'
import type { ColumnNode } from '../../engine/tree.ts'
import type { Field, StructType } from '../../engine/types.ts'
import type { EventPart, RenameWatch } from '../format.ts'
import { hides } from './field-rules.ts'
import { mapFields, withoutFields } from './placeholders.ts'
import { eventPath, type Located, type Ruling } from './ruling.ts'

// A ruled field may come back under a name that has no rule, often after a time in which events have both. So a field that
// may be its new name lands only beside it: one that came later than it did, or one that is named like it. Even beside it,
// such a field does not land if it has the same value, or all but the same name.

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

/** The rules that hide fields in a part of the events, and their columns. */
function hiding({ columns }: Ruling, part: EventPart) {
  return [...columns].flatMap(([rule, all]) => {
    const ruled = all.filter((each) => each.part === part)
    return hides(rule) && ruled.length > 0 ? { rule, ruled } : []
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
  for (const { rule, ruled } of hiding(wider, part))
    if (!rule.isOptional && !hasAny(new Set(ruled.map(fieldOf)), schema, widen))
      throw refuse(`this new field may be ${rule.path} renamed, which has a rule and is missing`, eventPath(brought[0]))
  const earlier = hiding(narrower, part).map(({ rule }) => rule.path)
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

/** What a name gains in a rename. Any other word, as in `email_status`, may well mean another thing. */
const FILLER = /^(address|addr|number|num|value|text|string|raw|new|v?\d+)?$/

/** Whether the second is the first one's name spelt otherwise, as `e_mail` or `emailAddress` beside `email`. */
function isTwin(ruled: Located, column: Located): boolean {
  const [name, other] = [lettersOf(ruled), lettersOf(column)]
  if (ruled.nodes.at(-2) !== column.nodes.at(-2) || name === '') return false
  // `line10` is not `line1`.
  if (/\d$/.test(name)) return name === other
  return other === `new${name}` || (other.startsWith(name) && FILLER.test(other.slice(name.length)))
}

/** Each rule that hides, with the columns that may be its field under another name. */
function suspected(ruling: Ruling, part: EventPart) {
  const candidates = [...ruling.unnamed.values()].filter(
    (column) => column.part === part && fieldOf(column).type !== 'boolean',
  )
  return hiding(ruling, part).map(({ rule, ruled }) => ({
    rule,
    ruled,
    suspects: candidates.filter(
      (column) =>
        column.nodes.some(({ field }) => besideOf(field).includes(rule.path)) ||
        ruled.some((each) => areAlike(each, column) || isTwin(each, column)),
    ),
  }))
}

/** For each rule whose field may have another name among the columns. */
export function suspectsOf(ruling: Ruling, part: EventPart): Omit<RenameWatch, 'isDeclared'>[] {
  const pathsOf = (columns: Located[]) => new Map(columns.map((column) => [fieldOf(column), eventPath(column)]))
  return suspected(ruling, part).flatMap(({ rule, ruled, suspects }) => {
    const holders = ruled[0].nodes.filter((node) => node.rep === 0 && ruled.every(({ nodes }) => nodes.includes(node)))
    const alone = {
      ruled: new Set(ruled.map(fieldOf)),
      holders: new Set(holders.map(({ field }) => field)),
      suspects: pathsOf(rule.isOptional ? [] : suspects),
      message: `this field may be ${rule.path} renamed, which has a rule and is missing`,
    }
    // No field makes up for these.
    const twins = {
      ruled: new Set<Field>(),
      holders: new Set<Field>(),
      suspects: pathsOf(suspects.filter((column) => ruled.some((each) => isTwin(each, column)))),
      message: `by its name, this field may be ${rule.path} renamed, which has a rule`,
    }
    return [alone, twins].filter(({ suspects }) => suspects.size > 0)
  })
}

export interface SuspectedCopy extends Copy {
  field: Field
  path: string
}

/** The suspects' leaves, each with the hashed ones whose values it must not have. A dropped value is never read. */
export function copiesOf(ruling: Ruling, part: EventPart): SuspectedCopy[] {
  const copies = new Map<number, SuspectedCopy>()
  for (const { ruled, suspects } of ruling.rules.hashesAny ? suspected(ruling, part) : []) {
    const hashed = ruled.flatMap((each) => ruling.textLeaves(each, 'hash'))
    for (const column of hashed.length > 0 ? suspects : [])
      for (const leaf of ruling.textLeaves(column, 'keep')) {
        const of = [...(copies.get(leaf)?.of ?? []), ...hashed]
        copies.set(leaf, { leaf, of, field: fieldOf(column), path: eventPath(column) })
      }
  }
  return [...copies.values()]
}

export const copyCause = ({ path }: SuspectedCopy) =>
  refuse('this field has the value of a hashed one, and may be that one renamed', path)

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
