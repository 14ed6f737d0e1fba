import { DECIMAL_TEXT, EMPTY_RECORD, isTimeName, meaningOf, TIME_TYPES } from '../../engine/meanings.ts'
import { type ColumnNode, type ColumnTree, isLeftOut } from '../../engine/tree.ts'
import { decimalOf, describeType, isStruct, type ScalarType } from '../../engine/types.ts'
import { isUnionStruct, WHEN_NEEDED, widerScalar } from '../../engine/widening.ts'
import type { Conversion } from './conversions.ts'
import { type LeafSource, MISSING } from './leaf-sources.ts'

/** Where a leaf of the wider schema comes from. */
interface Origin extends Pick<LeafSource, 'keptRep' | 'conversion' | 'mustBeNull' | 'isRetyped'> {
  /** Of the narrower schema. */
  leaf: number
  /** If not, that leaf only tells where the parent is null. */
  hasValues: boolean
  /** For each of its definition levels, the wider leaf's. */
  def(level: number): number
}

/**
 * Turns a file's sources for the leaves of one schema into those for a schema in which some are retyped, or new.
 * A type that does not follow from the one before takes no values, as it replaces a guess.
 */
export function retypedSources(narrow: ColumnTree, wide: ColumnTree): (sources: LeafSource[]) => LeafSource[] {
  const origins: Origin[] = []

  /** @param outer maps the levels below the narrow node's own */
  function match(from: ColumnNode, to: ColumnNode, outer: (level: number) => number, isKey = false): void {
    if (isLeftOut(to)) return
    const def = (level: number) => (level < from.def ? outer(level) : level + to.def - from.def)
    const fill = (origin: Partial<Origin>) => {
      const levels = (level: number) => Math.min(def(level), to.def)
      for (let leaf = to.from; leaf < to.to; leaf++)
        origins[leaf] = { leaf: from.from, hasValues: false, def: levels, keptRep: to.rep, ...origin }
    }
    if (isUnionStruct(to.type) && !isUnionStruct(from.type)) {
      fill({})
      match(from, to.children[0], outer)
    } else if (typeof from.type === 'string' && typeof to.type === 'string') {
      // What a map's field says is about its values.
      const conversion = isKey ? undefined : conversionBetween(from, to)
      const isRetyped = conversion !== undefined || from.def !== to.def
      fill(conversion === null ? { mustBeNull: true, isRetyped: true } : { hasValues: true, conversion, isRetyped })
    } else if (typeof from.type === 'string') {
      // A record without fields has only been present or null, which its levels say.
      fill({ isRetyped: true, mustBeNull: meaningOf(from.field) !== EMPTY_RECORD || !isStruct(to.type) })
    } else if (typeof to.type === 'string' || from.type.type !== to.type.type) {
      throw new Error(`the column ${from.field.name} cannot become ${describeType(to.type)}`)
    } else if (isStruct(to.type)) {
      fill({})
      matchFields(from.children, to.children, def)
    } else
      for (const [at, child] of to.children.entries())
        match(from.children[at], child, def, to.type.type === 'map' && at === 0)
  }

  function matchFields(from: ColumnNode[], to: ColumnNode[], outer: (level: number) => number): void {
    const byName = new Map(to.map((node) => [node.field.name, node]))
    for (const node of from) {
      const wider = byName.get(node.field.name)
      if (!wider) throw new Error(`the wider schema lacks the column ${node.field.name}`)
      match(node, wider, outer)
    }
  }

  matchFields(narrow.fields, wide.fields, (level) => level)
  return (sources) =>
    wide.leaves.map((_, index) => {
      if (!origins[index]) return MISSING
      const { leaf, hasValues, def, keptRep, conversion, mustBeNull, isRetyped } = origins[index]
      const source = sources[leaf]
      if (hasValues && !isRetyped) return source
      // The file may be narrower still than the narrow schema.
      const chained = source.conversion ? { ...source.conversion, shift: conversion?.shift ?? 0 } : conversion
      return {
        ...source,
        element: hasValues ? source.element : undefined,
        defs: source.defs.map(def),
        keptRep: Math.min(keptRep, source.keptRep),
        ...(source.element && { isRetyped, conversion: chained, mustBeNull }),
      }
    })
}

/** Undefined if the values stay as they are, and null if none has a place. */
function conversionBetween(narrow: ColumnNode, wide: ColumnNode): Conversion | null | undefined {
  const [from, to] = [narrow.type as ScalarType, wide.type as ScalarType]
  const [meant, means] = [meaningOf(narrow.field), meaningOf(wide.field)]
  if (from === to && meant === means) return undefined
  if (isTimeName(meant) && isTimeName(means)) {
    const shift = TIME_TYPES[means].digits - TIME_TYPES[meant].digits
    return TIME_TYPES[means].family === TIME_TYPES[meant].family && shift >= 0 ? { from, shift } : null
  }
  if (decimalOf(from) && to === 'string' && means === DECIMAL_TEXT) return { from, shift: 0 }
  if (meant !== undefined || means !== undefined || widerScalar(from, to, WHEN_NEEDED) !== to) return null
  return { from, shift: (decimalOf(to)?.scale ?? 0) - (decimalOf(from)?.scale ?? 0) }
}
