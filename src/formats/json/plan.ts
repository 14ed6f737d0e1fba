import { sumOf } from '../../core/sum.ts'
import { isDropped, JSON_TEXT } from '../../engine/dropped.ts'
import { AVRO_JSON, countFields, EMPTY_RECORD, GUESSED, isSibling, meaningOf, sourceOf } from '../../engine/meanings.ts'
import type { Program } from '../../engine/program.ts'
import { type ColumnNode, isLeftOut, type Leaf } from '../../engine/tree.ts'
import { structOf } from '../../engine/types.ts'
import { COLUMN_SIZE, JSON_LOOP } from '../../engine/wasm/codes.ts'
import * as json from '../../engine/wasm/json-codes.ts'
import { isUnionStruct, shortType } from '../../engine/widening.ts'
import { NO_DEFAULT } from '../causes.ts'
import { type Declaration, type DeclaredMember, type DeclaredScalar, itemsOf } from '../declaration.ts'
import type { Plan, PlanTarget } from '../format.ts'
import { addMembers, type Gap, NO_GAP } from '../members.ts'
import { leavesToMark, ProgramWriter } from '../program-writer.ts'
import { explainJson, type JsonSite } from './causes.ts'
import { columnsByKey, holdsOtherKeys, isFull, otherKeys } from './keys.ts'
import { readingOf, type ScalarReading } from './scalars.ts'
import { Watches } from './watch.ts'

/** A place in an event. Its column says what it takes; the schemas say how that is written, and what is required. */
interface Place {
  path: string
  written?: Declaration
  pinned?: Declaration
  /** Whether an object lies around it. */
  isInObject: boolean
  /** Whether it is a union's, which leaves what it cannot hold to the next. */
  isBranch?: boolean
}

interface Key {
  name: string
  index?: number
  node?: number
  value?: string
}

/** The most memory that a value takes beyond its bytes: a decimal and its levels. */
const LEAF_WEIGHT = 18
/** One that matches nothing yet. */
const LINK = [json.LINK_BYTES + 1, 0, ...Array(json.LINK_BYTES / 4).fill(0)]

/** A JSON program reads whatever the columns take, so a key that only inference or another schema has added lands too. */
export function planJson(written: Declaration | undefined, target: PlanTarget): Plan {
  let compiler: Compiler | undefined
  const compiled = () => (compiler ??= new Compiler(written, target))
  return {
    firstMismatch: () => compiled().mismatch,
    fills: (leaf) => compiled().filled.has(leaf),
    compile: () => compiled().program,
  }
}

/** Lays out the nodes of engine/wasm/json.ts. */
class Compiler {
  readonly program: Program
  readonly filled = new Set<number>()
  /** The first place whose column takes no value of the declared type. */
  mismatch: { path: string; detail: string } | undefined
  private readonly out = new ProgramWriter()
  private readonly sites = new Map<number, JsonSite>()
  private readonly leaves: Leaf[] = []
  private readonly fields: number
  private readonly isPinned: boolean
  private readonly watches: Watches | undefined
  private defaultBytes = 0

  constructor(
    written: Declaration | undefined,
    private readonly target: PlanTarget,
  ) {
    const { nodes, unused, part } = target
    const pinned = part === 'value' ? target.pinned?.type.declaration?.() : undefined
    this.isPinned = pinned !== undefined
    this.fields = countFields(structOf(nodes.map(({ field }) => field)))
    for (const node of [...nodes, ...unused]) this.findLeaves(node)
    this.watches = target.watches?.length ? new Watches(this.out, target.watches) : undefined
    const place = { path: part === 'key' ? '_key' : '', written, pinned, isInObject: false }
    const inner = this.root(place)
    const root = this.watches ? this.add(json.WATCH, undefined, place, [inner, ...this.watches.state]) : inner
    const weight = sumOf(nodes, ({ from, to }) => (to - from) * LEAF_WEIGHT) + this.defaultBytes
    const plain = this.out.program(JSON_LOOP, root, weight)
    const explain: Program['explain'] = (defect, step, rest) => {
      const site = this.sites.get(step)
      return (site && explainJson(defect, site, rest)) ?? plain.explain(defect, step, rest)
    }
    this.program = { code: plain.code, converters: plain.converters, weight, explain }
  }

  private findLeaves({ type, children, from, to, def, rep }: ColumnNode): void {
    if (typeof type === 'string' && from < to) this.leaves[from] = { path: [], type, def, rep }
    for (const child of children) this.findLeaves(child)
  }

  private root(place: Place): number {
    const { nodes, unused, part } = this.target
    const declared = place.pinned ?? place.written
    if (part === 'value' && (declared?.kind ?? 'struct') === 'struct')
      return this.struct(undefined, [...nodes], unused, place)
    const column = columnsByKey(nodes.map(({ field }) => field)).get('value')
    const node = part === 'key' ? nodes[0] : nodes.find(({ field }) => field === column)
    const inner = { ...place, path: place.path || 'value' }
    const gaps = [...nodes, ...unused].filter((other) => other !== node).map(nullGap)
    return this.choice(undefined, [node ? this.value(node, inner) : this.guess(inner)], [NO_GAP, ...gaps], inner)
  }

  private value(node: ColumnNode, place: Place): number {
    const { type, field } = node
    if (isDropped(type)) return this.add(json.PASS_OVER, node, place)
    if (isLeftOut(node)) return this.refusal(node, place)
    const declared = place.pinned ?? place.written
    if (isUnionStruct(node.type)) return this.union(node, place)
    if (typeof type === 'object') {
      if (declared && declared.kind !== type.type && !isAnything(declared)) this.noteMismatch(node, place)
      return type.type === 'struct' ? this.struct(node, node.children, [], place) : this.collection(node, place)
    }
    this.filled.add(node.from)
    const meaning = meaningOf(field)
    if (meaning === JSON_TEXT || meaning === AVRO_JSON) return this.add(json.VERBATIM, node, place)
    if (meaning === EMPTY_RECORD) return this.struct(node, [], [], place)
    if (GUESSED in field.metadata) return this.add(this.isPinned ? json.SCALAR : json.GUESS, node, place)
    if (type !== 'boolean') return this.scalar(node, place)
    if (declared && !isAnything(declared) && scalarOf(declared)?.type !== type) this.noteMismatch(node, place)
    return this.add(json.BOOLEAN, node, place)
  }

  private scalar(node: ColumnNode, place: Place): number {
    const [written, pinned] = [scalarOf(place.written), scalarOf(place.pinned)]
    // The pinned schema says what is meant, unless the writer's says how it is written.
    const declared = written?.time || written?.scale !== undefined ? written : (pinned ?? written)
    const reading = readingOf(node, declared, !this.isPinned && !place.isBranch)
    if (place.written && !isAnything(place.written) && !takes(reading, written)) this.noteMismatch(node, place)
    const { fromNumber, fromString, scale = 0, most = 0n } = reading
    const symbols = reading.strings === json.AS_TEXT ? this.symbols(pinned) : 0
    const converters = [fromNumber, fromString].map((converter) => (converter ? this.out.addConverter(converter) : 0))
    const strings = symbols ? json.AS_SYMBOL : reading.strings
    return this.add(json.SCALAR, node, place, [...converters, scale, most, symbols], {
      strings,
      numbers: reading.numbers,
    })
  }

  private symbols({ symbols, otherSymbol }: Partial<DeclaredScalar> = {}): number {
    if (!symbols) return 0
    const keys = symbols.map((name) => ({ name, value: name === otherSymbol ? name : undefined }))
    for (const symbol of symbols) this.defaultBytes = Math.max(this.defaultBytes, Buffer.byteLength(symbol))
    return this.keys(keys)
  }

  private collection(node: ColumnNode, place: Place): number {
    const [first, second] = node.children
    if (second && first.type !== 'string') return this.refusal(node, place)
    const before = this.defaultBytes
    const item = this.value(second ?? first, {
      ...place,
      path: place.path + (second ? '{}' : '[]'),
      written: itemsOf(place.written),
      pinned: itemsOf(place.pinned),
    })
    const weight = (node.to - node.from) * LEAF_WEIGHT + this.defaultBytes - before
    const words = [item, node.rep + 1, weight, node.def, node.to * COLUMN_SIZE]
    return this.add(second ? json.MAP : json.ARRAY, node, place, words)
  }

  private union(node: ColumnNode, place: Place): number {
    const branches = scalarOf(place.pinned)?.branches
    const taken = node.children.filter(
      ({ field }) => !isSibling(field) && (!branches || branches.has(sourceOf(field))) && !isDropped(field.type),
    )
    const sort = scalarOf(place.written)?.type ?? place.written?.kind
    const options = taken.map((child) => {
      const written =
        sort === (typeof child.type === 'string' ? child.type : child.type.type) ? place.written : undefined
      return this.value(child, { ...place, isBranch: true, written, pinned: branches?.get(sourceOf(child.field)) })
    })
    const gaps = [...taken, ...node.children.filter((child) => !taken.includes(child))].map(nullGap)
    return this.choice(node, options, gaps, place)
  }

  /** The first gaps are those of the options. */
  private choice(node: ColumnNode | undefined, options: number[], gaps: Gap[], place: Place): number {
    const words = [addMembers(this.out, this.leaves, gaps), options.length, ...options]
    return this.add(json.CHOICE, node, place, words)
  }

  /** @param node undefined for the row */
  private struct(node: ColumnNode | undefined, children: ColumnNode[], unused: ColumnNode[], place: Place): number {
    const [written, pinned] = [place.written, place.pinned].map((each) => (each?.kind === 'struct' ? each : undefined))
    const declared = new Map((pinned ?? written)?.members.map((member) => [member.name, member]))
    const writtenShapes = new Map(written?.members.map(({ name, shape }) => [name, shape]))
    const { json: options, pinned: pin } = this.target
    const ignores = this.isPinned ? pin?.ignoreUnknownFields : written && options?.ignoresUnknown
    const nodes = new Map(children.map((child) => [child.field, child]))
    const byKey = columnsByKey([...nodes.keys()], [...declared.values()])
    const others = this.isPinned ? undefined : children.find(({ field }) => holdsOtherKeys(field))
    const unfilled = new Set([...children, ...unused].filter((child) => child !== others))
    const gaps = [others ? nullGap(others) : NO_GAP]
    const keys = new Map<string, Key>()
    const aliases: Key[] = []
    for (const [name, column] of byKey) {
      const member = declared.get(name)
      if (!member && (pinned || ignores)) continue
      const child = nodes.get(column) as ColumnNode
      const path = place.path ? `${place.path}.${name}` : name
      const inner = { path, written: writtenShapes.get(name), pinned: pinned && member?.shape, isInObject: true }
      const { gap, value } = this.absence(child, pinned && member, path)
      const key = { name, index: gaps.push(gap) - 1, node: this.member(child, inner), value }
      keys.set(name, key)
      this.target.onFeed?.(column, [name, ...(member?.aliases ?? [])])
      if (pinned) for (const name of member?.aliases ?? []) aliases.push({ ...key, name, value: undefined })
      unfilled.delete(child)
    }
    if (!pinned && !ignores)
      for (const [name, key] of otherKeys(byKey)) aliases.push({ ...(keys.get(key) as Key), name })
    for (const alias of aliases) if (!keys.has(alias.name)) keys.set(alias.name, alias)
    const keeps = others && isFull(byKey.size, !node, this.fields)
    const words = [
      addMembers(this.out, this.leaves, [...gaps, ...Array.from(unfilled, nullGap)]),
      this.keys([...keys.values()]),
      this.out.add([...LINK, ...LINK]),
      ignores ? json.IGNORE_OTHERS : keeps ? json.KEEP_OTHERS : json.REFUSE_OTHERS,
      others ? others.from * COLUMN_SIZE : 0,
      Number(!!others && !!options?.keepsConflicts),
    ]
    return this.add(typeof node?.type === 'string' ? json.PRESENT : json.OBJECT, node, place, words)
  }

  private member(node: ColumnNode, place: Place): number {
    const inner = this.value(node, place)
    const notices = this.watches?.noticesOf(node.field, place.written !== undefined)
    return notices ? this.add(json.NOTICE, node, place, [inner, ...notices]) : inner
  }

  /** What an object that lacks a key gives. Only a pinned schema has defaults, and requires anything. */
  private absence(node: ColumnNode, pinned: DeclaredMember | undefined, path: string): { gap: Gap; value?: string } {
    const value = pinned?.default
    if (value !== undefined && value !== 'null') {
      this.defaultBytes += Buffer.byteLength(value)
      return { gap: NO_GAP, value }
    }
    if (!pinned?.shape.isNeverNull) return { gap: nullGap(node) }
    return { gap: { fill: 'required', site: { path, what: 'the JSON', detail: NO_DEFAULT, kind: 'missing-field' } } }
  }

  private keys(all: Key[]): number {
    const { out } = this
    const withValues = all.filter(({ value }) => value !== undefined)
    const keys = [...withValues, ...all.filter(({ value }) => value === undefined)]
    let text = out.addBytes(Buffer.from(keys.map(({ name, value = '' }) => name + value).join('')))
    const first = out.add([])
    for (const { name, index = 0, node = 0, value = '' } of keys) {
      const [nameLength, valueLength] = [Buffer.byteLength(name), Buffer.byteLength(value)]
      out.add(LINK)
      out.add([text, nameLength, index, node, text + nameLength, valueLength])
      text += nameLength + valueLength
    }
    const slots = 4 << (32 - Math.clz32(all.length))
    return out.add([first, all.length, withValues.length, out.add(Array(slots).fill(0)), slots - 1, 0])
  }

  /** For a key that has no column yet. */
  private guess(place: Place): number {
    return this.add(json.GUESS, undefined, place)
  }

  /** Takes only null. */
  private refusal(node: ColumnNode, place: Place): number {
    if (place.written) this.noteMismatch(node, place)
    return this.add(json.SCALAR, node, place)
  }

  private noteMismatch(node: ColumnNode, { path, written }: Place): void {
    const what = written?.kind === 'scalar' ? (written.meaning ?? written.type) : written?.kind
    if (what) this.mismatch ??= { path, detail: `${what} does not fit ${targetOf(node)}` }
  }

  private add(
    op: number,
    node: ColumnNode | undefined,
    place: Place,
    more: (number | bigint)[] = [],
    how: ScalarReading = {},
  ) {
    const { path, pinned, isInObject } = place
    const isRow = !node && op === json.OBJECT
    const [from, to] = node ? leavesToMark(this.leaves, node.from, node.to, node.def - 1) : [0, 0]
    const ownDef = node ? node.def - 1 : op === json.CHOICE ? json.NULL_BY_OPTION : 0
    const nullDef = isRow || pinned?.isNeverNull ? json.NEVER_NULL : ownDef
    const head = [op, (node?.from ?? 0) * COLUMN_SIZE, how.strings ?? json.REFUSED, how.numbers ?? json.REFUSED]
    const target = node
      ? targetOf(node, pinned)
      : isRow
        ? 'a row, which takes an object'
        : 'a table that has no column for it'
    const words = [...head, nullDef, from * COLUMN_SIZE, to * COLUMN_SIZE, ...more]
    const step = this.out.addStep({ path, what: 'the JSON', detail: target }, words)
    const strings = node && stringsOf(node, place.written)
    this.sites.set(step, { path, target, strings, isKeepable: isInObject && !this.isPinned, isPinned: this.isPinned })
    return step
  }
}

const nullGap = (node: ColumnNode): Gap => ({ fill: 'null', node })
const scalarOf = (declared?: Declaration) => (declared?.kind === 'scalar' ? declared : undefined)
const isAnything = (declared: Declaration) => scalarOf(declared)?.meaning === JSON_TEXT

/** Whether a column takes the declared type as JSON mostly writes it. */
function takes({ strings, numbers }: ScalarReading, declared: DeclaredScalar | undefined): boolean {
  if (!declared || declared.type === 'boolean') return false
  if (declared.time) return numbers !== undefined
  return /^(string|binary|date|timestamp)/.test(declared.type) ? strings !== undefined : numbers !== undefined
}

function targetOf({ type, field }: ColumnNode, pinned?: Declaration): string {
  const name = typeof type === 'string' ? shortType(type, field) : type.type
  const column = `the table's ${name} column${typeof type === 'string' && GUESSED in field.metadata ? ', whose type is a guess' : ''}`
  return pinned?.isNeverNull ? `${column}, which the dataset's schema requires` : column
}

const STRINGS: Record<string, string | undefined> = {
  date: 'an ISO 8601 date',
  timestamp: 'an ISO 8601 time with an offset',
  timestamp_ntz: 'an ISO 8601 time without an offset',
  binary: 'base64 of the right length',
}

const stringsOf = ({ type }: ColumnNode, written?: Declaration) =>
  STRINGS[String(type)] ?? (scalarOf(written)?.scale === undefined ? 'such a number' : 'the base64 of such a number')
