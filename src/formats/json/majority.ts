import { isDropped } from '../../engine/dropped.ts'
import { GUESSED, meaningOf } from '../../engine/meanings.ts'
import { type ColumnType, type Field, isStruct, type StructType, structOf } from '../../engine/types.ts'
import { isUnionStruct, SAME_KIND } from '../../engine/widening.ts'
import type { Declaration } from '../declaration.ts'
import type { Widening } from '../format.ts'
import { inferColumns } from './infer.ts'
import { columnsByKey, kindOfColumn } from './keys.ts'
import { type JsonKind, JsonReader } from './reader.ts'

/** Counts the kinds of the values in one place. */
interface Poll {
  /** Undefined if its kind is settled. */
  votes?: Map<JsonKind, { count: number; example: Uint8Array }>
  members?: Map<string, Poll & { column: Field }>
  items?: Poll
}

/** The schema in which each inferred column that `stored` lacks has the kind of most of the events' values. */
export function byMajority(
  events: Uint8Array[],
  declared: Declaration | undefined,
  stored: StructType,
  schema: StructType,
  target: Widening,
): StructType {
  /** A guess counts as no type, if it may be replaced. */
  const settledType = (column: Field | undefined) =>
    column && GUESSED in column.metadata && target.retyping >= SAME_KIND ? undefined : column?.type

  function pollOf(type: ColumnType, old: ColumnType | undefined, declared: Declaration | undefined): Poll {
    const votes = old || declared ? undefined : new Map()
    if (typeof type === 'string' || isUnionStruct(type as ColumnType)) return { votes }
    if (type.type === 'array') {
      const oldItems = typeof old === 'object' && old.type === 'array' ? old.elementType : undefined
      return {
        votes,
        items: pollOf(type.elementType, oldItems, declared?.kind === 'array' ? declared.items : declared),
      }
    }
    if (type.type !== 'struct') return {}
    const members = declared?.kind === 'struct' ? declared.members : []
    const shapes = new Map(members.map(({ name, shape }) => [name, shape]))
    const olds = new Map(isStruct(old) ? old.fields.map((column) => [column.name, column]) : [])
    const polls = [...columnsByKey(type.fields, members)]
      .filter(([, column]) => !meaningOf(column) && !isDropped(column.type) && !(GUESSED in column.metadata))
      .filter(([, { name }]) => type !== schema || !target.reserved.includes(name))
      .map(
        ([key, column]) =>
          [key, { column, ...pollOf(column.type, settledType(olds.get(column.name)), shapes.get(key)) }] as const,
      )
    return { votes, members: new Map(polls) }
  }

  const root = pollOf(schema, stored, declared)
  for (const event of events) count(event, root)

  /** @param arrays how many lie between the column at `path` and this type */
  function decide(type: ColumnType, poll: Poll, path: string[], arrays: number): void {
    const [kind, most] = [...(poll.votes ?? [])].sort(([, a], [, b]) => b.count - a.count)[0] ?? []
    const own = poll.votes?.get(kindOfColumn(type))?.count ?? 0
    if (kind && most.count > own) {
      const open = withColumn(voted, path, (column) => guessOf(column, arrays))
      const sample = { bytes: most.example, conflict: -1 }
      const inferred = inferColumns(sample, declared, open, { ...target, retyping: SAME_KIND })
      // Whatever else that event asks for is no matter of this vote.
      voted = withColumn(voted, path, () => columnAt(inferred, path))
    } else if (poll.items && typeof type === 'object' && type.type === 'array')
      decide(type.elementType, poll.items, path, arrays + 1)
    else for (const each of poll.members?.values() ?? []) decide(each.column.type, each, [...path, each.column.name], 0)
  }

  let voted = schema
  decide(schema, root, [], 0)
  return voted
}

function count(event: Uint8Array, root: Poll): void {
  const reader = new JsonReader(event, 0, event.length)

  function visit(poll: Poll | undefined): void {
    const kind = reader.kind()
    const { votes, members, items } = poll ?? {}
    if (votes && kind !== 'null') {
      const vote = votes.get(kind) ?? { count: 0, example: event }
      vote.count++
      votes.set(kind, vote)
    }
    if (kind === 'object' && members) reader.members((key) => visit(members.get(key)))
    else if (kind === 'array' && items) reader.items(() => visit(items))
    else reader.skip()
  }

  reader.attempt(() => visit(root))
}

/** The type with another in place of what lies inside so many arrays, or inside all. */
function withItems(type: ColumnType, change: (items: ColumnType) => ColumnType, arrays = Infinity): ColumnType {
  if (arrays === 0 || typeof type === 'string' || type.type !== 'array') return change(type)
  return { ...type, elementType: withItems(type.elementType, change, arrays - 1) }
}

const guessOf = (column: Field, arrays: number): Field => ({
  ...column,
  type: withItems(column.type, () => 'string', arrays),
  metadata: { ...column.metadata, [GUESSED]: true },
})

function withColumn(struct: StructType, [name, ...inner]: string[], change: (column: Field) => Field): StructType {
  const changed = (column: Field) =>
    inner.length === 0
      ? change(column)
      : { ...column, type: withItems(column.type, (items) => withColumn(items as StructType, inner, change)) }
  return structOf(struct.fields.map((column) => (column.name === name ? changed(column) : column)))
}

function columnAt(type: ColumnType, path: string[]): Field {
  if (typeof type === 'object' && type.type === 'array') return columnAt(type.elementType, path)
  const column = (type as StructType).fields.find(({ name }) => name === path[0]) as Field
  return path.length === 1 ? column : columnAt(column.type, path.slice(1))
}
