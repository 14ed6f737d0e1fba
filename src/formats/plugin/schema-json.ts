import type { SchemaJson } from '../../core/parser.ts'

const texts = new WeakMap<object, { text: string; json: unknown }>()

/** The text of a schema that a plugin gives with every event, mostly as the same object. */
export function textOf(schema: SchemaJson): string {
  // A primitive's bare name is a schema too.
  if (typeof schema === 'string') return /^[a-z]+$/.test(schema) ? `"${schema}"` : schema
  const known = texts.get(schema)
  // Only now, as a parser that makes its schema anew for each event would never gain from it.
  if (known) known.json ??= JSON.parse(known.text)
  // The object may have been changed since. One that renders itself, as a library's types do, is taken to be fixed.
  if (known && ('toJSON' in schema || isSameJson(schema, known.json))) return known.text
  const text = JSON.stringify(schema)
  texts.set(schema, { text, json: undefined })
  return text
}

/** Several times quicker than rendering the value, or than Node's own comparison. */
function isSameJson(value: unknown, json: unknown): boolean {
  if (typeof value !== 'object' || typeof json !== 'object' || !value || !json) return value === json
  if (Array.isArray(json))
    return Array.isArray(value) && value.length === json.length && json.every((each, at) => isSameJson(value[at], each))
  let extra = 0
  for (const name in value) {
    const member = (value as Record<string, unknown>)[name]
    if (!isSameJson(member, (json as Record<string, unknown>)[name])) return false
    if (member !== undefined) extra++
  }
  for (const _ in json) extra--
  return extra === 0
}
