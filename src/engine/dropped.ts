import type { ColumnType, ScalarType } from './types.ts'

// All that an event format has to know of field rules.

/**
 * The type of a column whose field is dropped. It has no leaves and is never stored, but keeps the field's names and
 * metadata, so that a renamed field still finds it. A plan passes over the value, whatever that is.
 */
export const DROPPED = 'dropped' as ScalarType

export const isDropped = (type: ColumnType | undefined) => type === DROPPED

/** The meaning of a column that holds a subtree as JSON text, whose keys are the fields' own names. */
export const JSON_TEXT = 'json'
/** Of one that holds, as a JSON object, those of its siblings that have no column. */
export const OTHER_KEYS = 'other-keys'
/** Of bytes that may hold fields, which no rule can reach. */
export const OPAQUE = 'opaque'
/** The name of Protobuf's unknown fields, as a column and in JSON text. */
export const UNKNOWN_FIELDS = '_unknown'
