import { isLosslessNumber } from 'lossless-json'
import type { AddedNames } from '../../engine/added-columns.ts'
import { OTHER_KEYS } from '../../engine/dropped.ts'
import { BRANCH, meaningOf } from '../../engine/meanings.ts'
import { type ColumnNode, type ColumnTree, isLeftOut } from '../../engine/tree.ts'
import type { ExactJson } from '../../formats/format.ts'
import { holdsJson, namesOf } from '../../formats/rules/placeholders.ts'

// A path leads through arrays, unions and maps of records, as that of a field rule does. These find its ends, in a table's
// columns and in an event.

/** Where a path ends in a table. */
export interface Place {
  node: ColumnNode
  /** In a map or the headers: the leaf of the keys, and the key that is meant. */
  entry?: { leaf: number; key: string }
  /** What is left of the path, which goes on inside the column's JSON text. */
  inside?: string
  /** The column holds the keys that have none of their own, so any path may lead there. */
  isCatchAll?: boolean
  /** The path under every name that its fields have had. */
  spellings: string[]
}

/** What is left of a path after a name. Undefined if it goes elsewhere. */
function after(path: string, name: string): string | undefined {
  if (path === name) return ''
  return path[name.length] === '.' && path.startsWith(name) ? path.slice(name.length + 1) : undefined
}

const joined = (starts: string[], names: string[]) =>
  starts.flatMap((start) => names.map((name) => [start, name].filter(Boolean).join('.')))

/** A place's node is a struct or a map if the path stops short of a single value. */
export function placesOf(tree: ColumnTree, path: string, added: AddedNames): Place[] {
  function inFields(nodes: ColumnNode[], path: string, passed: string[]): Place[] {
    return nodes.flatMap((node): Place[] => {
      const { field } = node
      if (BRANCH in field.metadata) return within(node, path, passed)
      if (path === '') return []
      if (meaningOf(field) === OTHER_KEYS)
        return [{ node, inside: path, isCatchAll: true, spellings: joined(passed, [path]) }]
      const names = namesOf(field)
      return names.flatMap((name) => {
        const rest = after(path, name)
        return rest === undefined ? [] : within(node, rest, joined(passed, names))
      })
    })
  }

  function within(node: ColumnNode, path: string, passed: string[]): Place[] {
    const { type, children, field } = node
    const spellings = joined(passed, [path])
    if (isLeftOut(node)) return []
    if (typeof type === 'string' && holdsJson(field)) return [{ node, inside: path, spellings }]
    if (typeof type === 'string') return path === '' ? [{ node, spellings }] : []
    const isHeaders = field.name === added.headers && tree.fields.includes(node)
    if (type.type === 'array' && !isHeaders) return within(children[0], path, passed)
    const isUnion = type.type === 'struct' && children.some((child) => BRANCH in child.field.metadata)
    if (path === '' && !isUnion) return [{ node, spellings }]
    if (type.type === 'struct') return inFields(children, path, passed)
    const [key, value] = isHeaders ? children[0].children : children
    if (typeof value.type !== 'string') return within(value, path, joined(passed, ['*']))
    return [{ node: value, entry: { leaf: key.from, key: path }, spellings }]
  }

  return inFields(tree.fields, path, [''])
}

/** Of a table's single values, to suggest. */
export function pathsIn(nodes: ColumnNode[]): string[] {
  const below = ({ type, children }: ColumnNode): string[] =>
    typeof type === 'string' ? [''] : type.type === 'struct' ? pathsIn(children) : children.slice(-1).flatMap(below)
  return nodes.flatMap((node) => joined([BRANCH in node.field.metadata ? '' : node.field.name], below(node)))
}

/**
 * The single values at a path, nulls included.
 * @param isTagged whether an object with one key may be a union's branch, as in Avro's JSON encoding
 */
export function valuesAt(json: ExactJson, path: string, isTagged = false): ExactJson[] {
  if (Array.isArray(json)) return json.flatMap((item) => valuesAt(item, path, isTagged))
  if (json === null) return [null]
  if (typeof json !== 'object' || isLosslessNumber(json)) return path === '' ? [json] : []
  const members = Object.entries(json)
  return members.flatMap(([key, value]) => {
    const rest = after(path, key) ?? after(path, '*') ?? (isTagged && members.length === 1 ? path : undefined)
    return rest === undefined ? [] : valuesAt(value, rest, isTagged)
  })
}
