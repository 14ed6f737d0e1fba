import type { FieldAction, Rewrite } from '../../engine/column-rules.ts'
import { UNKNOWN_FIELDS } from '../../engine/dropped.ts'
import { UNAVAILABLE_SPELLINGS } from '../../engine/meanings.ts'
import { type FieldRules, Scope } from './field-rules.ts'

/** In Protobuf's Any, it comes before the bytes in `value`. */
const ANY_URL = 'type_url'
const DROP_ALL = new Scope('drop', [], [], 'drop')

/**
 * Applies rules to valid JSON text, and leaves the rest as it is written. A number or a boolean is hashed as its text.
 * @param byName the action on any key of that name, at any depth, as a recursive field has no one path. The names are in lower case
 * @param unreachable the outermost object's keys whose values are dropped whole
 */
export function jsonRewriter(
  rules: FieldRules,
  scope: Scope,
  byName: Map<string, FieldAction>,
  unreachable: Set<string>,
): Rewrite {
  const endings = [...byName.keys(), UNKNOWN_FIELDS, ANY_URL].map((name) => JSON.stringify(name).slice(1))
  const isPlain = scope.action === 'keep' && !scope.hidesInside(false) && unreachable.size === 0
  return (text) => {
    const lowered = isPlain && !text.includes('\\') && text.toLowerCase()
    if (lowered && !endings.some((name) => lowered.includes(name))) return { text, opaque: 0 }
    const rewriter = new Rewriter(text, rules, byName, unreachable)
    return { text: rewriter.value(scope) ?? 'null', opaque: rewriter.opaque }
  }
}

class Rewriter {
  opaque = 0
  private at = 0
  /** How many objects are open. */
  private depth = 0

  constructor(
    private readonly text: string,
    private readonly rules: FieldRules,
    private readonly byName: Map<string, FieldAction>,
    private readonly unreachable: Set<string>,
  ) {}

  /** Undefined for one that is dropped. */
  value(scope: Scope, token = this.next()): string | undefined {
    const { action } = scope
    if (token === '{' || token === '[') {
      if (action === 'drop' && scope.wants.length === 0) return void this.pass()
      return token === '{' ? this.object(scope) : this.array(scope)
    }
    if (action === 'keep' && token !== 'null' && scope.hidesInside(false)) return void this.opaque++
    if (action !== 'hash' || token === 'null') return action === 'drop' ? undefined : token
    const clear = token.startsWith('"') ? JSON.parse(token) : token
    return UNAVAILABLE_SPELLINGS.includes(clear) ? token : `"${this.rules.hash(clear)}"`
  }

  private object(scope: Scope): string {
    const members: string[] = []
    let isAny = false
    this.depth++
    for (let key = this.next(); key !== '}'; key = this.next()) {
      const name = JSON.parse(key)
      isAny ||= name === ANY_URL
      const isOpaque = name === UNKNOWN_FIELDS || (isAny && name === 'value')
      if (this.depth === 1 && this.unreachable.has(name)) {
        this.value(DROP_ALL)
        this.opaque++
        continue
      }
      const value = this.value(scope.enter([name], isOpaque ? 'drop' : this.byName.get(name.toLowerCase())))
      if (isOpaque && value === undefined) this.opaque++
      if (value !== undefined) members.push(`${key}:${value}`)
    }
    this.depth--
    return `{${members}}`
  }

  private array(scope: Scope): string {
    const items: string[] = []
    for (let token = this.next(); token !== ']'; token = this.next()) items.push(this.value(scope, token) ?? 'null')
    return `[${items}]`
  }

  /** Moves to the end of the object or array that has begun. */
  private pass(): void {
    for (let depth = 1; depth > 0; ) {
      const token = this.next()
      if (token === '{' || token === '[') depth++
      else if (token === '}' || token === ']') depth--
    }
  }

  /** A bracket, a string or a bare word. Commas and colons say nothing in text that is known to be valid. */
  private next(): string {
    const { text } = this
    TOKEN.lastIndex = this.at
    const [, token] = TOKEN.exec(text) as RegExpExecArray
    this.at = TOKEN.lastIndex
    if (token !== '"') return token
    const start = this.at - 1
    while (this.at < text.length && text[this.at] !== '"') this.at += text[this.at] === '\\' ? 2 : 1
    return text.slice(start, ++this.at)
  }
}

const TOKEN = /[\s,:]*(["{}[\]]|[^\s,:"{}[\]]+)/y
