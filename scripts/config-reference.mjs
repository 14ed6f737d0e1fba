import { z } from 'zod'
import { configSchema } from '../dist/config/schema/config.js'

const GENERATED = '<!-- "npm run config-schema" writes the rest of this page from src/config/schema. -->'
const KINDS = { integer: 'whole number', array: 'list' }
/** `defaults` repeats the keys of a dataset, and every `retry` those of the top level. */
const REPEATS = /^defaults$|\.retry$/

/** The text of schemas/config.schema.json. */
export function configJsonSchema() {
  const schema = z.toJSONSchema(configSchema('.'), { io: 'input', target: 'draft-7' })
  return `${JSON.stringify({ title: 'Sluice configuration', ...schema }, null, 2)}\n`
}

/** The text of docs/configuration.md: the head of `page`, and then tables of every key. */
export function configReference(page) {
  const root = JSON.parse(configJsonSchema())
  const sections = Object.entries(root.properties ?? {}).flatMap(([key, node]) => {
    const rows = rowsBelow(key, node)
    return rows.length > 0 ? [`## \`${key}\``, node.description, table(rows)] : []
  })
  const top = Object.entries(root.properties ?? {}).map(([key, node]) => row(key, node, root.required?.includes(key)))
  return `${[page.split(GENERATED)[0] + GENERATED, '## Top level', table(top), ...sections].join('\n\n')}\n`
}

const table = (rows) => ['| Key | Value | Default | Meaning |', '|---|---|---|---|', ...rows].join('\n')
const code = (value) => `\`${typeof value === 'string' ? value : JSON.stringify(value)}\``
const formsOf = (node) => (node.anyOf ?? node.oneOf)?.flatMap(formsOf) ?? [node]

/** A key that has several forms lists the keys of each in turn. */
function rowsBelow(path, node) {
  if (REPEATS.test(path)) return []
  return formsOf(node).flatMap(({ items, properties = {}, required }) =>
    items
      ? rowsBelow(`${path}[]`, items)
      : Object.entries(properties).flatMap(([key, child]) => [
          row(`${path}.${key}`, child, required?.includes(key)),
          ...rowsBelow(`${path}.${key}`, child),
        ]),
  )
}

function row(path, node, required = false) {
  const values = formsOf(node).flatMap((form) => {
    if (form.const !== undefined) return code(form.const)
    return (form.enum ?? form.examples)?.map(code) ?? KINDS[form.type ?? ''] ?? form.type ?? 'any'
  })
  const fallback = node.default === undefined || typeof node.default === 'object' ? '' : code(node.default)
  const cells = [code(path), [...new Set(values)].join(', '), required ? 'required' : fallback, node.description ?? '']
  return `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`
}
