import { BRANCH, GUESSED, MEANING, meaningOf } from './meanings.ts'
import { TYPE_NAME } from './merge.ts'
import {
  type ColumnType,
  decimalOf,
  describeType,
  type Field,
  isStruct,
  MAX_PRECISION,
  type ScalarType,
  type StructType,
  structOf,
} from './types.ts'

// A schema gains columns freely, as older files read null for them. To *retype* a column takes a rewrite of the table's
// files (tasks/rewrite), so these levels say how far a format may go. Each includes those before it.

export const KEEP_TYPES = 0
/** As soon as a writer's schema asks: more digits of the same kind of number, and a type in place of a guess. */
export const SAME_KIND = 1
/** Once a value needs it: another kind that holds both, as doubles hold integers. */
export const WHEN_NEEDED = 2
/** What would break queries, such as a union's struct. Only `sluice widen` does that. */
export const ON_REQUEST = 3
/** A long and a real number make a union too, as no double holds every long. */
export const SPLIT_NUMBERS = 4

export type Retyping = 0 | 1 | 2 | 3 | 4

const INTEGERS: ScalarType[] = ['byte', 'short', 'integer', 'long']
const ANY_LONG = 'decimal(19,0)'
export const isReal = (type: ScalarType) => type === 'float' || type === 'double'
export const isNumber = (type: ScalarType) => isReal(type) || INTEGERS.includes(type)

/** Whether a number of the one type may have no exact value in a column that takes the other. */
export const mixesLongAndReal = (a: ScalarType, b: ScalarType) =>
  (a === 'long' && isReal(b)) || (b === 'long' && isReal(a))

type Digits = NonNullable<ReturnType<typeof decimalOf>>

export function joinedDecimal(a: Digits, b: Digits): Digits {
  const scale = Math.max(a.scale, b.scale)
  return { precision: scale + Math.max(a.precision - a.scale, b.precision - b.scale), scale }
}

/**
 * The narrowest type that holds both a column's values and a writer's; `known` if it holds both, or none does. Neither
 * may have a meaning.
 */
export function widerScalar(known: ScalarType, wanted: ScalarType, retyping: Retyping): ScalarType {
  if (known === wanted || retyping < SAME_KIND) return known
  const [ours, theirs] = [decimalOf(known), decimalOf(wanted)]
  if (ours && theirs) {
    const { precision, scale } = joinedDecimal(ours, theirs)
    return precision > ours.precision && precision <= MAX_PRECISION ? `decimal(${precision},${scale})` : known
  }
  if ((known === 'float' && wanted === 'double') || (known === 'integer' && wanted === 'long')) return wanted
  if (retyping < WHEN_NEEDED) return known
  if (known === 'string' && wanted === 'binary') return wanted
  if (theirs && INTEGERS.includes(known)) return widerScalar(ANY_LONG, wanted, retyping) === wanted ? wanted : known
  if (!isNumber(known) || !isNumber(wanted)) return known
  if (!isReal(known) && !isReal(wanted)) return INTEGERS.indexOf(wanted) > INTEGERS.indexOf(known) ? wanted : known
  return retyping >= SPLIT_NUMBERS && mixesLongAndReal(known, wanted) ? known : 'double'
}

/** Whether the values keep their meaning and order, so that Iceberg's readers take files of the one type for the other. */
export function isPromotion(from: string, to: string): boolean {
  const [narrow, wide] = [from, to].map((type) => decimalOf(type as ScalarType))
  if (narrow && wide) return narrow.scale === wide.scale && narrow.precision < wide.precision
  return (from === 'integer' && to === 'long') || (from === 'float' && to === 'double')
}

/** A column that becomes one keeps its values in the first field. */
export const isUnionStruct = (type: ColumnType | undefined): type is StructType =>
  isStruct(type) && BRANCH in (type.fields[0]?.metadata ?? {})

/** The field with another type, and without the notes that were about the last. */
export function retypedField(field: Field, type: ColumnType, notes: Field['metadata']): Field {
  const { [MEANING]: _meaning, [GUESSED]: _guessed, [TYPE_NAME]: _name, ...lasting } = field.metadata
  return { ...field, type, metadata: { ...lasting, ...notes } }
}

/** A column whose stored values must be converted. */
export interface Retype {
  /** As in `items[].price`. */
  path: string
  from: string
  to: string
}

const MOST_TYPE_CHARACTERS = 200

/** A column's type for messages: what its values mean, if the type does not say. */
export function shortType(type: ColumnType, holder?: Field): string {
  const meaning = holder && typeof type === 'string' && meaningOf(holder)
  const text = meaning ? `${type} (${meaning})` : describeType(type)
  return text.length > MOST_TYPE_CHARACTERS ? `${text.slice(0, MOST_TYPE_CHARACTERS)}…` : text
}

/**
 * The columns of `base`, with the types that `wider` gives those of them that it has, and which ones differ. The schema
 * is `base` itself if none does.
 */
export function retype(base: StructType, wider: StructType): { schema: StructType; retypes: Retype[] } {
  const retypes: Retype[] = []

  function struct(ours: StructType, theirs: StructType, prefix: string): StructType {
    if (ours === theirs) return ours
    const byName = new Map(theirs.fields.map((field) => [field.name, field]))
    const fields = ours.fields.map((field) => member(field, byName.get(field.name) ?? field, prefix + field.name))
    return fields.some((field, index) => field !== ours.fields[index]) ? { ...ours, fields } : ours
  }

  function member(field: Field, other: Field, path: string): Field {
    let isReplaced = false
    const visit = (ours: ColumnType, theirs: ColumnType, at: string): ColumnType => {
      if (typeof ours === 'object' && typeof theirs === 'object' && isUnionStruct(ours) === isUnionStruct(theirs)) {
        if (ours.type === 'struct' && theirs.type === 'struct') return struct(ours, theirs, `${at}.`)
        if (ours.type === 'array' && theirs.type === 'array') {
          const elementType = visit(ours.elementType, theirs.elementType, `${at}[]`)
          return elementType === ours.elementType ? ours : { ...ours, elementType }
        }
        if (ours.type === 'map' && theirs.type === 'map') {
          const valueType = visit(ours.valueType, theirs.valueType, `${at}{}`)
          return valueType === ours.valueType ? ours : { ...ours, valueType }
        }
      }
      if (describeType(ours) === describeType(theirs) && meaningOf(field) === meaningOf(other)) return ours
      retypes.push({ path: at, from: shortType(ours, field), to: shortType(theirs, other) })
      isReplaced = true
      if (!isUnionStruct(theirs) || typeof ours === 'string') return theirs
      // The column may have gained fields that the union's first lacks.
      const [first, ...others] = theirs.fields
      const [{ type }] = retype(structOf([{ ...first, type: ours }]), structOf([first])).schema.fields
      return { ...theirs, fields: [{ ...first, type }, ...others] }
    }
    const known = retypes.length
    const type = field === other ? field.type : visit(field.type, other.type, path)
    if (retypes.length === known) return field
    return isReplaced ? retypedField(field, type, other.metadata) : { ...field, type }
  }

  return { schema: struct(base, wider, ''), retypes }
}

export const describeRetype = ({ path, from, to }: Retype) => `${path} goes from ${from} to ${to}`

const MOST_DESCRIBED = 10

export function describeRetypes(retypes: Retype[]): string {
  const more = retypes.length - MOST_DESCRIBED
  return [...retypes.slice(0, MOST_DESCRIBED).map(describeRetype), ...(more > 0 ? [`and ${more} more`] : [])].join('; ')
}
