import { isAdded } from '../../engine/added-columns.ts'
import { DROPPED, isDropped, JSON_TEXT, OPAQUE, OTHER_KEYS } from '../../engine/dropped.ts'
import {
  AVRO_JSON,
  aliasesOf,
  BRANCH,
  GUESSED,
  isNanos,
  MEANING,
  meaningOf,
  sourcesOf,
  withAliases,
} from '../../engine/meanings.ts'
import {
  type ColumnType,
  type Field,
  field,
  innerType,
  isStorable,
  type StructType,
  withInnerType,
} from '../../engine/types.ts'
import type { FieldRules, Scope } from './field-rules.ts'

// A layout's schema has a placeholder for each dropped field, and the table's has none.

/** Parquet has no struct without columns. This one is always null. */
const STUB = field('_dropped', 'boolean', { [MEANING]: 'stub' })
export const isStub = (field: Field) => meaningOf(field) === meaningOf(STUB)

export const holdsJson = (field: Field) => [JSON_TEXT, OTHER_KEYS, AVRO_JSON].includes(meaningOf(field) as string)

export const namesOf = (field: Field) => [...new Set([field.name, ...sourcesOf(field)])]

/** No path names a union's branch, or the column of the keys that have none. */
export const scopeOf = (field: Field, parent: Scope, otherNames: readonly string[] = []) =>
  BRANCH in field.metadata || meaningOf(field) === OTHER_KEYS
    ? parent
    : parent.enter([...new Set([...namesOf(field), ...otherNames])])

/** The type with each of its outermost structs changed; the type itself if none is. */
function mapStructs(type: ColumnType, change: (struct: StructType) => Field[]): ColumnType {
  if (typeof type === 'string') return type
  if (type.type === 'struct') {
    const fields = change(type)
    const isSame = fields.length === type.fields.length && fields.every((each, at) => each === type.fields[at])
    return isSame ? type : { ...type, fields }
  }
  if (type.type !== 'array' && type.type !== 'map') return type
  return withInnerType(type, mapStructs(innerType(type), change))
}

const withType = (field: Field, type: ColumnType) => (type === field.type ? field : { ...field, type })

/** With each field changed or left out, at any depth. */
export function mapFields(schema: StructType, change: (field: Field) => Field | undefined): StructType {
  const visit = ({ fields }: StructType): Field[] =>
    fields.flatMap((each) => {
      const field = change(each)
      return field ? withType(field, mapStructs(field.type, visit)) : []
    })
  return mapStructs(schema, visit) as StructType
}

export const withoutFields = (schema: StructType, isGone: (field: Field) => boolean) =>
  mapFields(schema, (field) => (isGone(field) ? undefined : field))

export const withoutPlaceholders = (schema: StructType) => withoutFields(schema, ({ type }) => isDropped(type))

/** Also takes away the placeholders of fields that are dropped no longer, which a writer then gives columns. */
export function withPlaceholders(schema: StructType, rules: FieldRules): StructType {
  function ruled(field: Field, scope: Scope, mayGo: boolean): Field | [] {
    const { type } = field
    // It is empty unless its times land.
    if (isNanos(field)) return field
    const mayHoldFields = typeof type !== 'string' || holdsJson(field) || GUESSED in field.metadata
    const isWanted =
      scope.action !== 'drop' ||
      scope.hits.some(({ rule }) => !rule.action) ||
      scope.wants.some(({ isImplied }) => !isImplied || (mayHoldFields && !isDropped(type)))
    if (isDropped(type)) return isWanted ? [] : field
    // The keys without a column have rules of their own, and opaque bytes are to be counted.
    const isSpecial = meaningOf(field) === OTHER_KEYS || meaningOf(field) === OPAQUE
    if (!isWanted && mayGo && !isSpecial) return { ...field, type: DROPPED }
    return withType(
      field,
      mapStructs(type, (struct) => members(struct, scope)),
    )
  }

  function members(struct: StructType, scope: Scope): Field[] {
    const fields = struct.fields.flatMap((each) => (isStub(each) ? each : ruled(each, scopeOf(each, scope), true)))
    return fields.some(({ type }) => isStorable(type)) || !isStorable(struct) ? fields : [...fields, STUB]
  }

  const { added, root } = rules
  const topLevel = (each: Field) => {
    if (each.name === added.key) return ruled(each, root.enter([added.key]), false)
    return isAdded(added, each.name) ? each : ruled(each, scopeOf(each, root), true)
  }
  return mapStructs(schema, ({ fields }) => fields.flatMap(topLevel)) as StructType
}

/** A placeholder, and the names of the columns that hold it. A table keeps these, so that renames are still followed. */
export interface Remembered {
  within: string[]
  field: Field
}

export function withRemembered(schema: StructType, remembered: Remembered[]): StructType {
  const put = (type: ColumnType, [outer, ...within]: string[], field: Field): ColumnType =>
    mapStructs(type, ({ fields }) => {
      const at = fields.findIndex(({ name }) => name.toLowerCase() === (outer ?? field.name).toLowerCase())
      if (at < 0) return outer === undefined ? [...fields, field] : fields
      const known = fields[at]
      // A column from before its rule is still in the table.
      if (outer === undefined) return fields.with(at, withAliases(known, aliasesOf(field)))
      return fields.with(at, withType(known, put(known.type, within, field)))
    })
  return remembered.reduce((soFar, { within, field }) => put(soFar, within, field) as StructType, schema)
}
