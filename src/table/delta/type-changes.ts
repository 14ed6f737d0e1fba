import { type ColumnType, type Field, isStruct, type StructType } from '../../engine/types.ts'
import { isPromotion } from '../../engine/widening.ts'
import type { Snapshot } from './snapshot.ts'

// Sluice never turns the feature `typeWidening` on, as delta-rs and Polars refuse it. Where it is on, it spares a rewrite.

const TYPE_CHANGES = 'delta.typeChanges'

export const promotesTypes = ({ protocol, properties }: Snapshot): boolean =>
  properties['delta.enableTypeWidening'] === 'true' && (protocol?.writerFeatures?.includes('typeWidening') ?? false)

/** `after`, with the note that the protocol asks for on each field whose type has been promoted. */
export function withTypeChanges(before: StructType, after: StructType): StructType {
  const byName = new Map(before.fields.map((field) => [field.name, field]))
  return { ...after, fields: after.fields.map((field) => noted(byName.get(field.name) ?? field, field)) }
}

function noted(before: Field, after: Field): Field {
  const changes = (after.metadata[TYPE_CHANGES] ?? []) as object[]
  let { metadata } = after
  function visit(from: ColumnType, to: ColumnType, path: string[]): ColumnType {
    if (typeof from === 'string' && typeof to === 'string' && isPromotion(from, to)) {
      const change = { fromType: from, toType: to, ...(path.length > 0 && { fieldPath: path.join('.') }) }
      metadata = { ...metadata, [TYPE_CHANGES]: [...changes, change] }
    }
    if (typeof from === 'string' || typeof to === 'string') return to
    if (isStruct(from) && isStruct(to)) return withTypeChanges(from, to)
    if (from.type === 'array' && to.type === 'array')
      return { ...to, elementType: visit(from.elementType, to.elementType, [...path, 'element']) }
    if (from.type === 'map' && to.type === 'map')
      return { ...to, valueType: visit(from.valueType, to.valueType, [...path, 'value']) }
    return to
  }
  const type = visit(before.type, after.type, [])
  return { ...after, type, metadata }
}
