import { widthOf } from '../../engine/column.ts'
import type { Program } from '../../engine/program.ts'
import type { Leaf } from '../../engine/tree.ts'
import type { ScalarType } from '../../engine/types.ts'
import { COLUMN_SIZE, PROTOBUF_LOOP } from '../../engine/wasm/codes.ts'
import * as op from '../../engine/wasm/protobuf-codes.ts'
import { shortType } from '../../engine/widening.ts'
import type { Site } from '../causes.ts'
import { addMembers, type Gap, NO_GAP, weightOfGaps } from '../members.ts'
import { ProgramWriter } from '../program-writer.ts'
import { converter, merger } from './converters.ts'
import type { Action, FieldPlan, MessagePlan } from './plan.ts'
import { type EnumType, entryOf, wireTypeOf } from './schema.ts'
import { missingSite, siteOf, unknownSite } from './sites.ts'

/** A plan as the messages and fields of engine/wasm/protobuf.ts. */
export function compile(plan: MessagePlan, leaves: Leaf[]): Program {
  const out = new ProgramWriter()
  out.addConverter(merger(plan.type, plan.path))
  const { place, weight } = new Compiler(out, leaves).message(plan)
  return out.program(PROTOBUF_LOOP, place, weight)
}

/** `weight` is the most memory that one pass takes beyond the bytes that it reads. Items are charged as they come. */
interface Placed {
  place: number
  weight: number
}

/** The levels and the bytes of a value. */
const VALUE_WEIGHT = 20
/** Numbers up to these are looked up by index, however few there are. */
const [DENSE_FIELDS, DENSE_NAMES] = [64, 1024]

/** The last number that a table indexed by number should have, which leaves most of it filled. */
const lastDense = (numbers: number[], anyway: number) =>
  numbers.reduce((last, number) => (number > last && number <= anyway + 4 * numbers.length ? number : last), -1)

class Compiler {
  private readonly enums = new Map<EnumType, Placed>()

  constructor(
    private readonly out: ProgramWriter,
    private readonly leaves: Leaf[],
  ) {}

  message(plan: MessagePlan): Placed {
    const { type, path, fields, unknown, unfed, refusal } = plan
    // The members: the fields, the unknown ones, the oneofs, and then what no event has.
    const oneofs = new Map<string | undefined, number>([[undefined, 0]])
    for (const { field } of fields) if (!oneofs.has(field.oneof)) oneofs.set(field.oneof, fields.length + oneofs.size)
    const gaps: Gap[] = [
      ...fields.map((each) => gapOf(each, type.isEntry)),
      'node' in unknown ? { fill: 'null', node: unknown.node } : NO_GAP,
      ...Array(oneofs.size - 1).fill(NO_GAP),
      ...unfed.map((node) => ({ fill: 'null', node }) as const),
      ...(refusal ? [{ fill: 'required', site: refusal } as const] : []),
    ]
    const steps = fields.map((each, index) => this.field(each, index, oneofs.get(each.field.oneof) as number))
    const places = new Map(fields.map(({ field }, index) => [field.number, steps[index].place]))
    const other = this.step(unknown, unknownSite(path, type), op.NO_TAG, [fields.length, 0, 0, 0, 0, 0, 0])

    const numbers = [...places.keys()].sort((a, b) => a - b)
    const size = lastDense(numbers, DENSE_FIELDS) + 1
    const dense = Array.from({ length: size }, (_, number) => places.get(number) ?? other)
    const sparse = numbers
      .filter((number) => number >= size)
      .flatMap((number) => [number, places.get(number) as number])
    const maps = steps.filter((_, index) => entryOf(fields[index].field) && 'node' in fields[index].action)
    const implied = type.isEntry && fields[1].field.type.kind === 'message' && 'node' in fields[1].action
    const head = [size, sparse.length / 2, maps.length, addMembers(this.out, this.leaves, gaps), other]
    const state = [implied ? steps[1].place : 0, 0, 0, 0]
    return {
      place: this.out.add([...head, ...state, ...dense, ...sparse, ...maps.map(({ place }) => place)]),
      weight: steps.reduce((sum, { weight }) => sum + weight, weightOfGaps(gaps)),
    }
  }

  private field({ field, path, node, action }: FieldPlan, index: number, oneof: number): Placed {
    if (!('node' in action))
      return { place: this.step(action, siteOf(path, field), op.NO_TAG, [index, oneof, 0, 0, 0, 0, 0]), weight: 0 }
    const isEnum = action.kind === 'value' && field.type.kind === 'enum'
    const { place: target, weight } =
      action.kind === 'message'
        ? this.message(action.message)
        : isEnum
          ? this.names(field.type as EnumType)
          : { place: 0, weight: VALUE_WEIGHT }
    const conversion = action.kind === 'value' && action.conversion
    const callback = conversion ? this.out.addConverter(converter(field, path, conversion)) : 0
    const rep = node && field.presence === 'repeated' ? node.rep + 1 : 0
    const site = siteOf(path, field, shortType(action.node.type))
    const words = [index, oneof, rep, weight, 0, callback, target]
    return { place: this.step(action, site, field.number * 8 + wireTypeOf(field), words), weight: rep ? 0 : weight }
  }

  /** @param words those of a `Field` after its column */
  private step(action: Action, site: Site, tag: number, words: number[]): number {
    const column = 'node' in action ? action.node.from * COLUMN_SIZE : 0
    const codes = { skip: op.SKIP, fail: op.FAIL, message: tag % 8 === op.START_GROUP ? op.GROUP : op.MESSAGE }
    const [code, operands = []] = action.kind === 'value' ? [action.op, action.operands] : [codes[action.kind]]
    return this.out.addStep(action.kind === 'fail' ? action.site : site, [code, tag, column, ...words, ...operands])
  }

  private names(type: EnumType): Placed {
    const known = this.enums.get(type)
    if (known) return known
    const count = lastDense([...type.names.keys()], DENSE_NAMES) + 1
    const names = Array.from({ length: count }, (_, number) => Buffer.from(type.names.get(number) ?? String(number)))
    const place = this.out.add([count, ...names.flatMap((name) => [this.out.addBytes(name), name.length])])
    const placed = { place, weight: names.reduce((most, { length }) => Math.max(most, length), 0) + VALUE_WEIGHT }
    this.enums.set(type, placed)
    return placed
  }
}

function gapOf({ field, path, node, action }: FieldPlan, isInEntry: boolean): Gap {
  const { presence, type } = field
  if (action.kind === 'fail') {
    // Its zero is a value like any other.
    const hasValue = presence === 'implicit' || presence === 'required' || isInEntry
    if (node && hasValue) return { fill: 'required', site: action.site }
  }
  if (!node || action.kind === 'skip') return NO_GAP
  if (presence === 'required') return { fill: 'required', site: missingSite(path, field) }
  if (presence === 'explicit' || action.kind === 'fail') return { fill: 'null', node }
  if (presence === 'repeated') return { fill: 'empty', node }
  const name = type.kind === 'enum' ? (type.names.get(0) ?? '0') : ''
  return { fill: 'value', node, bytes: name ? Buffer.from(name) : new Uint8Array(widthOf(node.type as ScalarType)) }
}
