import { NonRecoverableEventError } from '../../core/errors.ts'
import { isAdded } from '../../engine/added-columns.ts'
import { widthOf } from '../../engine/column.ts'
import { ColumnRules, type Condition, type Copy, type FieldAction, type Treatment } from '../../engine/column-rules.ts'
import { isDropped, OPAQUE, OTHER_KEYS } from '../../engine/dropped.ts'
import { BRANCH, GUESSED, isNanos, isSibling, meaningOf, NANOS_OF, sourceOf } from '../../engine/meanings.ts'
import { exactValue } from '../../engine/numbers.ts'
import { type ColumnNode, type ColumnTree, isLeftOut } from '../../engine/tree.ts'
import { describeType, type Field, type ScalarType } from '../../engine/types.ts'
import { isNumber, isUnionStruct } from '../../engine/widening.ts'
import type { EventPart, EventType } from '../format.ts'
import { type FieldRules, hides, type Rule, type Scope, strongest } from './field-rules.ts'
import { jsonRewriter } from './json-text.ts'
import { holdsJson, isStub, namesOf, type Remembered, scopeOf } from './placeholders.ts'

/** Why the rules cannot be kept with some columns. */
interface Problem {
  rule: Rule
  part: EventPart
  message: string
}

export interface Located {
  /** The columns down to here, but for a union's branches. */
  nodes: ColumnNode[]
  part: EventPart
}

/** As a rule would have it. */
export const eventPath = ({ nodes }: Located) => nodes.map(({ field }) => sourceOf(field)).join('.')

type Called = Map<Field, readonly string[]>

interface Place extends Located {
  /** The names of all the columns down to here. */
  names: string[]
  scope: Scope
  /** The nearest rule that hashes. */
  hashedBy: Rule | undefined
}

/** What a dataset's rules mean for the columns of one schema, which has its placeholders. No format has a part in this. */
export class Ruling {
  /** The parts for which the engine refuses each row, once it has been read. */
  readonly refused: EventPart[]
  /** The placeholders that a rule names. */
  readonly remembered: Remembered[] = []
  /** By their names, the columns of fields that land in the clear, though no rule names them. */
  readonly unnamed = new Map<string, Located>()
  /** The columns at which each rule's paths end. */
  readonly columns = new Map<Rule, Located[]>()
  readonly problems: Problem[] = []
  /** The leaves that land as they are. */
  private readonly clear = new Map<number, Located>()
  private readonly matched = new Set<Rule>()
  private readonly treatments: Treatment[] = []
  private readonly conditions: Condition[] = []
  private readonly jsonLeaves: { node: ColumnNode; scope: Scope }[] = []
  /** By column of other keys, the siblings that a rule leads into. A value that does not fit one has no shape that the rule knows. */
  private readonly unreachable = new Map<ColumnNode, string[]>()

  constructor(
    readonly rules: FieldRules,
    private readonly tree: ColumnTree,
    private readonly called?: Called,
  ) {
    const { added, root } = rules
    for (const node of tree.fields) {
      const { name } = node.field
      const part = name === added.key ? 'key' : 'value'
      if (name === added.headers) this.headers(node, root.enter([name]))
      else if (part === 'key' || !isAdded(added, name))
        this.member(node, { names: [], nodes: [], part, scope: root, hashedBy: undefined }, tree.fields)
    }
    this.treatJson()
    this.refused = (['value', 'key'] as const).filter((part) => this.problemOf(part, true))
  }

  columnRules(copies: Copy[]): ColumnRules {
    return new ColumnRules(this.treatments, this.conditions, this.refused, copies, this.rules.hashKey)
  }

  /** A column's leaves of text or bytes that are hashed, or else those that land as they are. */
  textLeaves({ nodes }: Located, action: 'hash' | 'keep'): number[] {
    const { from, to } = nodes.at(-1) as ColumnNode
    if (action === 'hash')
      return this.treatments.flatMap(({ kind, leaf }) => (kind === 'hash' && leaf >= from && leaf < to ? leaf : []))
    const leaves = Array.from({ length: to - from }, (_, index) => from + index)
    return leaves.filter((leaf) => this.clear.has(leaf) && widthOf(this.tree.leaves[leaf].type) === 0)
  }

  /**
   * Why no event's part may land in these columns.
   * @param isInferred whether the columns follow the values, so that a value to skip may have yet to come
   */
  problemOf(part: EventPart, isInferred = false): Problem | undefined {
    const counts = ({ action, equals }: Rule) => action !== undefined || equals === null || !isInferred
    const unfit = this.problems.find((problem) => problem.part === part && counts(problem.rule))
    const rule = this.rules.all.find(
      (rule) => counts(rule) && !rule.isOptional && !this.matched.has(rule) && this.rules.partOf(rule) === part,
    )
    const message = `${rule?.key}: no field has the path ${rule?.path}; correct it, or end it in "?" if events may lack it`
    return unfit ?? (rule && { rule, part, message })
  }

  /** The same as the cause of an event of this type. An inferred one speaks only of itself, so the config may be right. */
  causeFor({ isInferred }: EventType, part: EventPart): NonRecoverableEventError | undefined {
    const problem = this.problemOf(part, isInferred)
    const kind = isInferred ? 'missing-ruled-field' : 'unfit-rule'
    return (
      problem && new NonRecoverableEventError('SCHEMA_MISMATCH', problem.message, { kind, path: problem.rule.path })
    )
  }

  /**
   * Why a writer must not land: by what it calls its fields, a rule hides one whose column is clear.
   * @param called by column, the names of the field that feeds it
   */
  misnamed(called: Called): NonRecoverableEventError | undefined {
    const isNews = ([field, names]: [Field, readonly string[]]) => names.some((name) => !namesOf(field).includes(name))
    if (![...called].some(isNews)) return undefined
    const { clear } = new Ruling(this.rules, this.tree, called)
    const found = [...this.clear].find(([leaf]) => !clear.has(leaf))
    const message = "the event's schema calls this column's field by a name that has a rule"
    return (
      found &&
      new NonRecoverableEventError('SCHEMA_MISMATCH', message, { kind: 'ruled-name', path: eventPath(found[1]) })
    )
  }

  private member(node: ColumnNode, outer: Place, siblings: ColumnNode[]): void {
    const { field } = node
    if (isStub(field)) return
    const times = isNanos(field) && siblings.find((each) => each.field.name === field.metadata[NANOS_OF])
    if (times) {
      this.value(node, {
        ...outer,
        names: [...outer.names, times.field.name],
        scope: scopeOf(times.field, outer.scope),
      })
      return
    }
    if (meaningOf(field) === OTHER_KEYS) {
      const entered = siblings.filter((each) => each !== node && scopeOf(each.field, outer.scope).hidesInside(true))
      this.unreachable.set(
        node,
        entered.flatMap((each) => namesOf(each.field)),
      )
    }
    const scope = scopeOf(field, outer.scope, this.called?.get(field))
    const hits = scope === outer.scope ? [] : scope.hits.map(({ rule }) => rule)
    const hashedBy = hits.find(({ action }) => action === 'hash') ?? outer.hashedBy
    const nodes = BRANCH in field.metadata ? outer.nodes : [...outer.nodes, node]
    const place = { ...outer, names: [...outer.names, field.name], nodes, scope, hashedBy }
    for (const rule of hits) {
      this.matched.add(rule)
      this.columns.set(rule, [...(this.columns.get(rule) ?? []), place])
      if (!rule.action) this.condition(rule, node, place)
    }
    if (!isDropped(node.type)) this.value(node, place)
    else {
      this.takeLeads(scope)
      if (hits.length > 0) this.remembered.push({ within: outer.names, field })
    }
  }

  private value(node: ColumnNode, place: Place): void {
    const { type, children } = node
    if (isLeftOut(node)) return
    if (typeof type === 'string') this.leaf(node, place)
    else if (type.type === 'struct') for (const child of children) this.member(child, place, children)
    else if (type.type === 'array') this.value(children[0], place)
    else this.map(node, place)
  }

  private leaf(node: ColumnNode, place: Place): void {
    const { field, from: leaf, rep } = node
    const { scope } = place
    const at = { leaf, isRepeated: rep > 0 }
    const hasFields = meaningOf(field) === OPAQUE && this.rules.hidesAny && !(scope.isNamed && scope.action === 'keep')
    const isOpaque = hasFields || (!holdsJson(field) && scope.action === 'keep' && scope.hidesInside(false))
    if (holdsJson(field)) {
      // Else any mistyped path would match.
      if (meaningOf(field) !== OTHER_KEYS) this.takeLeads(scope)
      this.jsonLeaves.push({ node, scope })
    } else if (isOpaque) this.treatments.push({ ...at, kind: 'blank', isOpaque })
    else if (scope.action === 'hash' && this.canHash(node, place)) this.treatments.push({ ...at, kind: 'hash' })
    else if (scope.action !== 'keep') this.treatments.push({ ...at, kind: 'blank', isOpaque })
    // Sluice's own columns are no field's new name.
    if (scope.action !== 'keep' || isOpaque || isSibling(field)) return
    this.clear.set(leaf, place)
    // A branch or a type is new when a column is retyped, but its field is not.
    if (!scope.isNamed)
      this.unnamed.set(place.names.slice(0, BRANCH in field.metadata ? -1 : undefined).join('.'), place)
  }

  private canHash({ type, field }: ColumnNode, { names, part, hashedBy }: Place): boolean {
    if (widthOf(type as ScalarType) === 0 && !holdsJson(field)) return true
    const rule = hashedBy as Rule
    const message = `${rule.key}: only text and bytes can be hashed, and ${names.join('.')} is ${meaningOf(field) ?? type}; drop it or keep it`
    this.problems.push({ rule, part, message })
    return false
  }

  /** In a map of single values, a path goes on with a key. In any other, it goes on inside each value. */
  private map(node: ColumnNode, place: Place): void {
    const [keys, values] = node.children
    const { scope } = place
    const leads =
      keys.type === 'string' && typeof values.type === 'string' ? scope.leads.filter(({ rule }) => rule.action) : []
    if (leads.length === 0) {
      this.value(values, place)
      return
    }
    const isJson = holdsJson(values.field)
    const checked = (action: FieldAction, hashedBy?: Rule) =>
      action === 'hash' && !this.canHash(values, { ...place, hashedBy }) ? 'drop' : action
    const actions = new Map<string, FieldAction>()
    for (const { rule, rest } of leads) {
      this.matched.add(rule)
      actions.set(rest, checked(scope.enter([rest]).action, rule))
    }
    if (isJson && scope.action !== 'drop') this.jsonLeaves.push({ node: values, scope })
    const otherwise = isJson && scope.action === 'hash' ? 'keep' : checked(scope.action, place.hashedBy)
    this.entries(keys, node.def, actions, otherwise)
  }

  private headers(node: ColumnNode, scope: Scope): void {
    const actions = new Map(scope.leads.map(({ rest }) => [rest, scope.enter([rest]).action]))
    if (actions.size > 0 || scope.action !== 'keep') this.entries(node, node.def, actions, scope.action)
  }

  private entries({ from }: ColumnNode, emptyDef: number, actions: Map<string, FieldAction>, otherwise: FieldAction) {
    this.treatments.push({ leaf: from, isRepeated: true, kind: 'entries', emptyDef, actions, otherwise })
  }

  /** No schema tells what is inside JSON text, or inside what is dropped whole, so any path into it may match. */
  private takeLeads({ leads }: Scope): void {
    for (const { rule, isImplied } of leads) if (rule.action && !isImplied) this.matched.add(rule)
  }

  private treatJson(): void {
    const { rules } = this
    if (!rules.hidesAny) return
    const byName = new Map<string, FieldAction>()
    for (const rule of rules.all.filter((rule) => hides(rule) && rules.partOf(rule) !== 'headers')) {
      const columns = this.columns.get(rule) ?? []
      for (const name of [
        rule.path.split('.').at(-1) as string,
        ...columns.flatMap(({ nodes }) => namesOf(nodes[nodes.length - 1].field)),
      ])
        byName.set(
          name.toLowerCase(),
          strongest([rule.action as FieldAction, byName.get(name.toLowerCase()) ?? 'keep']),
        )
    }
    for (const { node, scope } of this.jsonLeaves) {
      const rewrite = jsonRewriter(rules, scope, byName, new Set(this.unreachable.get(node)))
      const { hashesAny: mayHash } = rules
      this.treatments.push({ leaf: node.from, isRepeated: node.rep > 0, kind: 'rewrite', rewrite, mayHash })
    }
  }

  private condition(rule: Rule, node: ColumnNode, { part }: Place): void {
    const { equals = null } = rule
    const fail = (why: string) => void this.problems.push({ rule, part, message: `${rule.key}: ${rule.path} ${why}` })
    if (node.rep > 0 || isLeftOut(node)) fail('is inside an array or a map, and so has no one value')
    else if (equals === null) this.conditions.push({ leaf: node.from, def: node.def })
    else {
      const branches = isUnionStruct(node.type) ? node.children : [node]
      const found = branches.flatMap((each) => {
        const bytes = bytesFor(each, equals)
        return bytes ? { leaf: each.from, equals: bytes } : []
      })
      this.conditions.push(...found)
      if (found.length === 0 && !(GUESSED in node.field.metadata))
        fail(`is ${describeType(node.type)}, which never equals this ${typeof equals}`)
    }
  }
}

/** A value as a column holds it, if that can. A long may be written as text, which keeps all its digits. */
function bytesFor({ type, field }: ColumnNode, value: string | number | boolean): Uint8Array | undefined {
  if (typeof type !== 'string' || isDropped(type)) return undefined
  if (holdsJson(field)) return Buffer.from(JSON.stringify(value))
  if (typeof value === 'boolean') return type === 'boolean' ? Uint8Array.of(Number(value)) : undefined
  if (!isNumber(type)) return typeof value === 'string' && widthOf(type) === 0 ? Buffer.from(value) : undefined
  if (typeof value === 'string' && !/^-?\d+$/.test(value)) return undefined
  const number = typeof value === 'string' ? BigInt(value) : type === 'float' ? Math.fround(value) : value
  return exactValue(type, number)?.slice(0, widthOf(type))
}
