import { isDropped, JSON_TEXT, OPAQUE } from '../../engine/dropped.ts'
import { pairColumns } from '../../engine/field-names.ts'
import { PartCounter } from '../../engine/limits.ts'
import { DECIMAL_TEXT, meaningOf, sourceOf } from '../../engine/meanings.ts'
import { integerBitsOf } from '../../engine/numbers.ts'
import { type ColumnNode, isLeftOut } from '../../engine/tree.ts'
import { type ColumnType, decimalOf, innerType, isStruct, type ScalarType, structOf } from '../../engine/types.ts'
import * as op from '../../engine/wasm/protobuf-codes.ts'
import { isNumber, KEEP_TYPES, shortType } from '../../engine/widening.ts'
import { NOT_IN_PINNED_SCHEMA, type Site } from '../causes.ts'
import type { PlanTarget } from '../format.ts'
import { nodesFor } from '../shape.ts'
import * as convert from './converters.ts'
import { entryOf, INTEGERS, type IntegerKind, type MessageType, type ProtoField, pathTo } from './schema.ts'
import { Shapes, UNKNOWN_MEMBER } from './shapes.ts'
import { noPlaceForUnknown, siteOf, unknownSite } from './sites.ts'

/** One of the engine's operations, and the conversion for the values that it does not take itself. */
interface Operation {
  op: number
  conversion?: convert.Conversion
  operands?: (number | bigint)[]
}

/** What to do with the value of a field. */
export type Action =
  | { kind: 'skip' }
  /** Fails the event, but only if it has the field. */
  | { kind: 'fail'; site: Site }
  | { kind: 'message'; node: ColumnNode; message: MessagePlan }
  | ({ kind: 'value'; node: ColumnNode } & Operation)

export interface FieldPlan {
  field: ProtoField
  path: string
  /** Of a repeated field, that of the array or map. Undefined if it has no column. */
  node: ColumnNode | undefined
  action: Action
}

export interface MessagePlan {
  type: MessageType
  path: string
  fields: FieldPlan[]
  /** For the fields that the schema lacks. */
  unknown: Action
  /** The columns that none of these feeds. */
  unfed: ColumnNode[]
  /** Why no event can land, whatever its fields. */
  refusal?: Site
}

const SKIP = { kind: 'skip' } as const

export function planRow(type: MessageType, { part, nodes, unused, pinned, onFeed }: PlanTarget): MessagePlan {
  const planner = new Planner(part === 'value' && pinned?.ignoreUnknownFields === true, onFeed)
  if (part === 'key') {
    const [key] = nodes
    if (isDropped(key.type)) return planner.nothing(type, '_key')
    if (isStruct(key.type) && !isLeftOut(key)) return planner.struct(type, key.children, '_key', undefined)
    return planner.nothing(type, '_key', `message ${type.name} does not fit the table's ${shortType(key.type)} column`)
  }
  const target = { part, isPinned: true, retyping: KEEP_TYPES, reserved: [] } as const
  const plan = planner.struct(type, nodes, '', pinned?.type.widen(structOf([]), target))
  return { ...plan, unfed: [...plan.unfed, ...unused] }
}

/** Pairs a message's fields with a table's columns. `pinned` is always what the dataset's schema has at that place. */
class Planner {
  private readonly shapes = new Shapes()
  private readonly parts = new PartCounter()

  constructor(
    private readonly ignoresUnknown: boolean,
    private readonly onFeed: PlanTarget['onFeed'],
  ) {}

  struct(type: MessageType, nodes: ColumnNode[], path: string, pinned: ColumnType | undefined): MessagePlan {
    this.parts.add(type.fields.length)
    const pinnedTypes = pinned && pinnedTypesOf(nodes, pinned)
    const open = pinnedTypes ? nodes.filter(({ field }) => pinnedTypes.has(field)) : nodes
    const members = this.shapes.struct(type).members.filter((member) => member !== UNKNOWN_MEMBER)
    const paired = nodesFor([...members, UNKNOWN_MEMBER], open)
    const lacking = (site: Site): Action => (this.ignoresUnknown ? SKIP : { kind: 'fail', site })
    const fields = type.fields.map((field, index): FieldPlan => {
      const [node, place] = [paired[index], pathTo(path, type, field)]
      if (node) this.onFeed?.(node.field, [field.name])
      if (node) return this.field(field, node, place, pinnedTypes?.get(node.field))
      const site: Site = pinned
        ? { ...siteOf(place, field, NOT_IN_PINNED_SCHEMA), kind: 'unknown-field' }
        : siteOf(place, field, 'the table has no column for this field')
      return { field, path: place, node, action: lacking(site) }
    })
    const kept = paired[members.length]
    const why = `the event has a field that ${type.name} lacks, and the table has no column for such fields`
    let unknown = lacking({ ...unknownSite(path, type, why), kind: 'unknown-number' })
    if (isDropped(kept?.type)) unknown = SKIP
    else if (kept?.type === 'binary') unknown = { kind: 'value', node: kept, op: op.KEEP }
    const fed = new Set([...fields.map(({ node }) => node), 'node' in unknown && unknown.node])
    return { type, path, fields, unknown, unfed: nodes.filter((node) => !fed.has(node)) }
  }

  /** Fills no column. With a reason, no event can land. */
  nothing(type: MessageType, path: string, why?: string): MessagePlan {
    return {
      type,
      path,
      fields: [],
      unknown: SKIP,
      unfed: [],
      refusal: why === undefined ? undefined : unknownSite(path, type, why),
    }
  }

  private field(field: ProtoField, node: ColumnNode, path: string, pinned?: ColumnType): FieldPlan {
    const plan = (action: Action) => ({ field, path, node, action })
    if (isDropped(node.type)) return plan(SKIP)
    if (field.presence !== 'repeated') return plan(this.value(field, node, path, pinned))
    const entry = entryOf(field)
    const fits = typeof node.type === 'object' && node.type.type === (entry ? 'map' : 'array') && !isLeftOut(node)
    if (!fits) return plan(misfit(field, node, path, !entry))
    const items = itemsOf(pinned)
    if (!entry) return plan(this.value(field, node.children[0], path, items))
    const [key, value] = node.children
    // What a map's field says of its meaning is about the values.
    const plainKey = { ...key, field: { ...key.field, metadata: {} } }
    return plan({ kind: 'message', node: key, message: this.fixed(entry, [plainKey, value], path, items) })
  }

  /** For a map's entry or a wrapper, whose fields have these nodes, and no struct of their own. */
  private fixed(type: MessageType, nodes: ColumnNode[], path: string, pinned?: ColumnType): MessagePlan {
    const fields = type.fields.map((field, index) => this.field(field, nodes[index], pathTo(path, type, field), pinned))
    return {
      type,
      path,
      fields,
      unknown: { kind: 'fail', site: unknownSite(path, type, noPlaceForUnknown(type)) },
      unfed: [],
    }
  }

  private value(field: ProtoField, node: ColumnNode, path: string, pinned?: ColumnType): Action {
    const { type } = field
    if (isLeftOut(node)) return misfit(field, node, path)
    const isJson = meaningOf(node.field) === JSON_TEXT
    if (type.kind === 'message' && isStruct(node.type))
      return { kind: 'message', node, message: this.struct(type, node.children, path, pinned) }
    if (type.kind === 'message' && type.wellKnown === 'wrapper' && typeof node.type === 'string' && !isJson)
      return { kind: 'message', node, message: this.fixed(type, [node], path) }
    const operation = typeof node.type === 'string' && operationFor(field, node.type, meaningOf(node.field))
    return operation ? { kind: 'value', node, ...operation } : misfit(field, node, path)
  }
}

function pinnedTypesOf(nodes: ColumnNode[], pinned: ColumnType) {
  const fields = isStruct(pinned) ? pinned.fields : []
  const columns = pairColumns(
    fields.map(sourceOf),
    nodes.map(({ field }) => field),
  )
  return new Map(fields.map((field) => [columns.get(sourceOf(field)), field.type]))
}

function itemsOf(type: ColumnType | undefined): ColumnType | undefined {
  if (typeof type !== 'object' || type.type === 'struct') return type
  return innerType(type)
}

function misfit(field: ProtoField, node: ColumnNode, path: string, isList = false): Action {
  const site = siteOf(path, field)
  const what = isList ? `repeated ${site.what}` : site.what
  return {
    kind: 'fail',
    site: { ...site, detail: `${what} does not fit the table's ${shortType(node.type, node.field)} column` },
  }
}

const when = (fits: unknown, operation: Operation) => (fits ? operation : undefined)

/** Undefined if no value of the field belongs in the column. */
function operationFor({ type }: ProtoField, column: ScalarType, meaning: unknown): Operation | undefined {
  if (type.kind === 'message') return messageOperation(type, column, meaning)
  if (meaning !== undefined && meaning !== OPAQUE) return undefined
  const isSized = column === 'string' || column === 'binary'
  switch (type.kind) {
    case 'string':
      return when(isSized, { op: op.TEXT })
    case 'bytes':
      return when(isSized, column === 'binary' ? { op: op.BYTES } : { op: op.CONVERT, conversion: convert.asBytes })
    case 'enum':
      return when(isSized, { op: op.ENUM, conversion: convert.asName(type) })
    case 'bool':
      return when(column === 'boolean', { op: op.BOOLEAN, conversion: convert.asBoolean })
    case 'float':
    case 'double': {
      const same = type.kind === 'float' ? op.BITS_32 : op.BITS_64
      const code = type.kind === column ? same : column === 'double' ? op.FLOAT_AS_DOUBLE : op.CONVERT
      return when(isNumber(column), { op: code, conversion: convert.asNumber(column) })
    }
    default:
      return isNumber(column) || decimalOf(column) ? integerOperation(type.kind, column) : undefined
  }
}

function messageOperation({ wellKnown }: MessageType, column: ScalarType, meaning: unknown): Operation | undefined {
  if (meaning === JSON_TEXT) return when(column === 'string', { op: op.CONVERT, conversion: convert.asJson })
  if (wellKnown === 'timestamp' || wellKnown === 'date')
    return when(column === wellKnown, { op: column === 'date' ? op.DATE : op.TIMESTAMP, conversion: convert.asMisfit })
  const decimal = decimalOf(column)
  const limit = 10n ** BigInt(decimal?.precision ?? 0)
  const operands = [decimal?.scale ?? 0, limit, limit >> 64n]
  const fits = wellKnown === 'decimal' && (decimal || meaning === DECIMAL_TEXT)
  return when(fits, { op: op.DECIMAL, conversion: convert.asDecimal(column), operands })
}

function integerOperation(kind: IntegerKind, column: ScalarType): Operation {
  const { wireType, isZigzag, least, most } = INTEGERS[kind]
  const conversion = convert.asNumber(column)
  const decimal = decimalOf(column)
  if (decimal) {
    const isWide = decimal.scale === 0 && decimal.precision >= 20 && (kind === 'uint64' || kind === 'fixed64')
    return { op: isWide ? op.WIDE_INTEGER : op.CONVERT, conversion }
  }
  const bits = integerBitsOf(column)
  if (bits === 0) return { op: op.CONVERT, conversion }
  const stored = 2n ** BigInt(bits - 1)
  const [from, to] = [least > -stored ? least : -stored, most < stored ? most : stored - 1n]
  const code = isZigzag ? op.ZIGZAG : wireType === op.VARINT ? op.INTEGER : op.FIXED_INTEGER
  return { op: code, conversion, operands: [from, to - from] }
}

export function firstMismatch({ fields, refusal }: MessagePlan): Site | undefined {
  for (const { action } of fields) {
    const site = action.kind === 'fail' ? action.site : action.kind === 'message' && firstMismatch(action.message)
    if (site) return site
  }
  return refusal
}

export const fills = ({ fields }: MessagePlan, leaf: number): boolean =>
  fields.some(({ action }) =>
    action.kind === 'message' ? fills(action.message, leaf) : action.kind === 'value' && action.node.from === leaf,
  )
