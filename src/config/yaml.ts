import { type ErrorCode, isNode, LineCounter, parseDocument, visit } from 'yaml'
import { ConfigError, messageOf } from '../core/errors.ts'

/** Enough for an anchor that every dataset uses, and too few for aliases of aliases to fill the memory. */
const MOST_ALIASES = 10_000

/** The library's own messages may quote the text, which may be a secret, so only its codes are used. */
const REASONS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'unknown escape; put text with backslashes in single quotes',
  BAD_INDENT: 'wrong indentation, or a bracket is not closed',
  BAD_SCALAR_START: 'put text that starts with this character in quotes',
  BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or text with ": " that needs quotes',
  DUPLICATE_KEY: 'this key is given twice',
  MISSING_CHAR: 'a quote, comma, colon, dash or space is missing',
  MULTIPLE_DOCS: 'a second document begins here',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  TAG_RESOLVE_FAILED: 'put text that starts with "!" in quotes',
  UNEXPECTED_TOKEN: 'unexpected text; a value with brackets or braces may need quotes',
}

/** Reads one document of YAML 1.2, with anchors and merge keys. It gives line and column, and never quotes the text. */
export function parseYaml(text: string): unknown {
  const lineCounter = new LineCounter()
  const refusal = (offset: number, reason: string) => {
    const { line, col } = lineCounter.linePos(offset)
    return new ConfigError(`line ${line}, column ${col}: not valid YAML (${reason})`)
  }
  const startOf = (node: unknown) => (isNode(node) && node.range?.[0]) || 0
  // YAML also ends a line at a lone CR. The library does not, so a comment would swallow the lines after it.
  const lines = text.replace(/\r\n?/g, '\n')
  const document = parseDocument(lines, { lineCounter, schema: 'core', merge: true, stringKeys: true })
  // A warning counts too: after an unknown tag, the value would lack its first word.
  const [problem] = [...document.errors, ...document.warnings]
  if (problem) {
    const [offset] = problem.pos
    // As text that is copied from a web page has. It looks right, and YAML takes it for a letter.
    const hasOddSpace = /^ *(?:- +)?(?:\w+:|-)?\u00a0/.test(lines.slice(lines.lastIndexOf('\n', offset) + 1))
    const reason = REASONS[problem.code] ?? problem.code.replaceAll('_', ' ').toLowerCase()
    throw refusal(offset, hasOddSpace ? 'this line has a no-break space; type a plain one' : reason)
  }
  if (!document.contents) throw refusal(0, 'the file is empty')
  visit(document, {
    Alias(_, alias, parents) {
      const target = alias.resolve(document)
      if (!target) throw refusal(startOf(alias), 'no such anchor; put text that starts with "*" in quotes')
      if (parents.includes(target)) throw refusal(startOf(alias), 'an alias inside its own anchor')
    },
    // As in `name: {topic}`, or in `{ password: a,b }`, where "unknown key" would show half of the secret.
    Pair(_, { key, value }) {
      if (value === null) throw refusal(startOf(key), 'a key without a value; put text with braces or commas in quotes')
    },
  })
  try {
    return document.toJS({ maxAliasCount: MOST_ALIASES })
  } catch (error) {
    throw new ConfigError(`not valid YAML (${messageOf(error)})`)
  }
}
