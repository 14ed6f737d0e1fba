import { createHmac } from 'node:crypto'
import { type AddedNames, addedNames } from '../../engine/added-columns.ts'
import type { FieldAction } from '../../engine/column-rules.ts'

interface SkipCondition {
  field: string
  equals: string | number | boolean | null
}

/** As the config has them. */
export interface RuleSettings {
  fields?: Record<string, FieldAction>
  skip?: SkipCondition[]
  hashKey?: string
  addedPrefix?: string
}

/** An entry of `fields`, which has an action, or of `skip`. */
export interface Rule {
  /** Its place in the config, for messages. */
  key: string
  path: string
  /** Whether events may lack the field. */
  isOptional: boolean
  action?: FieldAction
  equals?: SkipCondition['equals']
}

/** What is left of a rule's path, at some place in an event. */
interface Lead {
  rule: Rule
  rest: string
  /** Whether the path is not the rule's own, but that of the same field in a key or in a change's other image. */
  isImplied: boolean
}

const STRENGTH = { keep: 0, hash: 1, drop: 2 }

export const isWeaker = (action: FieldAction, than: FieldAction) => STRENGTH[action] < STRENGTH[than]
export const strongest = (actions: FieldAction[]) => actions.reduce((a, b) => (isWeaker(a, b) ? b : a), 'keep')
export const hides = ({ action }: Rule) => action === 'drop' || action === 'hash'

/** What hides a field also hides those whose names differ from its own only in case. */
const isCalled = (name: string, written: string, rule: Rule) =>
  name === written || (hides(rule) && name.toLowerCase() === written.toLowerCase())

/** The rules that bear on one place in an event. A field takes the action of the nearest rule at or above it. */
export class Scope {
  constructor(
    readonly action: FieldAction,
    /** The paths that end here. */
    readonly hits: Lead[],
    /** Those that go on. */
    readonly leads: Lead[],
    /** The action of the nearest rule that names this very place or one above. No implied path weakens it. */
    private readonly floor: FieldAction,
  ) {}

  /** Whether a rule of `fields` ends here. */
  get isNamed(): boolean {
    return this.hits.some(({ rule }) => rule.action)
  }

  /**
   * Whether a rule hides something further in. Text that stands here may hold that, where no rule can reach it.
   * @param isStructured whether fields are known to belong here. If not, `before` or a key is only what it seems
   */
  hidesInside(isStructured: boolean): boolean {
    return this.leads.some(({ rule, isImplied }) => hides(rule) && (isStructured || !isImplied))
  }

  /** The paths to what is to land, or to be read, further in. */
  get wants(): Lead[] {
    return this.leads.filter(({ rule }) => rule.action !== 'drop')
  }

  /**
   * @param names all that a field of this place is known by
   * @param least its least action, unless a rule names it
   */
  enter(names: readonly string[], least: FieldAction = 'keep'): Scope {
    const alike = this.leads.filter(({ rest, rule }) => names.some((name) => isCalled(name, rest, rule)))
    const exact = alike.filter(({ rest }) => names.includes(rest))
    const hits = exact.some(({ rule, isImplied }) => rule.action && !isImplied) ? exact : alike
    const actionsOf = (leads: Lead[]) => leads.flatMap(({ rule }) => rule.action ?? [])
    const [stated, all] = [actionsOf(hits.filter(({ isImplied }) => !isImplied)), actionsOf(hits)]
    const floor = stated.length > 0 ? strongest(stated) : this.floor
    const action = stated.length > 0 ? floor : strongest(all.length > 0 ? all : [this.action, least])
    const leads = this.leads
      .filter(({ isImplied, rule }) => !isImplied || !isWeaker(rule.action as FieldAction, floor))
      .flatMap((lead) => {
        const { rest, rule } = lead
        const passed = names.filter(
          (name) => rest[name.length] === '.' && isCalled(name, rest.slice(0, name.length), rule),
        )
        return Array.from(new Set(passed.map(({ length }) => length)), (at) => ({ ...lead, rest: rest.slice(at + 1) }))
      })
    return new Scope(action, hits, leads, floor)
  }
}

/** Where a change event has its row twice. */
const IMAGE = /^(before|after)\./

/** A dataset's `fields` and `skip`, before they meet a schema. */
export class FieldRules {
  readonly fields: Record<string, FieldAction>
  readonly all: Rule[]
  /** That of an event's top level, where its key and its headers count as fields. */
  readonly root: Scope
  readonly added: AddedNames
  /** Private in this way, so that no log of an object can show it. */
  readonly #hashKey: string | undefined

  constructor({ fields = {}, skip = [], hashKey, addedPrefix }: RuleSettings) {
    const { '*': others = 'keep', ...named } = fields
    this.fields = fields
    this.#hashKey = hashKey
    this.added = addedNames(addedPrefix)
    this.all = [
      ...Object.entries(named).map(([path, action]) => ({ key: `fields["${path}"]`, ...parsePath(path), action })),
      ...skip.map(({ field, equals }, index) => ({ key: `skip[${index}]`, ...parsePath(field), equals })),
    ]
    const leads = this.all.flatMap((rule) => [
      { rule, rest: rule.path, isImplied: false },
      ...this.impliedBy(rule).map((rest) => ({ rule, rest, isImplied: true })),
    ])
    this.root = new Scope(others, [], leads, 'keep')
  }

  /** Undefined for a dataset without rules. */
  static of(settings: RuleSettings): FieldRules | undefined {
    const hasAny = Object.keys(settings.fields ?? {}).length + (settings.skip?.length ?? 0) > 0
    return hasAny ? new FieldRules(settings) : undefined
  }

  /** Whether any value is to stay out of the table. */
  get hidesAny(): boolean {
    return this.root.action === 'drop' || this.all.some(hides)
  }

  get hashesAny(): boolean {
    return this.all.some(({ action }) => action === 'hash')
  }

  get hashKey(): string | undefined {
    return this.#hashKey
  }

  hash(text: string | Uint8Array): string {
    return createHmac('sha256', this.#hashKey as string)
      .update(text)
      .digest('hex')
  }

  /** The part of an event that a rule's path starts in. */
  partOf({ path }: Rule): 'key' | 'headers' | 'value' {
    const [first] = path.split('.')
    return first === this.added.key ? 'key' : first === this.added.headers ? 'headers' : 'value'
  }

  /** The action on the field at a path without indexes. */
  actionAt(path: string): FieldAction {
    return path.split('.').reduce((scope, name) => scope.enter([name]), this.root).action
  }

  /** A rule's own path, and those that it implies. */
  get paths(): string[] {
    return this.root.leads.flatMap(({ rule, rest }) => (rule.action ? rest : []))
  }

  private impliedBy(rule: Rule): string[] {
    if (!rule.action || this.partOf(rule) !== 'value') return []
    const inRow = rule.path.replace(IMAGE, '')
    return ['before', 'after', this.added.key].map((top) => `${top}.${inRow}`).filter((path) => path !== rule.path)
  }
}

/** Producers often use a personal field as the key, where no rule for that field can see it. */
export function hasUnruledKey(rules: FieldRules, key: string): boolean {
  if (!rules.hidesAny || (key !== 'bytes' && key !== 'string')) return false
  const scope = rules.root.enter([rules.added.key])
  return !scope.isNamed && scope.action === 'keep' && !scope.hidesInside(false)
}

/** A path passes through arrays and maps, so the brackets with which causes write it change nothing. */
const parsePath = (written: string) => ({
  path: written.replace(/\?$/, '').replace(/\[\]|\{\}|\.\*$/g, ''),
  isOptional: written.endsWith('?'),
})
