import { isDropped, JSON_TEXT } from '../../engine/dropped.ts'
import { LIMITS, MAX_COLUMN_DEPTH } from '../../engine/limits.ts'
import { countFields, GUESSED, meaningOf, sourceOf } from '../../engine/meanings.ts'
import { type ColumnType, decimalOf, type Field, isStruct, type StructType, structOf } from '../../engine/types.ts'
import { isNumber, isUnionStruct, ON_REQUEST, WHEN_NEEDED, widerScalar } from '../../engine/widening.ts'
import { type Declaration, type DeclaredStruct, itemsOf } from '../declaration.ts'
import type { Widening } from '../format.ts'
import {
  branchesOf,
  branchName,
  type Member,
  mayBecomeUnion,
  numberOf,
  type ScalarShape,
  type Shape,
  type StructShape,
  scalar,
  widenFor,
} from '../shape.ts'
import { columnsByKey, hasUnion, isFull, kindOfColumn, otherKeys } from './keys.ts'
import { inferredValue, numberValue, typeOfNumber, widerFor } from './numbers.ts'
import { JsonReader } from './reader.ts'

/** One event's JSON, and where in it a value starts that its column can never take; or -1. */
export interface Sample {
  bytes: Uint8Array
  conflict: number
}

/** The schema with the columns that an event needs. What lies beyond a defect is not seen. */
export function inferColumns(sample: Sample, declared: Declaration | undefined, schema: StructType, target: Widening) {
  const isMendable = () => target.json?.keepsConflicts || target.retyping >= ON_REQUEST || hasUnion(schema)
  if (sample.conflict >= 0 && !isMendable()) return schema
  const isKey = target.part === 'key'
  const columns = schema.fields.filter(({ name }) => (isKey ? name === '_key' : !target.reserved.includes(name)))
  const inference = new Inference(sample, target, countFields(structOf([...columns])))
  const root: Member = { name: '', shape: UNSEEN }
  const { reader } = inference
  reader.attempt(() => {
    if (isKey) inference.value(root, placeOf(columns[0], declared), 1)
    else if (declared && declared.kind !== 'struct')
      inference.value(root, placeOf(columnsByKey(columns).get('value'), declared), 1)
    else if (reader.kind() === 'object') inference.object(root, columns, declared, 0)
  })
  const hasShape = root.shape !== UNSEEN || (isKey && columns.length === 0)
  return hasShape ? widenFor(root.shape, schema, target) : schema
}

/** Asks nothing of a column that exists, and makes a new one a guess. */
const UNSEEN: ScalarShape = { ...scalar('string'), isGuess: true }
/** For values of several kinds. */
const MIXED = scalar('string', JSON_TEXT)

/** What is known of a place in an event. It has no `type` if it has no column, or only a guess. */
interface Place {
  type?: ColumnType
  field?: Field
  declared?: Declaration
}

const placeOf = (field: Field | undefined, declared: Declaration | undefined, type = field?.type): Place => ({
  type: type === 'string' && field && GUESSED in field.metadata ? undefined : type,
  field,
  declared,
})

/** Holds the shape of the values that have been seen in one place. */
type Slot = { shape: Shape }

type SeenMember = { member: Member; place: Place }

interface SeenStruct extends StructShape {
  byKey: Map<string, SeenMember>
}

interface SeenItems {
  kind: 'array' | 'map'
  slot: Slot
  readonly items: Shape
}

/** Adds to shapes as it reads. They say what the event needs beyond the columns, which the shared fitter then makes. */
class Inference {
  readonly reader: JsonReader
  /** Where a value starts that is to be kept with the other keys, or to get a union's field; or -1. */
  private conflict = -1
  private newBranch = -1

  constructor(
    { bytes, conflict }: Sample,
    private readonly target: Widening,
    private fields: number,
  ) {
    this.reader = new JsonReader(bytes, 0, bytes.length)
    if (target.json?.keepsConflicts) this.conflict = conflict
    else this.newBranch = conflict
  }

  value(slot: Slot, place: Place, depth: number): void {
    const { reader } = this
    const { type } = place
    const kind = reader.kind()
    if (kind === 'null' || slot.shape === MIXED) reader.skip()
    else if (type === undefined) this.fresh(slot, depth)
    else if (this.isUnion(slot, place)) this.branch(slot, branchesOf(type), place.declared, depth)
    else if (typeof type === 'string') {
      if (kind === 'number') this.number(slot, place)
      else reader.skip()
    } else if (kind === 'object' && isStruct(type)) this.object(slot, type.fields, place.declared, depth)
    else if (kind === 'object' && type.type === 'map') this.items(slot, 'map', itemOf(place, type.valueType), depth)
    else if (kind === 'array' && type.type === 'array') this.items(slot, kind, itemOf(place, type.elementType), depth)
    else reader.skip()
  }

  object(slot: Slot, columns: readonly Field[], declared: Declaration | undefined, depth: number): void {
    const { reader } = this
    const schema = declared?.kind === 'struct' ? declared : undefined
    if (slot.shape === UNSEEN) slot.shape = seenStruct(columns, schema)
    const struct = slot.shape as SeenStruct
    const takesOthers = !(schema && this.target.json?.ignoresUnknown)
    const start = reader.at
    reader.members((key) => {
      let seen = struct.byKey.get(key)
      if (!seen && takesOthers) {
        if (isFull(struct.members.length, depth === 0, this.fields)) struct.keepsOthers = true
        else if (key.length <= LIMITS.nameLength) {
          seen = { member: { name: key, shape: UNSEEN }, place: {} }
          struct.byKey.set(key, seen)
          struct.members.push(seen.member)
          this.fields++
        }
      }
      if (seen) this.value(seen.member, seen.place, depth + 1)
      else reader.skip()
      // The innermost object around it comes here first.
      if (start < this.conflict && this.conflict < reader.at) {
        struct.keepsOthers = true
        this.conflict = -1
      }
    })
  }

  private isUnion({ shape }: Slot, { type, field }: Place): boolean {
    if (isUnionShape(shape) || isUnionStruct(type)) return true
    return this.reader.at === this.newBranch && this.target.retyping >= ON_REQUEST && mayBecomeUnion(field)
  }

  private branch(slot: Slot, columns: Field[], declared: Declaration | undefined, depth: number): void {
    const { reader } = this
    if (!isUnionShape(slot.shape)) slot.shape = { kind: 'struct', isUnion: true, members: [] }
    const { members } = slot.shape as StructShape
    const kind = reader.kind()
    const isNew = reader.at === this.newBranch
    if (isNew) this.newBranch = -1
    const alike = columns.filter(({ type }) => typeof type === 'object' && kindOfColumn(type) === kind)
    // Of several records, nothing says which one should grow.
    if (alike.length === 1) {
      const name = sourceOf(alike[0])
      if (!members.some((each) => each.name === name)) members.push({ name, shape: UNSEEN })
      this.value(members.find((each) => each.name === name) as Member, placeOf(alike[0], declared), depth + 1)
    } else if (isNew && alike.length === 0) {
      const seen: Slot = { shape: UNSEEN }
      this.fresh(seen, depth + 1)
      const name = branchName(seen.shape.kind === 'scalar' ? seen.shape.type : seen.shape.kind)
      if (!columns.some((column) => sourceOf(column) === name)) members.push({ name, shape: seen.shape })
    } else reader.skip()
  }

  private items(slot: Slot, kind: SeenItems['kind'], place: Place, depth: number): void {
    if (slot.shape === UNSEEN) slot.shape = seenItems(kind)
    const item = (slot.shape as SeenItems).slot
    this.reader[kind === 'map' ? 'members' : 'items'](() => this.value(item, place, depth + 1))
  }

  /** A value that is not null, in a place that has no type yet. */
  private fresh(slot: Slot, depth: number): void {
    const { reader } = this
    const { shape } = slot
    const kind = reader.kind()
    if (kind !== 'object' && kind !== 'array') {
      const type = kind === 'number' ? typeOfNumber(reader.literal()) : kind === 'boolean' ? kind : 'string'
      if (kind !== 'number') reader.skip()
      slot.shape = united(shape, type)
    } else if (depth > MAX_COLUMN_DEPTH || (shape !== UNSEEN && shape.kind !== (kind === 'object' ? 'struct' : kind))) {
      slot.shape = MIXED
      reader.skip()
    } else if (kind === 'array') this.items(slot, kind, {}, depth)
    else this.object(slot, [], undefined, depth)
  }

  private number(slot: Slot, { type, field, declared }: Place): void {
    const text = this.reader.literal()
    if (typeof type !== 'string' || isDropped(type) || (field && meaningOf(field))) return
    if (!isNumber(type) && !decimalOf(type)) return
    const known = slot.shape === UNSEEN ? type : (slot.shape as ScalarShape).type
    const isDeclared = declared?.kind === 'scalar' && declared.type === known
    const wider = (isDeclared ? numberValue : inferredValue)(text, known) ? undefined : widerFor(text, known)
    if (wider) slot.shape = scalar(wider)
  }
}

const isUnionShape = (shape: Shape) => shape.kind === 'struct' && !!shape.isUnion

const itemOf = ({ field, declared }: Place, type: ColumnType) => placeOf(field, itemsOf(declared), type)

function seenItems(kind: SeenItems['kind']): SeenItems {
  const slot = { shape: UNSEEN }
  return {
    kind,
    slot,
    get items() {
      return slot.shape
    },
  }
}

/** Every column is a member, so that a key which differs from one only in case is not taken for its new name. */
function seenStruct(columns: readonly Field[], declared: DeclaredStruct | undefined): SeenStruct {
  const shapes = new Map(declared?.members.map(({ name, shape }) => [name, shape]))
  const members: Member[] = []
  const byKey: SeenStruct['byKey'] = new Map()
  const keyed = columnsByKey(columns, declared?.members)
  for (const [key, column] of keyed) {
    const member = { name: sourceOf(column), number: numberOf(column), shape: UNSEEN }
    members.push(member)
    byKey.set(key, { member, place: placeOf(column, shapes.get(key)) })
  }
  for (const [name, key] of otherKeys(keyed)) byKey.set(name, byKey.get(key) as SeenMember)
  let keepsOthers = false
  return {
    kind: 'struct',
    members,
    byKey,
    // Parquet has no struct without fields, so that of an empty object starts out with this one.
    get keepsOthers() {
      return keepsOthers || (members.length === 0 && columns.length === 0)
    },
    set keepsOthers(keeps) {
      keepsOthers = keeps
    },
  }
}

function united(shape: Shape, type: ScalarShape['type']): Shape {
  if (shape === UNSEEN) return scalar(type)
  if (shape.kind !== 'scalar') return MIXED
  if (shape.type === type) return shape
  const wider = widerScalar(shape.type, type, WHEN_NEEDED)
  return wider === widerScalar(type, shape.type, WHEN_NEEDED) ? scalar(wider) : MIXED
}
