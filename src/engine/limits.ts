import { NonRecoverableEventError } from '../core/errors.ts'
import { MAX_SCHEMA_BYTES } from '../core/schema-lookup.ts'

/** An event past one of these is a LIMIT_EXCEEDED failure. Each is far above real use. */
export const LIMITS = {
  /** The size of an event's value, and of its key. */
  eventBytes: 64 << 20,
  /** The memory that one event's arrays, maps and recursive values may take once decoded. */
  decodedBytes: 256 << 20,
  /** Array items that take no bytes, such as nulls. */
  emptyItems: 1 << 20,
  /** In one value that is a container file. */
  records: 1 << 20,
  /** How deep a recursive value may nest. */
  valueDepth: 1000,
  /** The size of one decimal. */
  decimalBytes: 64 << 10,
  schemaBytes: MAX_SCHEMA_BYTES,
  schemaDepth: 256,
  /** Characters in the name of a field or type. */
  nameLength: 1000,
  /** Leaf columns in a table. */
  columns: 10_000,
  /** Fields and branches, counting a named type at each use. Twenty enum symbols count as one. */
  schemaParts: 100_000,
} as const

/** Deeper types land as JSON text, because Delta's readers refuse schemas that nest much further. */
export const MAX_COLUMN_DEPTH = 28

/** Bounds a walk over a schema, in which a few named types can stand for any number of parts. */
export class PartCounter {
  private parts = 0

  add(parts = 1): void {
    this.parts += parts
    if (this.parts > LIMITS.schemaParts)
      throw new NonRecoverableEventError('LIMIT_EXCEEDED', 'the schema has too many fields, branches and symbols')
  }
}

export function checkSchemaSize(text: string): void {
  if (text.length > LIMITS.schemaBytes)
    throw new NonRecoverableEventError('LIMIT_EXCEEDED', `the schema is larger than ${LIMITS.schemaBytes >> 20} MiB`)
}

export function checkedName(name: string): string {
  if (name.length <= LIMITS.nameLength) return name
  throw new NonRecoverableEventError('LIMIT_EXCEEDED', `a name is longer than ${LIMITS.nameLength} characters`)
}

export const tooManyColumns = () =>
  new NonRecoverableEventError('LIMIT_EXCEEDED', `the schema needs more than ${LIMITS.columns} columns`)

let allowance = 0

/**
 * Starts an event's allowance of memory, or goes on with what the engine has left of it. A few bytes can declare any
 * number of items, so each is charged for.
 */
export function beginEvent(left: number = LIMITS.decodedBytes): void {
  allowance = left
}

export const allowanceLeft = () => allowance

export function charge(bytes: number): boolean {
  allowance = bytes <= allowance ? allowance - bytes : -1
  return allowance >= 0
}
