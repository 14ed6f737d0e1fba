import { sumOf } from '../core/sum.ts'
import { OTHER_KEYS } from './dropped.ts'
import type { ColumnNode } from './tree.ts'
import { type ColumnType, type Field, innerType, type ScalarType } from './types.ts'
import { UNAVAILABLE, UNAVAILABLE_BASE64, UNAVAILABLE_HSTORE, UNAVAILABLE_UUID } from './wasm/codes.ts'

// What a column's metadata says beyond its type. The keys are stored in tables, and keep their names for every format.

/** The event's field that feeds the column, where the column cannot have its name. */
export const SOURCE_NAME = 'sluice.avroName'
/** Other fields that feed it, as a JSON list in a string, in the order in which they were met. */
export const ALIASES = 'sluice.aliases'
/** The paths of the ruled fields that the table had before it, as such a list. It may be one of them renamed. */
export const BESIDE = 'sluice.beside'
/** The number of the Protobuf field that feeds it, under whatever name. */
export const FIELD_NUMBER = 'sluice.fieldNumber'
/** The branch of a union that feeds it. */
export const BRANCH = 'sluice.branch'
/** What its plain values stand for, such as a time of day. */
export const MEANING = 'sluice.logicalType'
/** The meaning of a boolean column which says that a record without fields is there, as Parquet has no such struct. */
export const EMPTY_RECORD = 'empty-record'
/** Its values have all been null, so its type is a guess, which the first writer with another may replace. */
export const GUESSED = 'sluice.guessed'
/** The column beside it whose times it completes, with their nanoseconds below the microsecond. No field feeds it. */
export const NANOS_OF = 'sluice.nanosOf'

/** Meanings of string columns: a value in Avro's JSON encoding, and a decimal that no decimal column holds. */
export const AVRO_JSON = 'avro-json'
export const DECIMAL_TEXT = 'decimal'

/** Each use of a record repeats its comments in the table's schema, which every reader loads. */
const LONGEST_COMMENT = 1000

/** The metadata for a field's comment. delta-rs would refuse a table whose schema has half a surrogate pair. */
export const commentNote = (doc: string | undefined) =>
  doc ? { comment: doc.slice(0, LONGEST_COMMENT).toWellFormed() } : {}

export const UNAVAILABLE_SPELLINGS = [UNAVAILABLE, UNAVAILABLE_BASE64, UNAVAILABLE_HSTORE, UNAVAILABLE_UUID]

export const isNanos = ({ metadata }: Field) => NANOS_OF in metadata
/** Whether it holds what its siblings have no room for, and so is fed by no field of its own. */
export const isSibling = (field: Field) => isNanos(field) || field.metadata[MEANING] === OTHER_KEYS
export const sourceOf = ({ name, metadata }: Field) => String(metadata[BRANCH] ?? metadata[SOURCE_NAME] ?? name)
export const meaningOf = ({ metadata }: Field) => metadata[MEANING]

const listOf = ({ metadata }: Field, key: string): string[] =>
  key in metadata ? JSON.parse(String(metadata[key])) : []

/** The field itself, if it has them all. */
function withListed(field: Field, key: string, names: readonly string[]): Field {
  if (names.length === 0) return field
  const known = listOf(field, key)
  const all = [...new Set([...known, ...names])]
  if (all.length === known.length) return field
  return { ...field, metadata: { ...field.metadata, [key]: JSON.stringify(all) } }
}

export const aliasesOf = (field: Field) => listOf(field, ALIASES)
export const withAliases = (field: Field, names: readonly string[]) => withListed(field, ALIASES, names)
export const besideOf = (field: Field) => listOf(field, BESIDE)
export const withBeside = (field: Field, paths: readonly string[]) => withListed(field, BESIDE, paths)

/** Values of one family convert into each other; `digits` is the unit, as decimal places of a second. */
export const TIME_TYPES = {
  date: { family: 'date', digits: 0 },
  'time-millis': { family: 'time', digits: 3 },
  'time-micros': { family: 'time', digits: 6 },
  'time-nanos': { family: 'time', digits: 9 },
  'timestamp-millis': { family: 'instant', digits: 3 },
  'timestamp-micros': { family: 'instant', digits: 6 },
  'timestamp-nanos': { family: 'instant', digits: 9 },
  'local-timestamp-millis': { family: 'local', digits: 3 },
  'local-timestamp-micros': { family: 'local', digits: 6 },
  'local-timestamp-nanos': { family: 'local', digits: 9 },
} as const

export type TimeName = keyof typeof TIME_TYPES

export const isTimeName = (name: unknown): name is TimeName =>
  typeof name === 'string' && Object.hasOwn(TIME_TYPES, name)

const COLUMN_TIMES: Partial<Record<ScalarType, TimeName>> = {
  date: 'date',
  timestamp: 'timestamp-micros',
  timestamp_ntz: 'local-timestamp-micros',
}

export function timeOfColumn({ type, field }: ColumnNode): TimeName | undefined {
  const meaning = meaningOf(field)
  return COLUMN_TIMES[type as ScalarType] ?? (isTimeName(meaning) ? meaning : undefined)
}

/** The names of all fields that feed it. */
export const sourcesOf = (column: Field) => [sourceOf(column), ...aliasesOf(column)]

/** The columns that fields feed, at any depth. */
export function countFields(type: ColumnType): number {
  if (typeof type === 'string') return 0
  if (type.type === 'array' || type.type === 'map') return countFields(innerType(type))
  // A kind of type that only another engine knows has no fields.
  return sumOf(type.fields ?? [], (field) => (isSibling(field) ? 0 : 1 + countFields(field.type)))
}
