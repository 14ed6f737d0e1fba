import { isDropped, OPAQUE } from '../../engine/dropped.ts'
import { meaningOf } from '../../engine/meanings.ts'
import { type ColumnType, type Field, isStruct, type StructType } from '../../engine/types.ts'
import { isUnionStruct } from '../../engine/widening.ts'
import type { FieldRules, Scope } from './field-rules.ts'
import { holdsJson, namesOf, scopeOf } from './placeholders.ts'

const STEP = /\[("(?:[^"\\]|\\.)*"|[^\]]*)\]|[^.[]+/g

/**
 * Whether a value at this path of a `DecodedField` lands as it is, in a layout's schema. A field that has no column yet
 * may be a ruled one renamed, and JSON text may hold any.
 */
export function isClearPath(schema: StructType, rules: FieldRules, path: string): boolean {
  const steps = [...path.matchAll(STEP)]

  function member(field: Field, outer: Scope, at: number): boolean {
    return !holdsJson(field) && meaningOf(field) !== OPAQUE && visit(field.type, scopeOf(field, outer), at)
  }

  function visit(type: ColumnType, scope: Scope, at: number): boolean {
    if (isDropped(type)) return false
    if (at === steps.length) return scope.action === 'keep'
    if (typeof type === 'string') return false
    const [name, key] = steps[at]
    if (isStruct(type)) {
      const isUnion: boolean = isUnionStruct(type)
      const fields = type.fields.filter((field) => isUnion || namesOf(field).includes(name))
      return (
        fields[isUnion ? 'some' : 'every']((field) => member(field, scope, isUnion ? at : at + 1)) && fields.length > 0
      )
    }
    if (key === undefined) return false
    if (type.type === 'array') return visit(type.elementType, scope, at + 1)
    if (typeof type.valueType !== 'string') return visit(type.valueType, scope, at + 1)
    // A long key is shown shortened, and then matches no rule.
    const whole = key.endsWith('…') ? undefined : key.startsWith('"') ? JSON.parse(key) : key
    return whole !== undefined && visit(type.valueType, scope.enter([whole]), at + 1)
  }

  return visit(schema, rules.root, 0)
}

/** A map's keys may be personal too. */
export const withoutKeys = (path: string) => path.replace(STEP, (step, key) => (key?.startsWith('"') ? '{}' : step))
