import { isDeepStrictEqual } from 'node:util'
import { ALIASES, aliasesOf, BESIDE, besideOf, GUESSED, withAliases, withBeside } from './meanings.ts'
import type { ColumnType, Field, StructType } from './types.ts'

/** A key of a field's metadata: it is a partition column whose values are all null, and whose type is a guess. */
export const PROVISIONAL = 'sluice.provisional'
/** Another: the full name of the record, enum or fixed type that feeds it. A column without one can be given one. */
export const TYPE_NAME = 'sluice.avroType'

export const isProvisional = ({ metadata }: Field) => PROVISIONAL in metadata

/** The field, no longer provisional. */
export function confirmed(field: Field): Field {
  const { [PROVISIONAL]: _, ...metadata } = field.metadata
  return { ...field, metadata }
}

/**
 * The schema that holds files of both `base` and `other`: base's fields, then other's new ones, at every depth.
 * Returns `base` itself if nothing is new, and null if the two disagree about a column.
 */
export function mergeSchemas(base: StructType, other: StructType): StructType | null {
  const byName = new Map(base.fields.map((field, index) => [field.name.toLowerCase(), index]))
  const fields = [...base.fields]
  for (const theirs of other.fields) {
    const index = byName.get(theirs.name.toLowerCase())
    const merged = index === undefined ? theirs : mergeFields(withListsOf(fields[index], theirs), theirs)
    if (!merged) return null
    fields[index ?? fields.length] = merged
  }
  return fields.some((field, index) => field !== base.fields[index]) ? { ...base, fields } : base
}

const withListsOf = (ours: Field, theirs: Field) => withBeside(withAliases(ours, aliasesOf(theirs)), besideOf(theirs))

function mergeFields(ours: Field, theirs: Field): Field | null {
  if (ours.name !== theirs.name) return null
  if (isProvisional(theirs)) return ours
  if (isProvisional(ours)) return { ...confirmed(ours), type: theirs.type }
  const type = sameMeaning(ours, theirs) && mergeTypes(ours.type, theirs.type)
  if (!type) return null
  if (GUESSED in ours.metadata && !(GUESSED in theirs.metadata)) {
    const { [GUESSED]: _, ...metadata } = ours.metadata
    return mergeFields({ ...ours, metadata }, theirs)
  }
  if (TYPE_NAME in theirs.metadata && !(TYPE_NAME in ours.metadata))
    return { ...ours, type, metadata: { ...ours.metadata, [TYPE_NAME]: theirs.metadata[TYPE_NAME] } }
  return type === ours.type ? ours : { ...ours, type }
}

/** Sluice's notes on a field say which of an event's fields feeds it, and in which unit. Other engines' notes do not matter. */
function sameMeaning({ metadata: a }: Field, { metadata: b }: Field): boolean {
  const matters = (key: string) =>
    key === TYPE_NAME ? key in a && key in b : ![ALIASES, BESIDE, GUESSED].includes(key) && key.startsWith('sluice.')
  return Object.keys({ ...a, ...b }).every((key) => !matters(key) || a[key] === b[key])
}

function mergeTypes(base: ColumnType, other: ColumnType): ColumnType | null {
  if (typeof base === 'string' || typeof other === 'string') return base === other ? base : null
  if (base.type === 'struct' && other.type === 'struct') return mergeSchemas(base, other)
  if (base.type === 'array' && other.type === 'array') {
    const elementType = mergeTypes(base.elementType, other.elementType)
    return elementType && (elementType === base.elementType ? base : { ...base, elementType })
  }
  if (base.type === 'map' && other.type === 'map' && mergeTypes(base.keyType, other.keyType) === base.keyType) {
    const valueType = mergeTypes(base.valueType, other.valueType)
    return valueType && (valueType === base.valueType ? base : { ...base, valueType })
  }
  // A kind of type that only another engine knows.
  return isDeepStrictEqual(base, other) ? base : null
}
