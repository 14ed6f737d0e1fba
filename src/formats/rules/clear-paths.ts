import { isDropped, OPAQUE } from '../../engine/dropped.ts'
import { meaningOf } from '../../engine/meanings.ts'
import { type ColumnType, type Field, innerType, isStruct, type StructType } from '../../engine/types.ts'
import { isUnionStruct } from '../../engine/widening.ts'
import type { DecodedField } from '../format.ts'
import type { FieldRules, Scope } from './field-rules.ts'
import { holdsJson, namesOf, scopeOf } from './placeholders.ts'

const STEP = /\[("(?:[^"\\]|\\.)*"|[^\]]*)\]|[^.[]+/g

/**
 * Undefined if the value at a `DecodedField`'s path lands as it is, in a layout's schema. Otherwise as much of the path as
 * may be shown, since keys can be personal too. A field that has no column yet may be a ruled one renamed, and JSON text
 * may hold any.
 * @param suspects the columns that may be ruled fields renamed
 */
export function hiddenPath(
  schema: StructType,
  rules: FieldRules,
  suspects: Set<Field>,
  { path, value }: DecodedField,
): string | undefined {
  const isEmpty = ['null', '{}', '[]'].includes(value)
  const steps = [...path.matchAll(STEP)]
  let shown = 0

  function member(field: Field, outer: Scope, at: number): boolean {
    const mayHide = holdsJson(field) || meaningOf(field) === OPAQUE || suspects.has(field)
    return !mayHide && isClear(field.type, scopeOf(field, outer), at)
  }

  function isClear(type: ColumnType, scope: Scope, at: number): boolean {
    if (isDropped(type)) return false
    if (at === steps.length) return scope.action === 'keep' && (isEmpty || !scope.hidesInside(typeof type !== 'string'))
    if (typeof type === 'string') return false
    const [name, key] = steps[at]
    if (isStruct(type)) {
      const isUnion: boolean = isUnionStruct(type)
      if (isUnion) return type.fields.some((field) => member(field, scope, at))
      const fields = type.fields.filter((field) => namesOf(field).includes(name))
      if (fields.length > 0 || scope.action !== 'drop') shown = Math.max(shown, at + 1)
      return fields.length > 0 && fields.every((field) => member(field, scope, at + 1))
    }
    // A long key is shortened, and then matches no rule.
    if (key === undefined || key.endsWith('…')) return false
    const inner = innerType(type)
    const isEntry = type.type === 'map' && typeof inner === 'string'
    const own = isEntry ? scope.enter([key.startsWith('"') ? JSON.parse(key) : key]) : scope
    if (type.type === 'array' || own.action !== 'drop') shown = Math.max(shown, at + 1)
    return isClear(inner, own, at + 1)
  }

  if (isClear(schema, rules.root, 0)) return undefined
  const last = steps[shown - 1]
  return (last ? path.slice(0, last.index + last[0].length) : '') + (shown < steps.length ? '…' : '')
}
